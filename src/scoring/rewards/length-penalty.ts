import { z } from "zod";
import { builtIn, UNKNOWN_TOKENS, weight } from "../reward.js";

const settings = z.strictObject({
  type: z.literal("length_penalty").describe("Takes a little off a right answer for each token past a target."),
  weight,
  target_length: z.int().nonnegative().default(200).describe("The tokens that a completion may have at no cost."),
  token_penalty: z.number().positive().default(0.001).describe("The cost of each further token."),
});

/** The weighted penalty stops at half of accuracy's weight, so a right answer always outranks a wrong one. */
export const lengthPenalty = builtIn(
  settings,
  ({ right, tokenCount }, own, { accuracyWeight }) => {
    if (tokenCount === null) return UNKNOWN_TOKENS;
    if (!right) return 0;
    const penalty = own.token_penalty * Math.max(0, tokenCount - own.target_length);
    const most = own.weight === 0 ? penalty : accuracyWeight / 2 / own.weight;
    return 0 - Math.min(penalty, most);
  },
  { impliesAccuracy: true },
);
