/** Everything that a run needs and that can be checked before any training: data, model files, rewards and sizes. */

import { readAdapterFor, warnIfMerged } from "../chat/adapter-base.js";
import type { Problem } from "../data/problem.js";
import { isNoteOf } from "../data/report.js";
import { isRunnable } from "../data/row-tools.js";
import { loraShapeOf } from "../engine/model/adapter.js";
import { type AdapterWeights, type LoraShape, shapeOf } from "../engine/model/types.js";
import type { Workload } from "../engine/sampling/memory-plan.js";
import { checkEvaluable, evaluatedProblems } from "../eval/evaluate.js";
import { variantOf } from "../export/formats.js";
import { requireExportable } from "../export/write.js";
import type { Scorer } from "../scoring/scorer.js";
import { InputError } from "../support/errors.js";
import type { Observer } from "../support/observer.js";
import type { PreparedData } from "../tasks/prepare.js";
import { Prompts } from "../tasks/prompts.js";
import { openRewards } from "../tasks/rewards.js";
import type { Task } from "../tasks/task.js";
import { grpoStepCount } from "../train/grpo.js";
import { type OwnObjective, openOwnObjective } from "../train/own-objective.js";
import { totalSteps } from "../train/schedule.js";
import { type Stage, TRAINING, TRAINING_STAGES, type TrainingStage } from "../train/stages.js";
import { openBaseModel } from "./base-model.js";
import type { Config } from "./config/config.js";
import { defaultStages, type WithMetric, withMetric, withThinking } from "./default-stages.js";
import { NothingToTrain } from "./failures.js";
import { testProblems } from "./folder/version-1.js";
import { limitedExamples } from "./length-limit.js";
import { type DpoExamples, dpoExamples, NO_PAIRS, type PairSplits, pairsOf } from "./pairs.js";
import type { PlannedJob } from "./planning/memory.js";
import { type SftExamples, sftExamples } from "./sft-examples.js";
import { dataOf, openTask, withAgent } from "./task.js";
import { checkTeacherKey, openTeacher } from "./teacher.js";

export interface TrainingJob extends PlannedJob {
  config: WithMetric<Config>;
  stages: readonly Stage[];
  data: PreparedData;
  task: Task;
  scorer: Scorer;
  /** The user's own advantage and loss. Absent unless GRPO is among the stages. */
  own?: OwnObjective;
  prompts: Prompts;
  /** The problems that SFT has the model or the teacher answer. Empty unless it is among the stages, with such a source. */
  sampled: Problem[];
  /** Empty unless SFT is among the stages, on the data's solutions. */
  sft: SftExamples;
  /** The rows of `dpo.data`, if it is set. */
  pairs: PairSplits | undefined;
  /** Empty unless DPO or its evaluation is among the stages. */
  dpo: DpoExamples;
  /** The adapter that the base model comes with, if `model.adapter` names one. */
  start: AdapterWeights | undefined;
  lora: LoraShape;
  /** The optimiser steps of each training stage: 0 if it is not among the stages. Until SFT's sampling is done, its most. */
  steps: Record<TrainingStage, number>;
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
    `SFT ${sft.source === "teacher" ? "asks the teacher for" : "samples"} ${problems.length * num_generations} replies of up to ${max_new_tokens} tokens to ${problems.length} ` +
      `problems, and trains on at most ${Math.min(num_generations, keep_per_problem)} right ones of each.` +
      (sft.max_steps === null ? " It takes fewer steps if fewer are right." : ""),
  );
  return problems;
}

/** The problems on which the stages will evaluate a policy. */
function heldOut({ config, stages, data }: Pick<TrainingJob, "config" | "stages" | "data">): Problem[] {
  const tests = stages.some((stage) => stage.startsWith("eval") || stage === "export");
  const asks = (stage: TrainingStage) => stages.includes(stage) && config[stage].eval_steps !== null;
  // Any stage but the first compares the policies before it.
  const samples = (stage: TrainingStage) => TRAINING[stage].isRewarded(config) || stage !== TRAINING_STAGES[0];
  const validates = stages.includes("export") || TRAINING_STAGES.some((stage) => asks(stage) && samples(stage));
  return [
    ...(tests ? evaluatedProblems(testProblems(config, data), config.eval) : []),
    ...(validates ? data.validation : []),
  ];
}

/** `longestExample` is that of SFT on the data. */
function workloadOf(
  job: Pick<TrainingJob, "config" | "stages" | "data" | "prompts" | "sampled" | "lora">,
  longestExample: number,
  dpo: Pick<DpoExamples, "longest" | "longestPair">,
): Workload {
  const { config, stages, data, prompts } = job;
  const { grpo, eval: evaluation } = config;
  const evaluated = heldOut(job);
  const evalTokens =
    evaluated.length && prompts.measure(evaluated, evaluation.max_new_tokens, "eval.max_new_tokens").sequence;
  const { self } = config.sft;
  const selfTokens =
    job.sampled.length && prompts.measure(job.sampled, self.max_new_tokens, "sft.self.max_new_tokens").sequence;
  const sftTokens = Math.max(longestExample, Math.min(selfTokens, config.sft.max_length ?? Infinity));
  const sampled = stages.includes("grpo") ? grpo.batch_size : 0;
  const { prompt, sequence } = prompts.measure(sampled ? data.train : [], grpo.max_new_tokens, "grpo.max_new_tokens");
  const groupTokens = prompt + grpo.num_generations * (sequence - prompt);
  // With no limit set, an episode's first turn may take all the room that the sampler has.
  const mayFill = config.episode.max_tokens === null && prompts.task.agent && (sampled || selfTokens);
  const exampleTokens = Math.max(
    sftTokens,
    dpo.longest,
    sampled && sequence,
    mayFill ? Math.max(evalTokens, selfTokens) : 0,
  );
  const pairTokens = Math.max(dpo.longest, dpo.longestPair);
  const stepTokens = Math.max(
    sftTokens * config.sft.batch_size,
    pairTokens * config.dpo.batch_size,
    groupTokens * sampled,
  );
  return {
    lora: job.lora,
    sequenceTokens: Math.max(1, evalTokens, selfTokens, exampleTokens),
    replies: Math.max(
      evaluated.length * evaluation.k,
      sampled * grpo.num_generations,
      config.sft.source === "self" ? job.sampled.length * self.num_generations : 0,
    ),
    training: stepTokens > 0 ? { exampleTokens, stepTokens, pairTokens } : undefined,
    sampled: sampled
      ? { promptTokens: prompt, tokens: groupTokens * sampled * (1 + grpo.max_resamples), keep: grpo.keep_activations }
      : undefined,
  };
}

function teachingOf(
  { config, task, sampled, teacher }: Pick<TrainingJob, "config" | "task" | "sampled" | "teacher">,
  student: Workload,
): TrainingJob["teaching"] {
  const { sft, grpo } = config;
  const teaching: TrainingJob["teaching"] = {};
  if (teacher?.local && sft.source === "teacher" && sampled.length > 0) {
    const prompts = new Prompts(teacher.local.files, task, teacher.thinks);
    const { sequence } = prompts.measure(sampled, sft.self.max_new_tokens, "sft.self.max_new_tokens");
    teaching.sft = { sequenceTokens: sequence, replies: sampled.length * sft.self.num_generations };
  }
  if (grpo.distill_coef > 0 && student.sampled) {
    const tokens = task.agent ? student.sequenceTokens : student.sampled.promptTokens + grpo.max_new_tokens;
    // Its micro-batches do not follow the free memory, so a resumed run scores as it did before.
    const training = { exampleTokens: tokens, stepTokens: 2 * tokens, isScoringOnly: true };
    teaching.grpo = { sequenceTokens: tokens, replies: 1, training };
  }
  return teaching;
}

const needsPairs = (stage: Stage) => stage === "dpo" || stage === "eval-dpo";

async function withRewards<T>(
  { config, stages, data, pairs, task }: Pick<TrainingJob, "config" | "stages" | "data" | "pairs" | "task">,
  observer: Observer,
  work: (job: TrainingJob) => Promise<T>,
): Promise<T> {
  const isSampled = config.sft.source !== "data";
  if (isSampled) data.report.notes = data.report.notes.filter((note) => !isNoteOf("no_solution", note));
  const sampled = isSampled && stages.includes("sft") ? problemsToSample(config, data, task) : [];
  const evaluated = heldOut({ config, stages, data });
  if (evaluated.length > 0) checkEvaluable({ task, problems: evaluated, settings: config.eval });
  const played = [...(stages.includes("grpo") ? data.train : sampled), ...evaluated];
  task.agent?.checkPlayable(played);
  checkTeacherKey(config);
  const subject = { model: config.model.base_model };
  const scorer = await openRewards(config, task, { problems: played, subject, observer, checks: true });
  let own: OwnObjective | undefined;
  try {
    if (stages.includes("grpo"))
      own = await openOwnObjective(config.grpo, { problem: data.train[0]!, terms: scorer.terms });
    const files = await openBaseModel(config, observer);
    const prompts = new Prompts(files, task, config.prompt.thinking);
    await warnIfMerged(files, config.precision, observer);
    const start =
      config.model.adapter === null
        ? undefined
        : await readAdapterFor(config.model.adapter, files.architecture, config.precision, observer);
    const lora = start ? shapeOf(start) : loraShapeOf(files.architecture, config.lora);
    if (stages.includes("export"))
      for (const name of config.export.formats) await requireExportable(files, variantOf(name), lora);
    const teacher = await openTeacher(config, files, observer);
    const sized = { config, stages, data, files, task, prompts, sampled, lora, teacher };
    const jobAt = (tokens: number, dpo = NO_PAIRS) => {
      const workload = { ...workloadOf(sized, tokens, dpo), taken: scorer.judges?.memory };
      return { ...sized, workload, teaching: teachingOf(sized, workload) };
    };
    const sft =
      stages.includes("sft") && !isSampled
        ? await limitedExamples(sized, "sft", (limit) => sftExamples(sized, limit), jobAt)
        : { train: [], validation: [], longest: 0, notes: [] };
    const withPairsOf = (longest: number) => jobAt(sft.longest, { ...NO_PAIRS, longest });
    const dpo = stages.some(needsPairs)
      ? await limitedExamples(sized, "dpo", (limit) => dpoExamples(sized, pairs!, limit), withPairsOf)
      : NO_PAIRS;
    const { num_generations, keep_per_problem } = config.sft.self;
    const examples = sft.train.length + sampled.length * Math.min(num_generations, keep_per_problem);
    const steps = {
      sft: examples && totalSteps(config.sft, examples),
      dpo: stages.includes("dpo") ? totalSteps(config.dpo, dpo.train.length) : 0,
      grpo: stages.includes("grpo") ? grpoStepCount(config.grpo, data.train.length) : 0,
    };
    return await work({ ...jobAt(sft.longest, dpo), scorer, own, sft, pairs, dpo, start, steps });
  } finally {
    await Promise.all([scorer.close(), own?.close()]);
  }
}

export function requireTraining({ stages, steps }: TrainingJob): void {
  if (!stages.includes("sft") || TRAINING_STAGES.some((stage) => steps[stage] > 0)) return;
  throw new NothingToTrain(
    "No training problem has a worked solution, so this run would train nothing. Add solutions or the grpo stage, or " +
      'set sft.source to "self" or "teacher".',
  );
}

/** Lends `work` a checked job, and closes its rewards and tools afterwards. Bad input is an InputError from here. */
export async function withJob<T>(
  given: Config,
  listed: readonly Stage[] | undefined,
  observer: Observer,
  work: (job: TrainingJob) => Promise<T>,
): Promise<T> {
  const unfed = given.dpo.data === null && listed?.find(needsPairs);
  if (unfed) throw new InputError(`The ${unfed} stage needs preference pairs. Set dpo.data, or leave the stage out.`);
  const data = await dataOf(given, observer);
  const pairs = await pairsOf(given, data, observer);
  const stages = listed ?? defaultStages(given, data);
  const config = withThinking(withMetric(given, data.task.kind, data.test), stages, data);
  if (config.data.columns.solution && data.task.kind !== "math") {
    throw new InputError(
      `data.columns.solution is for maths, and the ${data.task.kind} task trains on the answer itself. Remove it.`,
    );
  }
  const withTools = Object.values(pairs ?? {}).flatMap((rows) => rows.filter(({ tools }) => tools?.some(isRunnable)));
  const problems = [data.train, data.validation, data.test, ...Object.values(data.taught ?? {}), withTools].flat();
  return withAgent(await openTask(data.task.kind, config), config, problems, (task) =>
    withRewards({ config, stages, data, pairs, task }, observer, work),
  );
}
