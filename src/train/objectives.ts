/** Losses, as plain functions of log-probabilities. They run between the forward and the backward pass. */
import type { Example } from "../engine/model/micro-batches.js";
import { sum } from "../support/numbers.js";
import type { WholeExample } from "./examples.js";

/** An example's part of a loss. */
export interface Term {
  loss: number;
  /** The derivative of `loss` by each trained token's log-probability. */
  weights: ArrayLike<number>;
  /** How many tokens a clip took the gradient of. */
  clipped?: number;
}

/** The trainer sums the examples' terms, and divides by one number for the whole step. */
export interface Objective<E extends Example> {
  (example: E, logProbs: Float32Array): Term | Promise<Term>;
  /** In GRPO and DPO, what it was made from, so that another rank can make the same. */
  context?: LossContext | { beta: number };
  /** Says that a token's weight depends on no other token's log-probability. */
  isTokenwise?: boolean;
}

export function sftObjective(_: Example, logProbs: Float32Array): Term {
  return { loss: -sum(logProbs), weights: new Float32Array(logProbs.length).fill(-1) };
}
sftObjective.isTokenwise = true;

export interface GrpoExample extends WholeExample {
  advantage: number;
  /** Under the reference policy. Not needed when the KL coefficient is 0. */
  referenceLogProbs?: Float32Array;
  /** Under the teacher, in distillation. */
  teacherLogProbs?: Float32Array;
  /** Under the policy before this batch's first update. If absent, that is the present policy, and the ratio is 1. */
  oldLogProbs?: Float32Array;
}

export interface Coefficients {
  klCoef: number;
  /** The ratio is clipped to between `1 − clipRange` and `1 + clipRangeHigh`. */
  clipRange: number;
  clipRangeHigh?: number;
}

/** A difference of log-probabilities is held within ±20 before `exp`, so neither the ratio nor the KL can overflow. */
const MAX_LOG_RATIO = 20;

function bounded(logRatio: number): number {
  return Math.min(Math.max(logRatio, -MAX_LOG_RATIO), MAX_LOG_RATIO);
}

/** The ρ that stands in `min(ρ·A, clip(ρ)·A)`. A clip acts only on the side that the advantage pushes towards. */
function clip(ratio: number, advantage: number, { clipRange, clipRangeHigh = clipRange }: Coefficients): number {
  if (advantage === 0) return ratio;
  return advantage > 0 ? Math.min(ratio, 1 + clipRangeHigh) : Math.max(ratio, 1 - clipRange);
}

/** `Σ exp(d) − d − 1` with `d = log π_ref − log π`. Its derivatives, times `coef`, are added to any `weights`. */
export function klSum(reference: Float32Array, logProbs: Float32Array, coef = 0, weights?: Float64Array): number {
  let total = 0;
  for (let i = 0; i < logProbs.length; i++) {
    const d = bounded(reference[i]! - logProbs[i]!);
    const excess = Math.expm1(d);
    total += excess - d;
    if (weights) weights[i]! -= coef * excess;
  }
  return total;
}

function penalty({ referenceLogProbs }: GrpoExample, logProbs: Float32Array, coef: number, weights: Float64Array) {
  return referenceLogProbs ? coef * klSum(referenceLogProbs, logProbs, coef, weights) : 0;
}

type BuiltInObjective = (example: GrpoExample, logProbs: Float32Array) => Term & { weights: Float64Array };

/** `Σ −min(ρ·A, clip(ρ)·A) + β·KL` over the tokens, each with a ratio of its own. */
export function grpoObjective(coefficients: Coefficients): BuiltInObjective {
  return (example, logProbs) => {
    const { advantage, oldLogProbs } = example;
    const weights = new Float64Array(logProbs.length);
    let loss = 0;
    let clipped = 0;
    for (let i = 0; i < logProbs.length; i++) {
      const ratio = oldLogProbs ? Math.exp(bounded(logProbs[i]! - oldLogProbs[i]!)) : 1;
      const used = clip(ratio, advantage, coefficients);
      loss -= used * advantage;
      if (used === ratio) weights[i] = -ratio * advantage;
      else clipped++;
    }
    return { loss: loss + penalty(example, logProbs, coefficients.klCoef, weights), weights, clipped };
  };
}

/** The same with one ratio for all of a completion's tokens: the geometric mean of their own. */
export function gspoObjective(coefficients: Coefficients): BuiltInObjective {
  return (example, logProbs) => {
    const { advantage, oldLogProbs = logProbs } = example;
    const count = logProbs.length;
    let logRatio = 0;
    for (let i = 0; i < count; i++) logRatio += (logProbs[i]! - oldLogProbs[i]!) / count;
    const ratio = Math.exp(bounded(logRatio));
    const used = clip(ratio, advantage, coefficients);
    const weights = new Float64Array(count).fill(used === ratio ? -ratio * advantage : 0);
    const loss = -count * used * advantage + penalty(example, logProbs, coefficients.klCoef, weights);
    return { loss, weights, clipped: used === ratio ? 0 : count };
  };
}

/** The mean over a completion's tokens in place of their sum, so that a long one weighs as much as a short one. */
function perCompletion(objective: BuiltInObjective): BuiltInObjective {
  return (example, logProbs) => {
    const { loss, weights, clipped } = objective(example, logProbs);
    const count = Math.max(1, weights.length);
    for (let i = 0; i < weights.length; i++) weights[i]! /= count;
    return { loss: loss / count, weights, clipped };
  };
}

/**
 * `objective` plus `coef · Σ g²/2`, with `g = log π − log π_teacher`. A token's weight is then `coef · g`, whose mean
 * over the policy's own samples gives the gradient of KL(π ‖ π_teacher) at that position.
 */
export function withDistillation(objective: Objective<GrpoExample>, coef: number): Objective<GrpoExample> {
  const pulled = async (example: GrpoExample, logProbs: Float32Array): Promise<Term> => {
    const term = await objective(example, logProbs);
    const weights = Float64Array.from(term.weights);
    let { loss } = term;
    for (let i = 0; i < logProbs.length; i++) {
      const gap = bounded(logProbs[i]! - example.teacherLogProbs![i]!);
      loss += (coef * gap * gap) / 2;
      weights[i]! += coef * gap;
    }
    return { ...term, loss, weights };
  };
  return Object.assign(pulled, { isTokenwise: objective.isTokenwise });
}

/** What a step's loss may depend on besides its examples. The counts are of the whole step, however it is split. */
export interface LossContext extends Required<Coefficients> {
  /** The optimiser step, from 1. */
  step: number;
  /** The trained tokens of all completions. */
  totalTokens: number;
  /** The completions that have a reward. One that `mask_cut_off` masks still counts. */
  totalCompletions: number;
  maxNewTokens: number;
}

export type StepLoss = (context: LossContext) => { objective: Objective<GrpoExample>; divisor: number };

const tokenwise = (objective: BuiltInObjective) => Object.assign(objective, { isTokenwise: true });

const perToken: StepLoss = (context) => ({
  objective: tokenwise(grpoObjective(context)),
  divisor: context.totalTokens,
});

/** `objective-settings.ts` has the defaults that go with each. They are all that sets DAPO apart. */
export const LOSSES = {
  grpo: perToken,
  grpo_paper: (context) => ({
    objective: tokenwise(perCompletion(grpoObjective(context))),
    divisor: context.totalCompletions,
  }),
  dapo: perToken,
  dr_grpo: (context) => ({
    objective: tokenwise(grpoObjective(context)),
    divisor: context.totalCompletions * context.maxNewTokens,
  }),
  gspo: (context) => ({ objective: perCompletion(gspoObjective(context)), divisor: context.totalCompletions }),
} satisfies Record<string, StepLoss>;
