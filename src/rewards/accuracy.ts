import { z } from "zod";
import { type Attempt, weight } from "./built-in.js";

export const settings = z.strictObject({
  type: z.literal("accuracy").describe("1 for a right marked answer, otherwise 0."),
  weight,
  reward_cut_off: z
    .boolean()
    .default(false)
    .describe("Lets a completion that hit the token limit count as right in training. The model may forget to stop."),
});

export const impliesAccuracy = false;

export function term({ right }: Attempt): number {
  return right ? 1 : 0;
}
