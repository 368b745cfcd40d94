import { z } from "zod";
import { builtIn, weight } from "../reward.js";

const settings = z.strictObject({
  type: z.literal("closeness").describe("1 minus the marked answer's relative error, and at least 0."),
  weight,
});

export const closeness = builtIn(settings, ({ grade }) => (grade.error ? Math.max(0, 1 - grade.error.relative) : 0));
