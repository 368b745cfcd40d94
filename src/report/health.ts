/**
 * Health checks of training. Each is a pure function that says what it saw and what to change, or nothing. They go by
 * windows of steps, as one step of a few prompts is mostly noise. docs/runs.md lists the thresholds.
 */

import type { Comparison } from "../eval/analysis/compare.js";
import type { EvalSettings } from "../eval/settings.js";
import type { Summary } from "../eval/summary.js";
import { known, mean, sum } from "../support/numbers.js";
import { wilsonInterval } from "../support/statistics.js";
import { option } from "../support/wording.js";
import type { DpoMetrics } from "../train/dpo.js";
import { type GrpoMetrics, tiedAdvice } from "../train/grpo-metrics.js";
import type { GrpoSettings } from "../train/grpo-settings.js";
import type { LoopSettings, StepMetrics } from "../train/schedule.js";
import type { SftSettings } from "../train/sft.js";
import { POLICY_NAMES, type Policy, TRAINING_STAGES, type TrainingStage } from "../train/stages.js";
import { formatScore } from "./scores.js";

export interface Finding {
  /** The check's name. A run has at most one finding for each check and stage. */
  check: string;
  stage: TrainingStage;
  /** The step that set it off. Null for a check of test scores. */
  step: number | null;
  message: string;
}

/** What the checks need to know of a training stage. */
export interface Watched {
  stage: Finding["stage"];
  /** The steps that it is to take. */
  steps: number;
  settings: Record<TrainingStage, LoopSettings> & { sft: SftSettings; grpo: GrpoSettings; eval: EvalSettings };
}

/** A line of `metrics.jsonl`. The optional figures are DPO's or GRPO's. */
export type Step = StepMetrics & Partial<DpoMetrics & GrpoMetrics>;

export interface History extends Watched {
  /** The stage's first `WINDOW` steps, and its latest. These may overlap. */
  early: readonly Step[];
  recent: readonly Step[];
  /** The same of the steps that sampled a batch. A batch's later updates only repeat its rewards. */
  earlyBatches: readonly Step[];
  recentBatches: readonly Step[];
}

const WINDOW = 20;
const HALF = WINDOW / 2;
const SHORT = 5;
/** A change counts from this many standard errors. It is high because a long run is checked thousands of times. */
const SURE = 5;
const CUT_OFF_LIMIT = 0.3;

type Figure =
  "loss" | "grad_norm" | "kl" | "reward" | "accuracy" | "format_rate" | "cut_off_share" | "turn_limit_share";

const valuesOf = (steps: readonly Step[], figure: Figure) => known(steps.map((step) => step[figure]));
const percent = (share: number) => `${Math.round(100 * share)}%`;
const rounded = (value: number) => Number(value.toPrecision(3));

/** Whether most of the last few steps had `figure` above `limit`. One spike is no finding. */
function mostlyAbove(steps: readonly Step[], figure: Figure, limit: number): boolean {
  return valuesOf(steps.slice(-SHORT), figure).filter((value) => value > limit).length > SHORT / 2;
}

function squaredError(values: readonly number[]): number {
  const centre = mean(values);
  return sum(values.map((value) => (value - centre) ** 2)) / (values.length - 1) / values.length;
}

/**
 * How the mean of `figure` moved from the first batches to the latest, with the standard error of that. The two windows
 * never overlap, and grow from `HALF` to `WINDOW` batches.
 */
function changeOf({ earlyBatches, recentBatches, settings }: History, figure: Figure) {
  const batches = Math.ceil(recentBatches.at(-1)!.step / settings.grpo.updates_per_batch);
  const size = Math.floor(batches / 2);
  const [first, last] = [valuesOf(earlyBatches.slice(0, size), figure), valuesOf(recentBatches.slice(-size), figure)];
  if (first.length < HALF || last.length < HALF) return undefined;
  const [from, to] = [mean(first), mean(last)];
  return { from, to, rise: to - from, error: Math.sqrt(squaredError(first) + squaredError(last)) };
}

function warmUpSteps({ stage, steps, settings }: Watched): number {
  return Math.ceil(settings[stage].warmup_ratio * steps);
}

function klHigh({ recent }: History): string | false {
  return (
    mostlyAbove(recent, "kl", 0.5) &&
    "The KL is above 0.5: the policy is moving far from its reference, and may lose what it knew. " +
      "Raise grpo.kl_coef, or lower grpo.learning_rate."
  );
}

/** The KL starts at 0, so it is given time to grow. If every group is tied, that is the cause and has its own check. */
function klStuck(history: History): string | false {
  const { recent } = history;
  const kl = valuesOf(recent, "kl");
  return (
    recent.at(-1)!.step >= warmUpSteps(history) + 2 * WINDOW &&
    kl.length === WINDOW &&
    kl.every((value) => value < 0.001) &&
    recent.filter(isTaught).length >= HALF &&
    `The KL has stayed under 0.001 for ${WINDOW} steps: the policy is hardly moving. ` +
      "Raise grpo.learning_rate, or lower grpo.kl_coef."
  );
}

/** Whether a step had something to learn from. */
function isTaught({ tied_share, teacher_kl }: Step): boolean {
  return tied_share !== 1 || teacher_kl !== undefined;
}

function gradientHigh({ stage, recent }: History): string | false {
  const rewards = stage === "grpo" ? ' If the rewards are large, set grpo.scale_rewards to "group".' : "";
  return (
    mostlyAbove(recent, "grad_norm", 100) &&
    `The ${stage.toUpperCase()} gradient norm is above 100: training is unstable. ` +
      `Lower ${stage}.learning_rate, or raise ${stage}.warmup_ratio.${rewards}`
  );
}

function gradientLow({ stage, recent }: History): string | false {
  const norms = valuesOf(recent.filter(isTaught), "grad_norm");
  const advice = {
    sft: "the model has fitted its examples. Lower sft.num_epochs or sft.max_steps, or add data.",
    dpo: "the model has fitted its pairs. Lower dpo.num_epochs or dpo.max_steps, or add pairs.",
    grpo: 'rewards differ little within a group. Raise grpo.temperature, or set grpo.scale_rewards to "group".',
  };
  return (
    recent.length === WINDOW &&
    norms.length >= HALF &&
    norms.every((norm) => norm < 0.01) &&
    `The ${stage.toUpperCase()} gradient norm has stayed under 0.01 for ${WINDOW} steps: ${advice[stage]}`
  );
}

function gradientNotFinite({ stage, recent }: History): string | false {
  const { step, grad_norm } = recent.at(-1)!;
  return (
    grad_norm === null &&
    `${stage.toUpperCase()} step ${step} had a gradient that was not finite, and was skipped. ` +
      `If that recurs, ${stage}.learning_rate is too high.`
  );
}

function tiedGroups({ recentBatches }: History): string | false {
  if (recentBatches.at(-1)?.teacher_kl !== undefined) return false;
  return tiedAdvice(recentBatches as GrpoMetrics[]) ?? false;
}

/** The end of a sentence on episodes that were cut off, which any of three limits may have done. */
function episodeLimits(section: "grpo" | "eval", atTurnLimit: number): string {
  return (
    `were cut off, and ${percent(atTurnLimit)} reached the turn limit. Raise episode.max_turns, episode.max_tokens or ` +
    `${section}.max_new_tokens.`
  );
}

function cutOff({ recentBatches, settings }: History): string | false {
  const batches = recentBatches.slice(-HALF);
  const [shares, atTurnLimit] = [valuesOf(batches, "cut_off_share"), valuesOf(batches, "turn_limit_share")];
  if (shares.length < HALF || mean(shares) <= CUT_OFF_LIMIT) return false;
  if (atTurnLimit.length > 0)
    return `${percent(mean(shares))} of the episodes in ${HALF} batches ${episodeLimits("grpo", mean(atTurnLimit))}`;
  return (
    `${percent(mean(shares))} of the completions in ${HALF} batches were cut off at ${settings.grpo.max_new_tokens} ` +
    "tokens. Raise grpo.max_new_tokens, or ask for shorter replies in prompt.system."
  );
}

/** Where accuracy is near its ceiling, or is not the aim, a reward that rises alone is as it should be. */
function rewardWithoutAccuracy(history: History): string | false {
  const [reward, accuracy] = [changeOf(history, "reward"), changeOf(history, "accuracy")];
  if (!reward || !accuracy || !["accuracy", "exact"].includes(history.settings.eval.metric ?? "accuracy")) return false;
  // Adaptive prompts get harder as the model improves, so there only a fall in accuracy is a sign.
  const margin = Math.max(accuracy.error, 0.01) * (history.settings.grpo.prompt_choice === "adaptive" ? -1 : 1);
  return (
    reward.rise > Math.max(SURE * reward.error, 0.1 * Math.abs(reward.from)) &&
    accuracy.rise <= margin &&
    accuracy.to < 0.9 &&
    `The reward rose from ${rounded(reward.from)} to ${rounded(reward.to)}, but accuracy went from ` +
      `${percent(accuracy.from)} to ${percent(accuracy.to)}: the model may be gaming a reward. Read the sampled ` +
      "groups in report.html, and lower the weight in rewards of the term that rose."
  );
}

function formatFalling(history: History): string | false {
  const format = changeOf(history, "format_rate");
  return (
    format !== undefined &&
    -format.rise > Math.max(SURE * format.error, 0.1) &&
    `The share of completions with a readable answer fell from ${percent(format.from)} to ${percent(format.to)}. ` +
      "If they are cut off, raise grpo.max_new_tokens. Otherwise raise grpo.kl_coef, or lower grpo.learning_rate."
  );
}

/** A loss is judged once, 100 steps after the warm-up or else at the end, so that noise has only one chance to count. */
function isLossDue(history: History): boolean {
  const { step } = history.recent.at(-1)!;
  return step >= 2 * WINDOW && step === Math.min(history.steps, warmUpSteps(history) + 100);
}

function lossFlat(history: History): string | false {
  const { early, recent, settings } = history;
  const { step } = recent.at(-1)!;
  // A model's own replies are what it finds likely already, so the loss on them has little room to fall.
  if (settings.sft.source === "self") return false;
  if (!isLossDue(history)) return false;
  const [from, to] = [mean(valuesOf(early.slice(0, HALF), "loss")), mean(valuesOf(recent, "loss"))];
  return (
    to > 0.98 * from &&
    `The SFT loss has not fallen in ${step} steps (${rounded(from)} to ${rounded(to)}). ` +
      (to > 1.2 * from ? "Lower sft.learning_rate." : "Raise sft.learning_rate or lora.rank.")
  );
}

/** DPO's loss starts at log 2, where the model has no preference of its own. */
function nothingPreferred(history: History): string | false {
  if (!isLossDue(history)) return false;
  const loss = mean(valuesOf(history.recent, "loss"));
  const advice =
    loss > 1.2 * Math.LN2 ? "Lower dpo.learning_rate." : "Raise dpo.learning_rate, or check that the pairs agree.";
  return (
    loss > 0.98 * Math.LN2 &&
    `The DPO loss has not fallen in ${history.recent.at(-1)!.step} steps (${rounded(Math.LN2)} to ${rounded(loss)}). ${advice}`
  );
}

const GRADIENT_CHECKS = {
  gradient_not_finite: gradientNotFinite,
  gradient_high: gradientHigh,
  gradient_low: gradientLow,
};

const CHECKS: Record<Finding["stage"], Record<string, (history: History) => string | false>> = {
  sft: { ...GRADIENT_CHECKS, loss_flat: lossFlat },
  dpo: { ...GRADIENT_CHECKS, loss_flat: nothingPreferred },
  grpo: {
    ...GRADIENT_CHECKS,
    kl_high: klHigh,
    kl_stuck: klStuck,
    tied_groups: tiedGroups,
    cut_off: cutOff,
    reward_without_accuracy: rewardWithoutAccuracy,
    format_falling: formatFalling,
  },
};

export function emptyHistory(watched: Watched): History {
  return { ...watched, early: [], recent: [], earlyBatches: [], recentBatches: [] };
}

/** The history after one more step. Its size is bounded. */
export function withStep(history: History, step: Step): History {
  const { early, recent, earlyBatches, recentBatches, settings } = history;
  const batch = (step.step - 1) % settings.grpo.updates_per_batch === 0 ? [step] : [];
  return {
    ...history,
    early: [...early, step].slice(0, WINDOW),
    recent: [...recent, step].slice(-WINDOW),
    earlyBatches: [...earlyBatches, ...batch].slice(0, WINDOW),
    recentBatches: [...recentBatches, ...batch].slice(-WINDOW),
  };
}

/** What is wrong as of the history's latest step. */
export function stepFindings(history: History): Finding[] {
  const { stage, recent } = history;
  return Object.entries(CHECKS[stage]).flatMap(([check, look]) => {
    const message = look(history);
    return message ? { check, stage, step: recent.at(-1)!.step, message } : [];
  });
}

/** Whether a stage's latest validation loss is well above its lowest. */
export function validationFindings(
  losses: readonly { step: number; value: number }[],
  stage: TrainingStage = "sft",
): Finding[] {
  const last = losses.at(-1);
  const best = losses.toSorted((a, b) => a.value - b.value)[0];
  if (!last || !best || !(last.value - best.value > Math.max(0.05 * best.value, 0.01))) return [];
  const message =
    `The ${POLICY_NAMES[stage]} validation loss rose from ${rounded(best.value)} at step ${best.step} to ${rounded(last.value)}: the ` +
    `model is overfitting. The best step is kept. Lower ${stage}.num_epochs or ${stage}.learning_rate, or add data.`;
  return [{ check: "validation_loss_rising", stage, step: last.step, message }];
}

type Tests = Partial<Record<Policy, Summary>>;

function belowThreshold({ sft }: Tests, { sft_accuracy_threshold: threshold }: EvalSettings): string | false {
  if (!sft || sft.score >= threshold) return false;
  const { metric, score } = sft;
  return (
    `The SFT model's ${metric} of ${formatScore(metric, score)} is below eval.sft_accuracy_threshold ` +
    `(${formatScore(metric, threshold)}). The run goes on, but GRPO learns little from a model that is seldom right. ` +
    "Raise sft.num_epochs, use a larger model.base_model, or lower the threshold if the task is hard."
  );
}

const isOftenCutOff = (summary: Summary | undefined) => (summary?.cut_off_share ?? 0) > CUT_OFF_LIMIT;

/** The advice is the same for every stage, so it is given for the first that needs it. */
function testCutOff(stage: Finding["stage"], tests: Tests, settings: EvalSettings): string | false {
  if (stage !== TRAINING_STAGES.find((each) => isOftenCutOff(tests[each]))) return false;
  const { cut_off_share, episodes } = tests[stage]!;
  const share = `${percent(cut_off_share!)} of the ${stage.toUpperCase()} model's test`;
  return episodes
    ? `${share} episodes ${episodeLimits("eval", episodes.turn_limit_share!)}`
    : `${share} replies were cut off at ${settings.max_new_tokens} tokens, which lowers its score. Raise eval.max_new_tokens.`;
}

/** A fall counts if it is over 10 points, and the two 95% intervals do not meet. */
function testFormatFalling(stage: Finding["stage"], before: Summary | undefined, after: Summary): string | false {
  const rateOf = (summary?: Summary) => summary?.format_rate ?? summary?.metrics?.json_valid;
  const [from, to] = [rateOf(before), rateOf(after)];
  if (from === undefined || to === undefined) return false;
  const intervalOf = (rate: number) => wilsonInterval(Math.round(rate * after.total), after.total);
  const advice = {
    sft: "Check that the solutions end as prompt.system asks, or lower sft.learning_rate.",
    dpo: "Raise dpo.beta, or lower dpo.learning_rate.",
    grpo: "Raise grpo.kl_coef, or lower grpo.learning_rate.",
  };
  return (
    from - to > 0.1 &&
    intervalOf(from)[0] > intervalOf(to)[1] &&
    `In ${stage.toUpperCase()}, the share of test replies with a readable answer fell from ${percent(from)} to ` +
      `${percent(to)}. ${advice[stage]}`
  );
}

/** What the test scores of the trained policies show. `starts` has the policy that each started from, if not the one before it. */
export function testFindings(
  tests: Tests,
  settings: EvalSettings,
  starts: Partial<Record<`${TrainingStage}_start`, Policy>> = {},
): Finding[] {
  return TRAINING_STAGES.flatMap((stage, i) => {
    const summary = tests[stage];
    if (!summary) return [];
    const start = starts[`${stage}_start`] ?? TRAINING_STAGES.slice(0, i).findLast((each) => tests[each]);
    const before = (start && tests[start]) ?? tests.base;
    const messages = {
      below_threshold: stage === "sft" && belowThreshold(tests, settings),
      test_cut_off: testCutOff(stage, tests, settings),
      format_falling: testFormatFalling(stage, before, summary),
    };
    return Object.entries(messages).flatMap(([check, message]) =>
      message ? { check, stage, step: null, message } : [],
    );
  });
}

/** Whether SFT is worse than the base by more than noise, given their comparison. */
export function comparisonFindings(
  { verdict, metric, a, b }: Pick<Comparison, "verdict" | "metric" | "a" | "b">,
  source: SftSettings["source"],
): Finding[] {
  if (verdict !== "worse") return [];
  const first = source !== "data" ? "Lower sft.num_epochs or" : 'Set sft.source to "self", lower';
  const message =
    `SFT made the model worse: its test ${metric} fell from ${formatScore(metric, a)} to ${formatScore(metric, b)}, ` +
    `which is more than noise. ${first} sft.learning_rate, or leave sft out of ${option("stages")}.`;
  return [{ check: "worse_than_base", stage: "sft", step: null, message }];
}

/** Those of `found` whose check has no finding for that stage yet. */
export function newFindings(earlier: readonly Finding[], found: readonly Finding[]): Finding[] {
  return found.filter(({ check, stage }) => !earlier.some((each) => each.check === check && each.stage === stage));
}
