/** The library. Everything that a command does is a function here. docs/library.md shows them in use. */
import type { Evaluation } from "./eval/evaluate.js";
import type { Summary } from "./eval/summary.js";
import {
  type EvaluateOptions,
  type EvaluateSettings,
  evaluateBenchmark,
  type Subject,
} from "./run/commands/evaluate.js";
import type { BfclChoice } from "./tasks/bfcl/settings.js";
import type { BfclScores } from "./tasks/bfcl/summary.js";
import type { GaiaScores } from "./tasks/gaia/scores.js";
import type { GaiaChoice } from "./tasks/gaia/settings.js";
import { type GaiaSubmissionLine, submissionLine } from "./tasks/gaia/submission.js";

export type { Environment } from "./agents/environment.js";
export { Fault } from "./agents/fault.js";
export type { RolloutFunction, RolloutInput, RolloutResult } from "./agents/rollout/function.js";
export { defineTool, type Tool, type ToolContext } from "./agents/tools/tool.js";
export { a2aModel } from "./chat/a2a-model.js";
export { type ChatModel, type Reply, type ReplyOptions, RequestFailed } from "./chat/chat-model.js";
export { endpointModel } from "./chat/endpoint.js";
export { openModel } from "./chat/open.js";
export { serverPoolModel } from "./chat/server-pool.js";
export type { Message } from "./engine/text/message.js";
export { parseToolCalls } from "./engine/text/tool-calls.js";
export { analyzeSamples } from "./eval/analysis/analyze.js";
export { compareSamples } from "./eval/analysis/compare.js";
export { firstFalseEquation } from "./eval/analysis/equations.js";
export type { Summary } from "./eval/summary.js";
export { analyze } from "./run/commands/analyze.js";
export { compare } from "./run/commands/compare.js";
export { doctor } from "./run/commands/doctor.js";
export { evaluate } from "./run/commands/evaluate.js";
export { fetchInputs } from "./run/commands/fetch.js";
export { generate } from "./run/commands/generate.js";
export { init } from "./run/commands/init.js";
export { report } from "./run/commands/report.js";
export type { Suite } from "./run/commands/suite.js";
export { openTools } from "./run/commands/tools.js";
export { type Config, type ConfigInput, configJsonSchema } from "./run/config/config.js";
export { loadConfig } from "./run/config/file.js";
export type { Results } from "./run/folder/results.js";
export { openJudge } from "./scoring/judges/open.js";
export { winRates } from "./scoring/judges/win-rates.js";
export { exactMatch } from "./scoring/metrics/exact.js";
export { tokenF1 } from "./scoring/metrics/f1.js";
export { keywordCoverage } from "./scoring/metrics/keywords.js";
export { lengthScore } from "./scoring/metrics/length.js";
export type { GroupReward, RewardFunction, RewardInput, UserReward as Reward } from "./scoring/types.js";
export { serve } from "./serve/serve.js";
export { InputError } from "./support/errors.js";
export type { Observer } from "./support/observer.js";
export type { SweepInput } from "./sweep/settings.js";
export { gaiaAnswer } from "./tasks/gaia/answer.js";
export { gaiaMatch, gaiaPartialMatch } from "./tasks/gaia/match.js";
export { GAIA_PROMPT } from "./tasks/gaia/task.js";
export type { Sample } from "./tasks/sample.js";
export type { CheckFunction } from "./tasks/suite/settings.js";
export type {
  AdvantageFunction,
  AdvantageInput,
  LossFunction,
  LossInput,
  LossOutput,
} from "./train/objective-types.js";

/** A function whose code is loaded at its first call, so that programs which never call it start sooner. */
function lazily<Work extends (...args: never[]) => Promise<unknown>>(load: () => Promise<Work>): Work {
  return (async (...args) => (await load())(...args)) as Work;
}

export const train = lazily(async () => (await import("./run/train.js")).train);
export const dryRun = lazily(async () => (await import("./run/planning/dry-run.js")).dryRun);
export const exportRun = lazily(async () => (await import("./run/commands/export.js")).exportRun);
export const exportModel = lazily(async () => (await import("./run/commands/export.js")).exportModel);
export const dryRunSweep = lazily(async () => (await import("./sweep/dry-run.js")).dryRunSweep);
export const sweep = lazily(async () => (await import("./sweep/sweep.js")).sweep);
export const synth = lazily(async () => (await import("./synth/synth.js")).synth);
export const openReview = lazily(async () => (await import("./synth/review/review.js")).openReview);
export const review = lazily(async () => (await import("./synth/review/server.js")).review);
export const runSuite = lazily(async () => (await import("./run/commands/suite.js")).runSuite);
export const judgeAnswers = lazily(async () => (await import("./run/commands/judge-stored.js")).judgeAnswers);
export const judgePairs = lazily(async () => (await import("./run/commands/judge-stored.js")).judgePairs);

type BfclEvaluation = Evaluation & { summary: Summary & { bfcl: BfclScores } };

/** Evaluates on all of the BFCL data in `settings.data.test`, unless `eval.max_samples` is set. */
export function evaluateBfcl(
  subject: Subject,
  settings: EvaluateSettings,
  options: EvaluateOptions & BfclChoice = {},
): Promise<BfclEvaluation> {
  return evaluateBenchmark("bfcl", subject, settings, options) as Promise<BfclEvaluation>;
}

interface GaiaEvaluation extends Omit<Evaluation, "summary"> {
  /** `score` is null where answers are hidden. */
  summary: Omit<Summary, "score"> & { score: number | null; gaia: GaiaScores };
  submission: GaiaSubmissionLine[];
}

/** Evaluates a model on GAIA, or scores stored answers. `settings` gives the tools, the prompt, the limits and further rewards. */
export async function evaluateGaia(
  subject: Subject,
  choice: GaiaChoice = {},
  settings: EvaluateSettings = {},
  options: EvaluateOptions = {},
): Promise<GaiaEvaluation> {
  const { summary, samples } = await evaluateBenchmark("gaia", subject, settings, { ...choice, ...options });
  return { summary: summary as GaiaEvaluation["summary"], samples, submission: samples.map(submissionLine) };
}
