/** An evaluation outside a run: of a local model, an endpoint, the caller's own model, or stored completions. */

import { existsSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { z } from "zod";
import { checkSubject, type LocalJob, type ModelSubject, openSubject } from "../../chat/subject.js";
import type { Problem } from "../../data/problem.js";
import type { Workload } from "../../engine/sampling/memory-plan.js";
import {
  checkEvaluable,
  type Evaluation,
  evaluatedProblems,
  evaluate as evaluateModel,
  rewardFailures,
} from "../../eval/evaluate.js";
import { evaluatePredictions } from "../../eval/predictions.js";
import { checkEvaluationFolder, writeEvaluation } from "../../eval/write.js";
import { InputError } from "../../support/errors.js";
import { downloadProgress, type Observer, problemProgress } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import { type Protocol, protocolOf } from "../../tasks/bfcl/settings.js";
import { readAs, taskOfAnswers } from "../../tasks/kinds.js";
import { readSource, wholeSource } from "../../tasks/load.js";
import type { PreparedData } from "../../tasks/prepare.js";
import { Prompts } from "../../tasks/prompts.js";
import { openRewards } from "../../tasks/rewards.js";
import type { Task } from "../../tasks/task.js";
import type { Config, ConfigInput } from "../config/config.js";
import { parseConfig } from "../config/file.js";
import { agentUse, announceTask, dataOf, namedTask, openTask, withAgent } from "../task.js";

const stored = z.strictObject({
  predictions: z.union([z.string().min(1), z.array(z.string()).readonly()], {
    error: "must be a file or a list of texts",
  }),
});

/** What is evaluated. `predictions` is a JSON Lines file or the completions themselves, in the data's order. */
export type Subject = ModelSubject | z.input<typeof stored>;

export interface EvaluateOptions {
  /** The folder for `samples.jsonl` and `summary.json`. Without it nothing is written. */
  out?: string;
  observer?: Observer;
  /** Stops a local model. The call then rejects with the signal's reason, and writes nothing. */
  signal?: AbortSignal;
}

/** The sections of a config that say what to evaluate on, and how. Its training settings are passed over. */
export type EvaluateSettings = Partial<ConfigInput>;

/** The problems that a run with this config would be tested on, or else the test source as it stands. */
async function testData(
  config: Config,
  observer: Observer,
  asItStands: boolean,
): Promise<Pick<PreparedData, "test" | "task">> {
  const { test, columns } = config.data;
  if (!asItStands || test === null) return dataOf(config, observer);
  const named = namedTask(config);
  const load = {
    columns,
    prompt: config.prompt,
    sections: config,
    use: agentUse(config),
    onProgress: downloadProgress(observer, "the data"),
  };
  const source = await readSource(test, "test", load);
  const task = named === "auto" ? taskOfAnswers(source.problems, load.use) : named;
  return { test: wholeSource(source, (problem) => readAs(task.kind, problem)), task };
}

export async function checkDestination(out: string): Promise<void> {
  await checkEvaluationFolder(out);
  const isInRun = basename(resolve(out, "..")) === "eval" && existsSync(resolve(out, "../../results.json"));
  if (isInRun && existsSync(join(out, "summary.json")))
    throw new InputError(`${out} is one of a run's own evaluations. Choose another folder.`);
}

/** How every evaluation starts, a benchmark's too: it checks the subject and the folder, and fills in the settings. */
export async function startEvaluation(
  subject: Subject,
  input: EvaluateSettings,
  { out }: EvaluateOptions,
  caller: string,
): Promise<Config> {
  if ("predictions" in Object(subject)) validated(stored, subject, caller);
  else checkSubject(subject as ModelSubject, caller);
  const config = parseConfig({ ...input, model: { base_model: "unused" } });
  if (out !== undefined) await checkDestination(out);
  return config;
}

/** How BFCL's functions are put to a subject. An API may refuse them in any form but OpenAI's. */
export function protocolFor(subject: Subject, { bfcl }: Config): Protocol {
  return protocolOf(bfcl, { tool_form: "endpoint" in subject || "servers" in subject ? "openai" : "bfcl" });
}

/** Sizes a local model's work on `problems`, and refuses those that are too long for it. */
export function evaluationJob(
  task: Task,
  problems: readonly Problem[],
  config: Config,
  signal?: AbortSignal,
  taken?: Workload["taken"],
): LocalJob {
  return (files) => {
    const { thinking } = config.prompt;
    const { max_new_tokens, k } = config.eval;
    const { sequence } = new Prompts(files, task, thinking).measure(problems, max_new_tokens, "eval.max_new_tokens");
    return {
      thinking,
      workload: { sequenceTokens: sequence, replies: problems.length * k, taken },
      settings: config,
      signal,
    };
  };
}

/** How every evaluation ends: it warns of failures, and writes the samples and the summary. */
export async function finishEvaluation(
  evaluation: Evaluation,
  { out, observer, signal }: EvaluateOptions,
): Promise<void> {
  signal?.throwIfAborted();
  const failures = rewardFailures(evaluation);
  if (failures) observer?.warn?.(failures);
  if (out !== undefined) await writeEvaluation(out, evaluation);
}

type Shared = Pick<Parameters<typeof evaluateModel>[0], "task" | "scorer" | "problems" | "settings">;

/** The `validation` split is the one that a run of the config chooses its checkpoints by. */
export async function evaluate(
  subject: Subject,
  input: EvaluateSettings = {},
  { split = "test", ...options }: EvaluateOptions & { split?: "test" | "validation" } = {},
): Promise<Evaluation> {
  const { observer = {}, signal } = options;
  const config = await startEvaluation(subject, input, options, "evaluate");
  const settings = config.eval;
  const { test: all, task: choice } =
    validated(z.enum(["test", "validation"]), split, "evaluate: split") === "test"
      ? await testData(config, observer, input.data?.train === undefined)
      : await dataOf(config, observer).then(({ validation, task }) => ({ test: validation, task }));
  const problems = "predictions" in subject ? all : evaluatedProblems(all, settings);
  const opened = "predictions" in subject ? undefined : await openSubject(subject, observer);
  // One of our exports is asked in the way that it was trained, unless the settings say otherwise.
  const prompt = { ...config.prompt, ...opened?.files?.defaults, ...input.prompt };
  const bfcl = choice.kind === "bfcl" ? protocolFor(subject, config) : config.bfcl;
  const plain = await openTask(choice.kind, { ...config, prompt, bfcl });

  const run = (shared: Shared): Promise<Evaluation> => {
    if ("predictions" in subject) {
      const { predictions } = subject;
      return evaluatePredictions({
        ...shared,
        ...(typeof predictions === "string" ? { file: predictions } : { completions: predictions }),
      });
    }
    const job = evaluationJob(shared.task, problems, { ...config, prompt }, signal, shared.scorer.judges?.memory);
    const onProgress = problemProgress(observer, "evaluate");
    return opened!.lend(job, (model) => evaluateModel({ ...shared, model, seed: config.seed, onProgress }));
  };
  const score = async (task: Task): Promise<Evaluation> => {
    checkEvaluable({ task, problems, settings });
    const answering = "predictions" in subject ? undefined : subject;
    const scorer = await openRewards({ ...config, prompt }, task, { problems, subject: answering, observer, signal });
    return run({ task, scorer, problems, settings }).finally(scorer.close);
  };

  const isStored = "predictions" in subject;
  if (isStored && config.environment)
    throw new InputError("An environment's episodes must be played. Give a model or an endpoint, not predictions.");
  // A stored completion is an episode's last reply, which needs no tool.
  const evaluation = await (isStored ? score(plain) : withAgent(plain, config, problems, score));
  if ("model" in subject && subject.model) evaluation.summary.model = subject.model;
  announceTask(choice, observer);
  await finishEvaluation(evaluation, options);
  return evaluation;
}
