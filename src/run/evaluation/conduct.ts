/** Takes an exam from its problems to its folder. Every evaluation outside a run goes through here. */
import { z } from "zod";
import { withEpisodeLimit } from "../../chat/episode-limit.js";
import { type OpenModel, type OpenOptions, openModel } from "../../chat/open.js";
import { checkSpec, type ModelSpec } from "../../chat/spec.js";
import type { Problem } from "../../data/problem.js";
import type { PromptSettings } from "../../data/prompt.js";
import type { Conditions } from "../../eval/conditions.js";
import { checkEvaluable, type Evaluation, evaluate, evaluatedProblems, rewardFailures } from "../../eval/evaluate.js";
import type { Remembering } from "../../eval/journal.js";
import type { Summary } from "../../eval/summary.js";
import type { Scorer } from "../../scoring/scorer.js";
import { isJudged } from "../../scoring/settings.js";
import { InputError } from "../../support/errors.js";
import { type Observer, problemProgress } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import type { Exam } from "../../tasks/exam.js";
import type { Predictions } from "../../tasks/predictions.js";
import { Prompts } from "../../tasks/prompts.js";
import { openRewards } from "../../tasks/rewards.js";
import { hasFault, type Sample } from "../../tasks/sample.js";
import type { Task } from "../../tasks/task.js";
import type { EvalConfig } from "../config/config.js";
import { markingOf, withAgent } from "../task.js";
import {
  judgeConditions,
  limitsOf,
  replyConditions,
  scoringOf,
  storedConditions,
  storedSummary,
} from "./conditions.js";
import { checkSources, folderOfSamples, withJournal, writeFolder } from "./folder.js";

export interface EvaluateOptions {
  /** The folder for the samples, the summary and the report. Without it nothing is written. */
  out?: string;
  observer?: Observer;
  /** The call then rejects with the signal's reason. The answers so far stay in `out`, for the same call to go on from. */
  signal?: AbortSignal;
}

/** What is evaluated. `predictions` is a JSON Lines file, or the completions themselves: in order, or by their ids. */
export type Subject = ModelSpec | { predictions: Predictions };

const storedSubject = z.strictObject({
  predictions: z.union([z.string().min(1), z.array(z.string()), z.record(z.string(), z.string())], {
    error: "must be a file, a list of texts, or texts by their ids",
  }),
});

export function checkedSubject(subject: Subject, where: string): { model?: ModelSpec; predictions?: Predictions } {
  if ("predictions" in Object(subject)) return validated(storedSubject, subject, where);
  checkSpec(subject as ModelSpec, where);
  return { model: subject as ModelSpec };
}

export interface Sitting {
  exam: Exam;
  config: EvalConfig;
  /** Who answers. Where the exam's answers are stored, who did, if that is known. */
  subject?: ModelSpec;
  /** As much of the prompt as the user set. The rest is as the model was trained. */
  prompt?: Partial<PromptSettings>;
  ownThinking?: OpenOptions["ownThinking"];
  /** What stands in for the config's rewards. Its scores are kept only if `journalled` says what they depend on. */
  scoring?: { open(): Promise<Scorer>; conditions: Conditions; journalled?: unknown };
  /** What progress is reported as. */
  label?: string;
  /** The name of the token limit in messages. */
  limitName?: string;
  /** The evaluation that the stored answers come from, unless they are read from its file of samples. */
  source?: string;
}

interface Work extends Sitting, EvaluateOptions {
  observer: Observer;
  problems: readonly Problem[];
  model?: OpenModel;
}

/** Sizes a local model's work, and refuses problems that are too long for it. */
function load({ model, config, problems, limitName = "eval.max_new_tokens" }: Work, task: Task, scorer: Scorer) {
  const { max_new_tokens, k } = config.eval;
  return model?.load((files) => {
    const { sequence } = new Prompts(files, task, config.prompt.thinking).measure(problems, max_new_tokens, limitName);
    return { sequenceTokens: sequence, replies: problems.length * k, taken: scorer.judges?.memory };
  });
}

/** What the summary says of where the answers came from. Samples that are scored again in place keep their costs too. */
async function provenanceOf(
  work: Work,
  task: Task,
  scoring: Conditions,
  isInPlace: boolean,
): Promise<Partial<Summary>> {
  const { exam, config, subject } = work;
  const source = work.source ?? (exam.stored && folderOfSamples(exam.stored));
  const earlier = source === undefined ? {} : await storedSummary(source);
  const before = source === undefined ? {} : await storedConditions(source);
  const limits = exam.stored ? before.limits : limitsOf(config, task.agent !== undefined);
  const marking = work.source ? before.marking : { ...markingOf(config, task.kind), ...exam.marking };
  const checks = work.source ? before.checks : scoring.checks;
  const model = subject && "model" in subject ? subject.model : earlier.model;
  const { precision, usage, seconds } = earlier;
  const known = {
    model,
    precision,
    ...(isInPlace && { usage, seconds }),
    conditions: { ...scoring, ...(limits && { limits }), ...(checks && { checks }), marking },
  };
  return Object.fromEntries(Object.entries(known).filter(([, value]) => value !== undefined));
}

const isWorthAskingAgain = (sample: Sample) =>
  hasFault(sample) || Object.values(sample.judgements ?? {}).some(({ error }) => error?.kind === "request");

async function sit(work: Work, task: Task, scorer: Scorer): Promise<Evaluation> {
  const { exam, config, subject, problems, model, out, observer, signal, label = "evaluate" } = work;
  const { stored, episodesAtOnce } = exam;
  const isInPlace = out !== undefined && stored !== undefined && (await checkSources(out, stored, scorer.terms));
  await load(work, task, scorer);
  const scoring = work.scoring?.conditions ?? (await scoringOf(config));
  const provenance = await provenanceOf(work, task, scoring, isInPlace);
  // Scores are kept only where a judge is paid for them.
  const judges = config.rewards.filter(isJudged).map(({ judge }) => judgeConditions(judge));
  const conditions = {
    reply:
      model && out !== undefined ? await replyConditions(subject!, model, config, work.prompt?.thinking) : undefined,
    sample: judges.length > 0 ? [scoring, exam.marking, judges, config.prompt] : work.scoring?.journalled,
  };
  const answerAll = async (journal: Remembering) => {
    const evaluation = await evaluate({
      ...exam,
      task,
      scorer,
      problems,
      sampledFrom: exam.sampledFrom ?? exam.problems.length,
      settings: config.eval,
      seed: config.seed,
      model: model && episodesAtOnce ? withEpisodeLimit(model, episodesAtOnce) : model,
      stored: stored?.answers,
      journal,
      ...(exam.outlastsModel && { isOwnFailure: () => !signal?.aborted }),
      onProgress: problemProgress(observer, label),
    });
    signal?.throwIfAborted();
    Object.assign(evaluation.summary, provenance);
    const files = (await exam.files?.(evaluation.samples, evaluation.summary.model)) ?? {};
    if (out !== undefined) await writeFolder(out, evaluation, files, observer);
    const failures = work.scoring ? undefined : rewardFailures(evaluation);
    if (failures) observer.warn?.(failures);
    return evaluation;
  };
  return withJournal(out, conditions, observer, answerAll, ({ samples }) => !samples.some(isWorthAskingAgain));
}

/** The rewards are opened before the model is asked, so that a fault in their settings costs no answers. */
async function withRewards(work: Work, task: Task): Promise<Evaluation> {
  const { config, problems, subject, observer, signal } = work;
  checkEvaluable({ task, problems, settings: config.eval });
  const { stored } = work.exam;
  const hasTools = stored
    ? [...stored.answers.values()].every(({ reply }) => reply.transcript)
    : task.agent !== undefined;
  const scorer = await (work.scoring?.open() ??
    openRewards(config, task, { problems, subject, observer, signal, hasTools }));
  return sit(work, task, scorer).finally(scorer.close);
}

/** The caller has checked `out` with `checkDestination`. */
export async function conduct(sitting: Sitting, { observer = {}, ...options }: EvaluateOptions): Promise<Evaluation> {
  const { exam, subject, prompt, ownThinking } = sitting;
  const config = exam.isUnrewarded ? { ...sitting.config, rewards: [] } : sitting.config;
  const work = { ...sitting, ...options, config, observer, problems: exam.problems };
  const player = config.rollout ? "A rollout" : config.environment && "An environment";
  if (exam.stored && player)
    throw new InputError(`${player}'s episodes must be played. Give a model or an endpoint, not predictions.`);
  // A stored completion is an episode's last reply, which needs no tool.
  if (exam.stored) return withRewards(work, await exam.task(config.prompt));

  const chosen = evaluatedProblems(exam.problems, config.eval);
  const problems = (await exam.prepare?.(chosen)) ?? chosen;
  const model = await openModel(subject!, { prompt, ownThinking, hardware: config, observer, signal: options.signal });
  try {
    const asking = { ...work, config: { ...config, prompt: model.prompt }, problems, model };
    return await withAgent(await exam.task(model.prompt), asking.config, problems, (task) => withRewards(asking, task));
  } finally {
    await model.close();
  }
}
