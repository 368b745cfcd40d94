/** The library. Everything that a command does is a function here. docs/library.md shows them in use. */

export { gaiaAnswer } from "./data/gaia/answer.js";
export { type GaiaScorer, gaiaMatch, gaiaPartialMatch } from "./data/gaia/match.js";
export { type ExactOptions, exactMatch } from "./data/metrics/exact.js";
export { tokenF1 } from "./data/metrics/f1.js";
export { type KeywordCoverage, type KeywordOptions, keywordCoverage } from "./data/metrics/keywords.js";
export { type LengthOptions, type LengthScore, lengthScore } from "./data/metrics/length.js";
export type { Problem, Row } from "./data/problem.js";
export type { Dimension, Standing, Status } from "./data/review-terms.js";
export type { VerdictInput } from "./data/verdicts.js";
export type { Precision } from "./device/open.js";
export type { Profile } from "./device/profile.js";
export type { ChatModel, Reply, ReplyOptions } from "./envs/chat-model.js";
export type { Environment, StartInput, StepInput, StepResult } from "./envs/environment.js";
export { Fault } from "./envs/fault.js";
export { GAIA_PROMPT } from "./envs/gaia-task.js";
export type { Usage } from "./envs/remote/calls.js";
export { defineTool, type Tool, type ToolContext, type ToolResult } from "./envs/tools/tool.js";
export type { Ending, EpisodeStats, Transcript } from "./envs/transcript.js";
export { type A2aOptions, a2aModel } from "./eval/a2a-model.js";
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
export type { BfclEvaluation, BfclScore, BfclSummary } from "./eval/bfcl/summary.js";
export { type EndpointOptions, endpointModel } from "./eval/endpoint.js";
export type { Evaluation } from "./eval/evaluate.js";
export type { GaiaScore, GaiaScores } from "./eval/gaia/scores.js";
export type { GaiaSubmissionLine } from "./eval/gaia/submission.js";
export type { Answered } from "./eval/judge/item.js";
export type { Pair, PairOptions, PairResult } from "./eval/judge/pairwise.js";
export type { Claim, Grounded, Retrieved, SupportResult } from "./eval/judge/rag.js";
export type { JudgeError } from "./eval/judge/reply.js";
export type { JudgeSummary, Verdict } from "./eval/judge/report.js";
export type { CriterionScore, RubricOptions, RubricResult } from "./eval/judge/rubric.js";
export { type Rate, type WinRates, winRates } from "./eval/judge/win-rates.js";
export type { Sample } from "./eval/sample.js";
export { type PoolOptions, serverPoolModel } from "./eval/server-pool.js";
export type { BaselineComparison } from "./eval/suite/baseline.js";
export type { CaseResult, CheckResult } from "./eval/suite/checks.js";
export type { SuiteResult } from "./eval/suite/results.js";
export type { CheckFunction } from "./eval/suite/settings.js";
export type { Summary } from "./eval/summary.js";
export type { Gate, Judgement, Quality } from "./eval/synth/quality.js";
export type { Message, ToolCall, ToolSpec } from "./model/text/message.js";
export { type CallSyntax, type ParsedReply, parseToolCalls } from "./model/text/tool-calls.js";
export { type AnalyzedEvaluation, type AnalyzeOptions, analyze } from "./pipeline/analyze.js";
export { type BfclOptions, type BfclSubject, evaluateBfcl } from "./pipeline/bfcl.js";
export { type ComparedEvaluations, type CompareOptions, compare } from "./pipeline/compare.js";
export { type Config, type ConfigInput, configJsonSchema } from "./pipeline/config.js";
export { loadConfig } from "./pipeline/config-file.js";
export { type Check, doctor } from "./pipeline/doctor.js";
export { type DryRun, dryRun } from "./pipeline/dry-run.js";
export { type EvaluateOptions, type EvaluateSettings, evaluate, type Subject } from "./pipeline/evaluate.js";
export { type Exported, type ExportSettings, exportRun } from "./pipeline/export.js";
export { fetchInputs } from "./pipeline/fetch.js";
export { evaluateGaia, type GaiaChoice, type GaiaEvaluation } from "./pipeline/gaia.js";
export { type GenerateSettings, type Generation, generate } from "./pipeline/generate.js";
export { type Initialised, init } from "./pipeline/init.js";
export { type Judge, type OpenJudgeOptions, openJudge } from "./pipeline/judge.js";
export {
  type JudgeAnswersSettings,
  type JudgedPairs,
  type JudgePairsSettings,
  judgeAnswers,
  judgePairs,
} from "./pipeline/judge-stored.js";
export type { Observer, Progress } from "./pipeline/observer.js";
export { type ReportOptions, report } from "./pipeline/report.js";
export type { Policy, Results, Stage } from "./pipeline/results.js";
export { openReview, type Review, type ReviewedProblem } from "./pipeline/review.js";
export type { ValidationCheck } from "./pipeline/run.js";
export type { AnswerSource } from "./pipeline/stored-answers.js";
export { runSuite, type Suite, type SuiteOptions, type SuiteRun, type SuiteSubject } from "./pipeline/suite.js";
export { dryRunSweep, type SweepDryRun } from "./pipeline/sweep/dry-run.js";
export type { BestTrial, SweepResults } from "./pipeline/sweep/ranking.js";
export type { SearchedValues, SweepInput } from "./pipeline/sweep/settings.js";
export { type SweepOptions, sweep } from "./pipeline/sweep/sweep.js";
export { type SynthOptions, type SynthSettings, type SynthSummary, synth } from "./pipeline/synth/synth.js";
export { openTools, type Tools, type ToolsSettings } from "./pipeline/tools.js";
export { type TrainOptions, train } from "./pipeline/train.js";
export type { Finding } from "./report/health.js";
export type { RankedTrial } from "./report/page/sweep-data.js";
export type { Criterion, JudgeSettings } from "./rewards/judge-settings.js";
export type { GroupReward, Reward, RewardFunction, RewardInput } from "./rewards/types.js";
export { type ReviewOptions, type ReviewServer, review } from "./serve/review/review.js";
export { type Server, type ServeSettings, serve } from "./serve/serve.js";
export { InputError } from "./support/errors.js";
export type {
  AdvantageFunction,
  AdvantageInput,
  LossFunction,
  LossInput,
  LossOutput,
} from "./train/objective-types.js";
