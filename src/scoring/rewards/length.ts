import { z } from "zod";
import { isRange, lengthScore, lengthShape, NO_RANGE } from "../metrics/length.js";
import { type Attempt, rewardCutOff, weight } from "./built-in.js";

export const settings = z
  .strictObject({
    type: z.literal("length").describe("1 for a reply whose length is within the limits, and less the further it is."),
    weight,
    ...lengthShape,
    reward_cut_off: rewardCutOff,
  })
  .refine(isRange, NO_RANGE);

export const impliesAccuracy = false;

/** An empty reply earns nothing. Under a `max` alone it would be the surest way to the whole reward. */
export function term({ counts, grade, tokenCount }: Attempt, own: z.output<typeof settings>): number | null {
  if (own.unit === "tokens" && tokenCount === null) return null;
  if (!grade.said || !(counts || own.reward_cut_off)) return 0;
  return lengthScore(grade.said, { min: own.min, max: own.max, unit: own.unit, tokenCount }).score;
}
