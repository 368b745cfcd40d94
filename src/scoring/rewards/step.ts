import { z } from "zod";
import { builtIn, weight } from "../reward.js";

const MOST_STEPS = 5;

const settings = z.strictObject({
  type: z.literal("step").describe("A bonus for each step of a right answer, up to five."),
  weight,
  step_bonus: z
    .number()
    .positive()
    .default(0.1)
    .describe("What each step earns. It must come before the answer, say something, and be no repeat."),
});

export const step = builtIn(
  settings,
  ({ right, grade }, own) => (right ? own.step_bonus * Math.min(grade.steps ?? 0, MOST_STEPS) : 0),
  { impliesAccuracy: true },
);
