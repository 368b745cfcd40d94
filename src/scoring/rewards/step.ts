import { z } from "zod";
import { type Attempt, weight } from "./built-in.js";

const MOST_STEPS = 5;

export const settings = z.strictObject({
  type: z.literal("step").describe("A bonus for each step of a right answer, up to five."),
  weight,
  step_bonus: z
    .number()
    .positive()
    .default(0.1)
    .describe("What each step earns. Blank and repeated steps earn nothing."),
});

export const impliesAccuracy = true;

export function term({ right, grade }: Attempt, own: z.output<typeof settings>): number {
  return right ? own.step_bonus * Math.min(grade.steps ?? 0, MOST_STEPS) : 0;
}
