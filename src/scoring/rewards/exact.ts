import { z } from "zod";
import { type Attempt, rewardCutOff, weight } from "./built-in.js";

export const settings = z.strictObject({
  type: z.literal("exact").describe("1 if the trimmed reply is the reference text, otherwise 0."),
  weight,
  case_sensitive: z.boolean().default(true).describe("Whether letter case counts, in evaluation too."),
  reward_cut_off: rewardCutOff,
});

export const impliesAccuracy = false;

export function term({ counts, grade }: Attempt, own: z.output<typeof settings>): number {
  return counts || own.reward_cut_off ? (grade.metrics?.exact ?? 0) : 0;
}
