/** What a GRPO step reports. Shares run from 0 to 1, and null marks what was not measured. */
import type { Group } from "../envs/group.js";
import type { Scores } from "../model/passes.js";
import { mean, meanOfKnown } from "../support/numbers.js";
import { type GrpoExample, grpoToken } from "./objectives.js";
import type { StepMetrics } from "./schedule.js";

export interface GrpoBatch {
  groups: Group[];
  /** For each group and episode. */
  advantages: number[][];
  /** The trained tokens of every episode that has a reward. */
  tokens: number;
  /** The episodes that add to the loss. */
  examples: (GrpoExample & { sampledLogProbs: readonly number[] })[];
}

export type GrpoMetrics = StepMetrics & ReturnType<typeof rolloutMetrics> & ReturnType<typeof tokenMetrics>;

export function rolloutMetrics({ groups, advantages }: GrpoBatch) {
  const episodes = groups.flatMap((group) => group.episodes);
  const termMean = (name: string) => [name, meanOfKnown(episodes.map(({ terms }) => terms[name]))] as const;
  return {
    reward: meanOfKnown(episodes.map(({ reward }) => reward)),
    reward_terms: Object.fromEntries(Object.keys(episodes[0]!.terms).map(termMean)),
    reward_failures: episodes.filter(({ reward }) => reward === null).length,
    accuracy: meanOfKnown(episodes.map(({ grade }) => grade.correct)),
    /** Completions that give an answer in a form that the task can read, right or wrong. */
    format_rate: mean(episodes.map(({ grade }) => Number(grade.answer !== null))),
    mean_length: meanOfKnown(episodes.map(({ reply }) => reply.tokenCount)),
    /** Groups whose rewards are all equal, which teach nothing. */
    tied_share: mean(advantages.map((group) => Number(group.every((advantage) => advantage === 0)))),
    cut_off_share: mean(episodes.map(({ reply }) => Number(reply.finishReason === "length"))),
  };
}

export function tokenMetrics(
  { examples }: GrpoBatch,
  scores: readonly Scores[],
  settings: { kl_coef: number; clip_range: number },
) {
  const tokens = examples.flatMap((example, e) =>
    Array.from(scores[e]!.logProbs, (logProb, i) => ({
      ...grpoToken(example, i, logProb, settings.clip_range),
      entropy: scores[e]!.entropies[i]!,
      gap: Math.abs(example.sampledLogProbs[i]! - (example.oldLogProbs?.[i] ?? logProb)),
    })),
  );
  return {
    kl: settings.kl_coef > 0 ? meanOfKnown(tokens.map(({ kl }) => kl)) : null,
    entropy: meanOfKnown(tokens.map(({ entropy }) => entropy)),
    clipped_share: meanOfKnown(tokens.map(({ isClipped }) => isClipped)),
    /** The mean distance between the sampler's and the trainer's log-probability of a token. */
    sampler_gap: meanOfKnown(tokens.map(({ gap }) => gap)),
  };
}

const TIED_STEPS = 5;
const TIED_LIMIT = 0.9;

/** What to change, if nearly every group of the last few steps was tied. */
export function tiedAdvice(
  history: readonly Pick<GrpoMetrics, "tied_share" | "accuracy" | "cut_off_share">[],
): string | undefined {
  const recent = history.slice(-TIED_STEPS);
  if (recent.length < TIED_STEPS || mean(recent.map((step) => step.tied_share)) < TIED_LIMIT) return undefined;
  const fact = `At least ${100 * TIED_LIMIT}% of the groups in ${TIED_STEPS} steps running had equal rewards, and teach nothing.`;
  if (mean(recent.map((step) => step.cut_off_share)) > 0.5)
    return `${fact} Most completions are cut off: raise grpo.max_new_tokens.`;
  if ((meanOfKnown(recent.map((step) => step.accuracy)) ?? 0) > 0.5) {
    return `${fact} The model solves these problems already: use harder ones, or raise grpo.temperature.`;
  }
  return `${fact} Raise grpo.num_generations, set grpo.prompt_choice to "adaptive", run SFT first, use easier problems, or add a graded reward such as closeness.`;
}
