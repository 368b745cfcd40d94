import { z } from "zod";
import { type Attempt, rewardCutOff, weight } from "./built-in.js";

export const settings = z.strictObject({
  type: z.literal("f1").describe("The token F1 of the reply against the reference text."),
  weight,
  reward_cut_off: rewardCutOff,
});

export const impliesAccuracy = false;

export function term({ counts, grade }: Attempt, own: z.output<typeof settings>): number {
  return counts || own.reward_cut_off ? (grade.metrics?.f1 ?? 0) : 0;
}
