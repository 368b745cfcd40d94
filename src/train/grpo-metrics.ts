/** What a GRPO step reports. Shares run from 0 to 1, and null marks what was not measured. */

import { episodeStats } from "../chat/transcript.js";
import { mean, meanOfKnown, sum } from "../support/numbers.js";
import { option, resumeOption } from "../support/wording.js";
import type { SampledExample } from "./examples.js";
import type { GrpoSettings } from "./grpo-settings.js";
import { type GrpoExample, klSum } from "./objectives.js";
import { isCutOff, type Rollouts } from "./rollouts.js";
import type { StepMetrics } from "./schedule.js";
import type { Gradient } from "./trainer.js";

export interface GrpoBatch extends Rollouts {
  /** For each of `groups`, and each episode. */
  advantages: number[][];
  /** The trained tokens of its episodes, and how many episodes have a reward. */
  tokens: number;
  completions: number;
  /** The episodes that add to the loss. */
  examples: (GrpoExample & SampledExample)[];
}

export type GrpoMetrics = StepMetrics & ReturnType<typeof rolloutMetrics> & ReturnType<typeof tokenMetrics>;

/** The means are over all that was sampled, as the groups that resampling keeps are no fair sample of the policy. An episode with a fault is only counted. */
export function rolloutMetrics({ groups, sampled, advantages }: GrpoBatch, settings: { max_resamples: number }) {
  const all = sampled.flatMap((group) => group.episodes);
  const episodes = all.filter(({ reply }) => reply.transcript?.ending !== "fault");
  const termMean = (name: string) => [name, meanOfKnown(episodes.map(({ terms }) => terms[name]))] as const;
  return {
    reward: meanOfKnown(episodes.map(({ reward }) => reward)),
    reward_terms: Object.fromEntries(Object.keys(all[0]!.terms).map(termMean)),
    reward_failures: episodes.filter(({ reward }) => reward === null).length,
    accuracy: meanOfKnown(episodes.map(({ grade }) => grade.correct)),
    /** Completions that give an answer in a form that the task can read, right or wrong. */
    format_rate: meanOfKnown(episodes.map(({ grade }) => grade.answer !== null)),
    mean_length: meanOfKnown(episodes.map(({ reply }) => reply.tokenCount)),
    /** Of the groups that are trained on, those with no advantage, which teach nothing without a teacher. */
    tied_share: mean(advantages.map((group) => Number(group.every((advantage) => advantage === 0)))),
    cut_off_share: mean(episodes.map((episode) => Number(isCutOff(episode)))),
    ...episodeStats(all.map(({ reply }) => reply.transcript)),
    ...(settings.max_resamples > 0 && { resampled_groups: sampled.length - groups.length }),
  };
}

/** The tokens on which the trainer and the sampler can be compared. */
function checkedTokens(scores: Gradient["scores"]): number {
  return sum(scores.map(({ logProbs, isUnchecked }) => (isUnchecked ? 0 : logProbs.length)));
}

/** Means over the tokens that went through the model. */
function tokenMetrics({ examples }: GrpoBatch, { scores, tokens, clipped }: Gradient) {
  let kl: number | null = null;
  let teacherKl: number | undefined;
  let entropy = 0;
  let gap = 0;
  for (const [e, { logProbs, entropies, isUnchecked }] of scores.entries()) {
    const { referenceLogProbs, teacherLogProbs, sampledLogProbs, oldLogProbs = logProbs } = examples[e]!;
    if (referenceLogProbs) kl = (kl ?? 0) + klSum(referenceLogProbs, logProbs);
    if (teacherLogProbs) teacherKl = (teacherKl ?? 0) + sum(logProbs) - sum(teacherLogProbs);
    for (let i = 0; i < logProbs.length; i++) entropy += entropies[i]!;
    if (isUnchecked) continue;
    for (let i = 0; i < sampledLogProbs.length; i++) gap += Math.abs(sampledLogProbs[i]! - oldLogProbs[i]!);
  }
  const perToken = (total: number | null, count = tokens) => (total === null || count === 0 ? null : total / count);
  return {
    kl: perToken(kl),
    /** The mean of `log π − log π_teacher`, which estimates KL(π ‖ π_teacher). */
    ...(teacherKl !== undefined && { teacher_kl: perToken(teacherKl) }),
    entropy: perToken(entropy),
    clipped_share: perToken(clipped),
    /** The mean distance between the sampler's and the trainer's log-probability of a token. */
    sampler_gap: perToken(gap, checkedTokens(scores)),
  };
}

/**
 * The most `sampler_gap` that rounding explains. Both sides have the same weights, quantised or not, and the gap is
 * taken before a batch's first update, so a healthy run's is that of bf16 sums in another order. With real weights that
 * is of the order of 0.01 (docs/cuda.md has the figures), and the bound is an order above. A mean of few tokens gets more
 * room, as one rounded logit can be off by 0.25, and a temperature below 1 magnifies every error.
 */
function gapBound(tokens: number, temperature: number): number {
  return (0.1 + 1 / Math.sqrt(tokens)) / Math.min(1, temperature);
}

/** What a step measured. It throws if the trainer does not compute the model that the sampler drew from. */
export function checkedMetrics(batch: GrpoBatch, gradient: Gradient, settings: GrpoSettings) {
  const metrics = { ...rolloutMetrics(batch, settings), ...tokenMetrics(batch, gradient) };
  const [gap, bound] = [metrics.sampler_gap ?? 0, gapBound(checkedTokens(gradient.scores), settings.temperature)];
  // NaN from the sampler fails too. A loss that is not finite is the update's to refuse.
  if (gap > bound || (Number.isNaN(gap) && Number.isFinite(gradient.loss))) {
    throw new Error(
      `The sampler and the trainer disagree: sampler_gap is ${gap.toFixed(3)}, and rounding explains at most ` +
        `${bound.toFixed(3)}. This step's update was not applied. Run rl-train doctor to test the kernels, and go on ` +
        `with ${resumeOption()} on another card or with ${option("device", "cpu")}.`,
    );
  }
  return metrics;
}

const TIED_STEPS = 5;
const TIED_LIMIT = 0.9;

/** What to change, if nearly every group of the last few steps was tied. */
export function tiedAdvice(
  history: readonly Pick<GrpoMetrics, "tied_share" | "accuracy" | "cut_off_share" | "turn_limit_share">[],
): string | undefined {
  const recent = history.slice(-TIED_STEPS);
  if (recent.length < TIED_STEPS || mean(recent.map((step) => step.tied_share)) < TIED_LIMIT) return undefined;
  const fact = `At least ${100 * TIED_LIMIT}% of the groups in ${TIED_STEPS} steps running had equal rewards, and teach nothing.`;
  if (mean(recent.map((step) => step.cut_off_share)) > 0.5) {
    const isTurns = mean(recent.map((step) => step.turn_limit_share ?? 0)) > 0.25;
    return `${fact} Most completions are cut off: raise ${isTurns ? "episode.max_turns" : "grpo.max_new_tokens"}.`;
  }
  if ((meanOfKnown(recent.map((step) => step.accuracy)) ?? 0) > 0.5) {
    return `${fact} The model solves these problems already: use harder ones, or raise grpo.temperature.`;
  }
  return `${fact} Raise grpo.num_generations or grpo.max_resamples, set grpo.prompt_choice to "adaptive", run SFT first, use easier problems, or add a graded reward such as closeness.`;
}
