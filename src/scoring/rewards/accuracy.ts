import { z } from "zod";
import { type Attempt, rewardCutOff, weight } from "./built-in.js";

export const settings = z.strictObject({
  type: z.literal("accuracy").describe("1 for a right answer, otherwise 0."),
  weight,
  reward_cut_off: rewardCutOff,
});

export const impliesAccuracy = false;

export function term({ right }: Attempt): number {
  return right ? 1 : 0;
}
