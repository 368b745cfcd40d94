import { z } from "zod";
import { isRange, lengthScore, lengthShape, NO_RANGE } from "../metrics/length.js";
import { builtIn, rewardCutOff, UNKNOWN_TOKENS, weight } from "../reward.js";

const settings = z
  .strictObject({
    type: z.literal("length").describe("1 for a reply whose length is within the limits, and less the further it is."),
    weight,
    ...lengthShape,
    reward_cut_off: rewardCutOff,
  })
  .refine(isRange, NO_RANGE);

/** An empty reply earns nothing. Under a `max` alone it would be the surest way to the whole reward. */
export const length = builtIn(
  settings,
  ({ said, tokenCount }, { min, max, unit }) => {
    if (unit === "tokens" && tokenCount === null) return UNKNOWN_TOKENS;
    return said ? lengthScore(said, { min, max, unit, tokenCount }).score : 0;
  },
  { needsNoAnswer: true },
);
