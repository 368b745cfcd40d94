import { z } from "zod";
import { type Attempt, rewardCutOff, weight } from "./built-in.js";

export const settings = z.strictObject({
  type: z.literal("bfcl").describe("1 if BFCL's checker passes the reply's function calls, otherwise 0."),
  weight,
  reward_cut_off: rewardCutOff,
});

export const impliesAccuracy = false;

export function term({ counts, grade }: Attempt, own: z.output<typeof settings>): number {
  return (counts || own.reward_cut_off) && grade.correct ? 1 : 0;
}
