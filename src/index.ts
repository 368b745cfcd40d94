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

export type { Environment, StartInput, StepInput, StepResult } from "./agents/environment.js";
export { Fault } from "./agents/fault.js";
export { defineTool, type Tool, type ToolContext, type ToolResult } from "./agents/tools/tool.js";
export { type A2aOptions, a2aModel } from "./chat/a2a-model.js";
export type { ChatModel, Reply, ReplyOptions } from "./chat/chat-model.js";
export { RequestFailed } from "./chat/chat-model.js";
export { type EndpointOptions, endpointModel } from "./chat/endpoint.js";
export { type OpenModel, type OpenOptions, openModel } from "./chat/open.js";
export type { Usage } from "./chat/remote/calls.js";
export { type PoolOptions, serverPoolModel } from "./chat/server-pool.js";
export type { ModelSpec } from "./chat/spec.js";
export type { Ending, EpisodeStats, Transcript } from "./chat/transcript.js";
export type { Problem, Row } from "./data/problem.js";
export type { Dimension, Standing, Status } from "./data/review-terms.js";
export type { VerdictInput } from "./data/verdicts.js";
export type { Precision } from "./engine/device/open.js";
export type { Message, ToolCall, ToolSpec } from "./engine/text/message.js";
export { type CallSyntax, type ParsedReply, parseToolCalls } from "./engine/text/tool-calls.js";
export {
  type Analysis,
  type AnalysisSummary,
  analyzeSamples,
  type Drop,
  type GroupScore,
} from "./eval/analysis/analyze.js";
export { type CategoryChange, type Comparison, compareSamples, type Difference } from "./eval/analysis/compare.js";
export type { Cause, Diagnosis, ErrorCategory } from "./eval/analysis/diagnose.js";
export { type FalseEquation, firstFalseEquation } from "./eval/analysis/equations.js";
export type { Level } from "./eval/analysis/groups.js";
export type { Evaluation } from "./eval/evaluate.js";
export type { Summary } from "./eval/summary.js";
export type { Finding } from "./report/health.js";
export type { RankedTrial } from "./report/page/sweep-data.js";
export { type AnalyzedEvaluation, type AnalyzeOptions, analyze } from "./run/commands/analyze.js";
export { type ComparedEvaluations, type CompareOptions, compare } from "./run/commands/compare.js";
export { type Check, doctor } from "./run/commands/doctor.js";
export { type EvaluateOptions, type EvaluateSettings, evaluate, type Subject } from "./run/commands/evaluate.js";
export { type Exported, exportRun } from "./run/commands/export.js";
export { fetchInputs } from "./run/commands/fetch.js";
export { type Generation, generate } from "./run/commands/generate.js";
export { type Initialised, init } from "./run/commands/init.js";
export {
  type JudgeAnswersSettings,
  type JudgedPairs,
  type JudgePairsSettings,
  judgeAnswers,
  judgePairs,
} from "./run/commands/judge-stored.js";
export { report } from "./run/commands/report.js";
export type { ExportSettings, GenerateSettings, ReportOptions } from "./run/commands/settings.js";
export { runSuite, type Suite, type SuiteOptions, type SuiteRun, type SuiteSubject } from "./run/commands/suite.js";
export { openTools, type Tools, type ToolsSettings } from "./run/commands/tools.js";
export { type Config, type ConfigInput, configJsonSchema } from "./run/config/config.js";
export { loadConfig } from "./run/config/file.js";
export type { Policy, Results, Stage } from "./run/folder/results.js";
export type { AnswerSource } from "./run/folder/stored-answers.js";
export type { TrainOptions } from "./run/options.js";
export { type DryRun, dryRun } from "./run/planning/dry-run.js";
export type { ValidationCheck } from "./run/run.js";
export { train } from "./run/train.js";
export type { Answered } from "./scoring/judges/item.js";
export { type Judge, type OpenJudgeOptions, openJudge } from "./scoring/judges/open.js";
export type { Pair, PairOptions, PairResult } from "./scoring/judges/pairwise.js";
export type { Claim, Grounded, Retrieved, SupportResult } from "./scoring/judges/rag.js";
export type { JudgeError } from "./scoring/judges/reply.js";
export type { JudgeResult, JudgeSummary } from "./scoring/judges/report.js";
export type { CriterionScore, RubricOptions, RubricResult } from "./scoring/judges/rubric.js";
export type { Criterion, JudgeSettings } from "./scoring/judges/settings.js";
export { type Rate, type WinRates, winRates } from "./scoring/judges/win-rates.js";
export { type ExactOptions, exactMatch } from "./scoring/metrics/exact.js";
export { tokenF1 } from "./scoring/metrics/f1.js";
export { type KeywordCoverage, type KeywordOptions, keywordCoverage } from "./scoring/metrics/keywords.js";
export { type LengthOptions, type LengthScore, lengthScore } from "./scoring/metrics/length.js";
export type { GroupReward, RewardFunction, RewardInput, UserReward as Reward } from "./scoring/types.js";
export { type Server, type ServeSettings, serve } from "./serve/serve.js";
export { InputError } from "./support/errors.js";
export type { Observer, Profile, Progress } from "./support/observer.js";
export { dryRunSweep, type SweepDryRun } from "./sweep/dry-run.js";
export type { BestTrial, SweepResults } from "./sweep/ranking.js";
export type { SearchedValues, SweepInput } from "./sweep/settings.js";
export { type SweepOptions, sweep } from "./sweep/sweep.js";
export type { Gate, Judgement, Quality } from "./synth/quality.js";
export { openReview, type Review, type ReviewedProblem } from "./synth/review/review.js";
export { type ReviewOptions, type ReviewServer, review } from "./synth/review/server.js";
export { type SynthOptions, type SynthSettings, type SynthSummary, synth } from "./synth/synth.js";
export type { BfclScore } from "./tasks/bfcl/summary.js";
export { gaiaAnswer } from "./tasks/gaia/answer.js";
export { type GaiaScorer, gaiaMatch, gaiaPartialMatch } from "./tasks/gaia/match.js";
export type { GaiaScore, GaiaScores } from "./tasks/gaia/scores.js";
export type { GaiaChoice } from "./tasks/gaia/settings.js";
export type { GaiaSubmissionLine } from "./tasks/gaia/submission.js";
export { GAIA_PROMPT } from "./tasks/gaia/task.js";
export type { Sample } from "./tasks/sample.js";
export type { BaselineComparison } from "./tasks/suite/baseline.js";
export type { CaseResult, CheckResult } from "./tasks/suite/checks.js";
export type { SuiteResult } from "./tasks/suite/results.js";
export type { CheckFunction } from "./tasks/suite/settings.js";
export type {
  AdvantageFunction,
  AdvantageInput,
  LossFunction,
  LossInput,
  LossOutput,
} from "./train/objective-types.js";

export type BfclSubject = Subject;
export type BfclOptions = EvaluateOptions & BfclChoice;
export type BfclSummary = Summary & { bfcl: BfclScores };
export type BfclEvaluation = Evaluation & { summary: BfclSummary };

/** Evaluates on all of the BFCL data in `settings.data.test`, unless `eval.max_samples` is set. */
export function evaluateBfcl(
  subject: Subject,
  settings: EvaluateSettings,
  options: BfclOptions = {},
): Promise<BfclEvaluation> {
  return evaluateBenchmark("bfcl", subject, settings, options) as Promise<BfclEvaluation>;
}

export interface GaiaEvaluation extends Omit<Evaluation, "summary"> {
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
