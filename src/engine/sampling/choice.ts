/** What a request may ask of the choice of each token, beside its temperature. */

/**
 * They apply in the order of `transformers`: the bias, the penalties, the temperature, `topK`, `topP` and `minP`.
 * None of them changes a reported log-probability, which is always the model's own at the temperature.
 */
export interface ChoiceOptions {
  /** By token id, what is added to its logit. */
  logitBias?: ReadonlyMap<number, number>;
  /** Above 0. Divides the positive logits of the prompt's and the reply's tokens, and multiplies the negative ones. */
  repetitionPenalty?: number;
  /** Is taken from a token's logit for each time that the reply has it. */
  frequencyPenalty?: number;
  /** Is taken from a token's logit once, if the reply has it. */
  presencePenalty?: number;
  /** Keeps this many of the likeliest tokens, and any that tie with the last. 0 keeps all. */
  topK?: number;
  /** From 0 to 1. Keeps the fewest likeliest tokens that have this much probability together. */
  topP?: number;
  /** From 0 to 1. Keeps the tokens that are at least this likely, relative to the likeliest. */
  minP?: number;
  /** How many of the likeliest tokens to report at each position, up to `MOST_TOP_LOG_PROBS`. */
  topLogProbs?: number;
}

export const MOST_TOP_LOG_PROBS = 20;

/** The likeliest tokens at one position, likeliest first. */
export type TopLogProbs = { token: number; logProb: number }[];
