/** What a user's `grpo.advantage` and `grpo.loss` are given, and what they return. */

import type { Reply } from "../chat/chat-model.js";
import type { Row } from "../data/problem.js";
import type { LossContext } from "./objectives.js";

type Options = Record<string, unknown>;

/** One group. Its completions with no reward are left out, and at least two remain. */
export interface AdvantageInput<O = Options, R = Row> {
  rewards: number[];
  /** In the order of `rewards`. `terms` has each reward's value before its weight. */
  completions: (Pick<Reply, "tokenCount" | "finishReason"> & {
    correct: boolean | null;
    terms: Record<string, number>;
  })[];
  /** The rewards of every group of the batch, this one included. */
  batchRewards: number[][];
  row: R;
  options: O;
}

/** Returns an advantage for each reward. */
export type AdvantageFunction<O = Options, R = Row> = (
  input: AdvantageInput<O, R>,
) => ArrayLike<number> | Promise<ArrayLike<number>>;

/** One completion. Each list has a value for every trained token, and is never empty. */
export interface LossInput<O = Options> extends LossContext {
  /** Under the policy. The gradient is the derivative by these. */
  logProbs: number[];
  /** The same values, as constants: use these where PyTorch would have `detach()`. */
  detachedLogProbs: number[];
  /** Under the policy before this batch's first update. */
  oldLogProbs: number[];
  /** As the sampler gave them. On a GPU they differ from `oldLogProbs` by rounding. */
  sampledLogProbs: number[];
  /** Under the reference policy. Null when `klCoef` is 0. */
  referenceLogProbs: number[] | null;
  advantage: number;
  options: O;
}

export interface LossOutput {
  /** This completion's part of the step's loss, which is the plain sum of the parts. */
  loss: number;
  /** The derivative of `loss` by each of `logProbs`. */
  gradient: ArrayLike<number>;
  /** How many of the tokens were clipped, for the `clipped_share` metric. */
  clipped?: number;
}

export type LossFunction<O = Options> = (input: LossInput<O>) => LossOutput | Promise<LossOutput>;
