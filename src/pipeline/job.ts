/** Everything that a run needs and that can be checked before any training: data, model files, rewards and sizes. */

import type { PreparedData } from "../data/prepare.js";
import type { Problem } from "../data/problem.js";
import type { Task } from "../envs/task.js";
import { checkEvaluable, evaluatedProblems } from "../eval/evaluate.js";
import { loraShapeOf } from "../model/adapter.js";
import type { ModelFiles } from "../model/files/open.js";
import { readPeftAdapter } from "../model/files/peft.js";
import type { Example } from "../model/micro-batches.js";
import { type AdapterWeights, type LoraShape, shapeOf } from "../model/types.js";
import { openScorer, type Scorer } from "../rewards/scorer.js";
import type { Workload } from "../rollout/memory-plan.js";
import { InputError } from "../support/errors.js";
import { grpoStepCount } from "../train/grpo.js";
import { type OwnObjective, openOwnObjective } from "../train/own-objective.js";
import { totalSteps } from "../train/schedule.js";
import type { Config } from "./config.js";
import { Lengths } from "./lengths.js";
import type { Observer } from "./observer.js";
import type { Stage, TrainingStage } from "./results.js";
import { openModelFiles } from "./setup.js";
import { dataOf, openTask } from "./task.js";

export interface Job {
  config: Config;
  stages: readonly Stage[];
  files: ModelFiles;
  data: PreparedData;
  task: Task;
  scorer: Scorer;
  /** The user's own advantage and loss. Absent unless GRPO is among the stages. */
  own?: OwnObjective;
  prompts: Prompts;
  /** The problems that SFT samples its own examples of. Empty unless it is among the stages, with that source. */
  sampled: Problem[];
  /** Empty unless SFT is among the stages, on the data's solutions. `longest` is the most tokens of an example. */
  sft: Record<"train" | "validation", Example[]> & { longest: number };
  /** The adapter that the base model comes with, if `model.adapter` names one. */
  start: AdapterWeights | undefined;
  lora: LoraShape;
  /** The optimiser steps of each training stage: 0 if it is not among the stages. Until SFT's sampling is done, its most. */
  steps: Record<TrainingStage, number>;
  workload: Workload;
}

const MOST_LISTED = 5;

/** Each problem's prompt as token ids, encoded when it is first needed. */
export class Prompts {
  readonly lengths: Lengths;
  readonly #texts = new Map<Problem, string>();
  readonly #tokens = new Map<Problem, number[]>();

  constructor(
    readonly files: ModelFiles,
    readonly task: Task,
    readonly thinking: boolean,
  ) {
    this.lengths = new Lengths(files.chat);
  }

  textOf(problem: Problem): string {
    const text =
      this.#texts.get(problem) ??
      this.files.chat.renderPrompt(this.task.messages(problem), { thinking: this.thinking });
    this.#texts.set(problem, text);
    return text;
  }

  of(problem: Problem): number[] {
    const tokens =
      this.#tokens.get(problem) ??
      this.files.chat.encodePrompt(this.task.messages(problem), { thinking: this.thinking });
    this.#tokens.set(problem, tokens);
    return tokens;
  }

  /** The longest prompt. Those that leave the model no room for `newTokens`, the value of `setting`, are refused. */
  longest(problems: readonly Problem[], newTokens: number, setting: string): number {
    const room = this.files.architecture.maxPositions;
    const { longest, over } = this.lengths.measure(problems, room - newTokens, {
      texts: (problem) => [this.textOf(problem)],
      tokens: (problem) => this.of(problem).length,
    });
    if (over.length === 0) return longest;
    throw new InputError(
      `${over.length} of ${problems.length} prompts are too long: ${this.list(over)}. ${this.files.name} has room ` +
        `for ${room} tokens in all, and ${setting} is ${newTokens}. Lower ${setting}, or shorten or remove those rows.`,
    );
  }

  /** Where the longest few of some problems stand, and their prompts' lengths. */
  private list(problems: readonly Problem[]): string {
    const longest = problems.toSorted((a, b) => this.of(b).length - this.of(a).length).slice(0, MOST_LISTED);
    const listed = longest.map((problem) => `${problem.origin} (${this.of(problem).length} tokens)`).join(", ");
    return problems.length > MOST_LISTED ? `${listed} and ${problems.length - MOST_LISTED} more` : listed;
  }
}

/** A problem's worked solution as an example, which is encoded when it is first read. */
class WorkedExample implements Example {
  #completion: number[] | undefined;

  constructor(
    readonly problem: Problem,
    readonly prompts: Prompts,
  ) {}

  get prompt(): number[] {
    return this.prompts.of(this.problem);
  }

  get completion(): number[] {
    this.#completion ??= this.prompts.files.chat.encodeReply(this.problem.solution!);
    return this.#completion;
  }
}

/** Examples that are too long are left out, and noted in the data's report. */
function sftExamples(config: Config, data: PreparedData, prompts: Prompts): Job["sft"] {
  const limit = Math.min(config.sft.max_length, prompts.files.architecture.maxPositions);
  const examplesOf = (problems: readonly Problem[], most: number | null) => {
    const all = problems
      .filter(({ solution }) => solution !== null)
      .slice(0, most ?? undefined)
      .map((problem) => new WorkedExample(problem, prompts));
    const { longest, over } = prompts.lengths.measure(all, limit, {
      texts: ({ problem }) => [prompts.textOf(problem), problem.solution!],
      tokens: ({ prompt, completion }) => prompt.length + completion.length,
    });
    const tooLong = new Set(over);
    return { examples: all.filter((example) => !tooLong.has(example)), longest, over };
  };
  const train = examplesOf(data.train, config.sft.max_samples);
  if (train.examples.length === 0 && train.over.length > 0)
    throw new InputError(
      `Every SFT example has over ${limit} tokens, such as ${train.over[0]!.problem.origin}. Raise sft.max_length.`,
    );
  const room = Math.min(config.grpo.max_new_tokens, config.eval.max_new_tokens);
  const unreachable = prompts.lengths.measure(data.task.kind === "math" ? [] : train.examples, room, {
    texts: ({ problem }) => [problem.solution!],
    tokens: ({ completion }) => completion.length,
  }).over.length;
  if (unreachable > 0)
    data.report.notes.push(
      `${unreachable} answers have over ${room} tokens, so no reply can match them. Raise max_new_tokens.`,
    );
  const validation = examplesOf(data.validation, null);
  const tooLong = [...train.over, ...validation.over];
  if (tooLong.length > 0) {
    data.report.notes.push(
      `SFT leaves out the examples of over ${limit} tokens (sft.max_length): ${tooLong.length}, such as ${tooLong[0]!.problem.origin}.`,
    );
  }
  return {
    train: train.examples,
    validation: validation.examples,
    longest: Math.max(train.longest, validation.longest),
  };
}

/** The problems that SFT samples. The data's report notes how much work that is. */
function problemsToSample({ sft }: Config, data: PreparedData, task: Task): Problem[] {
  const { num_generations, max_new_tokens, keep_per_problem, min_reward } = sft.self;
  const problems = data.train.slice(0, sft.max_samples ?? undefined);
  const unjudged = num_generations === 1 && min_reward === null && problems.find((each) => task.whyUngradable(each));
  if (unjudged) {
    throw new InputError(
      `${unjudged.origin}: one reply cannot be judged, as ${task.whyUngradable(unjudged)}. Raise ` +
        "sft.self.num_generations, or set sft.self.min_reward.",
    );
  }
  data.report.notes.push(
    `SFT samples ${problems.length * num_generations} replies of up to ${max_new_tokens} tokens to ${problems.length} ` +
      `problems, and trains on at most ${Math.min(num_generations, keep_per_problem)} right ones of each.` +
      (sft.max_steps === null ? " It takes fewer steps if fewer are right." : ""),
  );
  return problems;
}

/** The problems on which the stages will evaluate a policy. */
function heldOut({ config, stages, data }: Pick<Job, "config" | "stages" | "data">): Problem[] {
  const tests = stages.some((stage) => stage.startsWith("eval") || stage === "export");
  const asks = (stage: TrainingStage) => stages.includes(stage) && config[stage].eval_steps !== null;
  const validates = stages.includes("export") || asks("grpo") || (asks("sft") && config.sft.source === "self");
  return [...(tests ? evaluatedProblems(data.test, config.eval) : []), ...(validates ? data.validation : [])];
}

function workloadOf(job: Omit<Job, "workload" | "scorer">): Workload {
  const { config, stages, data, prompts } = job;
  const { grpo, eval: evaluation } = config;
  const evaluated = heldOut(job);
  const evalTokens =
    evaluated.length &&
    prompts.longest(evaluated, evaluation.max_new_tokens, "eval.max_new_tokens") + evaluation.max_new_tokens;
  const { self } = config.sft;
  const selfTokens =
    job.sampled.length &&
    prompts.longest(job.sampled, self.max_new_tokens, "sft.self.max_new_tokens") + self.max_new_tokens;
  const sftTokens = Math.max(job.sft.longest, Math.min(selfTokens, config.sft.max_length));
  const sampled = stages.includes("grpo") ? grpo.batch_size : 0;
  const promptTokens = sampled && prompts.longest(data.train, grpo.max_new_tokens, "grpo.max_new_tokens");
  const groupTokens = sampled && promptTokens + grpo.num_generations * grpo.max_new_tokens;
  const exampleTokens = Math.max(sftTokens, sampled && promptTokens + grpo.max_new_tokens);
  const stepTokens = Math.max(sftTokens * config.sft.batch_size, groupTokens * sampled);
  return {
    lora: job.lora,
    sequenceTokens: Math.max(1, evalTokens, selfTokens, exampleTokens),
    replies: Math.max(
      evaluated.length * evaluation.k,
      sampled * grpo.num_generations,
      job.sampled.length * self.num_generations,
    ),
    training: stepTokens > 0 ? { exampleTokens, stepTokens } : undefined,
  };
}

/** Lends `work` a checked job, and closes its rewards afterwards. Bad input is an InputError from here. */
export async function withJob<T>(
  config: Config,
  stages: readonly Stage[],
  observer: Observer,
  work: (job: Job) => Promise<T>,
): Promise<T> {
  const data = await dataOf(config, observer);
  if (config.data.columns.solution && data.task.kind !== "math") {
    throw new InputError(
      `data.columns.solution is for maths, and the ${data.task.kind} task trains on the answer itself. Remove it.`,
    );
  }
  const task = await openTask(data.task.kind, config);
  const isSelf = config.sft.source === "self";
  if (isSelf) data.report.notes = data.report.notes.filter((note) => !note.includes("no worked solution"));
  const sampled = isSelf && stages.includes("sft") ? problemsToSample(config, data, task) : [];
  const evaluated = heldOut({ config, stages, data });
  if (evaluated.length > 0) checkEvaluable({ task, problems: evaluated, settings: config.eval });
  const scorer = await openScorer(config.rewards, {
    task,
    problems: [...(stages.includes("grpo") ? data.train : sampled), ...evaluated],
  });
  let own: OwnObjective | undefined;
  try {
    if (stages.includes("grpo"))
      own = await openOwnObjective(config.grpo, { problem: data.train[0]!, terms: scorer.terms });
    const files = await openModelFiles(config.model.base_model, observer);
    const prompts = new Prompts(files, task, config.prompt.thinking);
    const sft =
      stages.includes("sft") && !isSelf
        ? sftExamples(config, data, prompts)
        : { train: [], validation: [], longest: 0 };
    const start =
      config.model.adapter === null ? undefined : await readPeftAdapter(config.model.adapter, files.architecture);
    const lora = start ? shapeOf(start) : loraShapeOf(config.lora);
    const { num_generations, keep_per_problem } = config.sft.self;
    const examples = sft.train.length + sampled.length * Math.min(num_generations, keep_per_problem);
    const steps = {
      sft: examples && totalSteps(config.sft, examples),
      grpo: stages.includes("grpo") ? grpoStepCount(config.grpo, data.train.length) : 0,
    };
    const job = { config, stages, files, data, task, scorer, prompts, sampled, sft, start, lora, steps };
    return await work({ ...job, own, workload: workloadOf(job) });
  } finally {
    await Promise.all([scorer.close(), own?.close()]);
  }
}
