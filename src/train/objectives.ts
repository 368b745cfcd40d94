/** Losses, as plain functions of log-probabilities. The trainer divides by the step's trained tokens. */
import type { Example } from "../model/micro-batches.js";
import { sum } from "../support/numbers.js";

/** An example's loss, summed over its trained tokens, and that sum's derivative by each of their log-probabilities. */
export type Objective<E extends Example> = (
  example: E,
  logProbs: Float32Array,
) => { loss: number; weights: Float32Array };

export const sftObjective: Objective<Example> = (_, logProbs) => ({
  loss: -sum(logProbs),
  weights: logProbs.map(() => -1),
});

export interface GrpoExample extends Example {
  advantage: number;
  /** Under the reference policy. Not needed when the KL coefficient is 0. */
  referenceLogProbs?: ArrayLike<number>;
  /** Under the policy before this batch's first update. If absent, that is the present policy, and the ratio is 1. */
  oldLogProbs?: ArrayLike<number>;
}

/** A difference of log-probabilities is held within ±20 before `exp`, so neither the ratio nor the KL can overflow. */
const MAX_LOG_RATIO = 20;

function logRatio(numerator: number, denominator: number): number {
  return Math.min(Math.max(numerator - denominator, -MAX_LOG_RATIO), MAX_LOG_RATIO);
}

/** One token's terms, and their derivatives by its log-probability. */
export function grpoToken(
  { advantage, referenceLogProbs, oldLogProbs }: GrpoExample,
  i: number,
  logProb: number,
  clipRange: number,
) {
  const ratio = Math.exp(logRatio(logProb, oldLogProbs?.[i] ?? logProb));
  const clippedRatio = Math.min(Math.max(ratio, 1 - clipRange), 1 + clipRange);
  const isClipped = clippedRatio * advantage < ratio * advantage;
  const d = logRatio(referenceLogProbs?.[i] ?? logProb, logProb);
  return {
    isClipped,
    gain: (isClipped ? clippedRatio : ratio) * advantage,
    gainSlope: isClipped ? 0 : ratio * advantage,
    kl: Math.expm1(d) - d,
    klSlope: -Math.expm1(d),
  };
}

/** Per token: `−min(ρA, clip(ρ, 1−ε, 1+ε)·A) + β·(exp(d) − d − 1)`, with `d = log π_ref − log π`. */
export function grpoObjective({ klCoef, clipRange }: { klCoef: number; clipRange: number }): Objective<GrpoExample> {
  return (example, logProbs) => {
    let loss = 0;
    const weights = logProbs.map((logProb, i) => {
      const { gain, gainSlope, kl, klSlope } = grpoToken(example, i, logProb, clipRange);
      loss += klCoef * kl - gain;
      return klCoef * klSlope - gainSlope;
    });
    return { loss, weights };
  };
}
