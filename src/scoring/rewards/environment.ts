import { z } from "zod";
import { type Attempt, weight } from "./built-in.js";

export const settings = z.strictObject({
  type: z.literal("environment").describe("The sum of the environment's step rewards, discounted by its gamma."),
  weight,
});

export const impliesAccuracy = false;

export function term({ transcript }: Attempt): number {
  return transcript?.return ?? 0;
}
