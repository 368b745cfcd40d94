import { z } from "zod";
import { type Attempt, weight } from "./built-in.js";

export const settings = z.strictObject({
  type: z.literal("closeness").describe("1 minus the marked answer's relative error, and at least 0."),
  weight,
});

export const impliesAccuracy = false;

export function term({ counts, grade }: Attempt): number {
  return counts && grade.error ? Math.max(0, 1 - grade.error.relative) : 0;
}
