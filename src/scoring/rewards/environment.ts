import { z } from "zod";
import { type Attempt, type RewardKind, weight } from "../reward.js";

const settings = z.strictObject({
  type: z.literal("environment").describe("The sum of the environment's step rewards, discounted by its gamma."),
  weight,
});

/** Where the others of a group have paid for their steps, one that was cut off pays no less than any of them. */
function returns(attempts: readonly Attempt[]): number[] {
  const returnOf = ({ transcript }: Attempt) => transcript?.return ?? 0;
  const lowest = Math.min(...attempts.filter(({ counts }) => counts).map(returnOf));
  return attempts.map((each) => (each.counts || lowest >= 0 ? returnOf(each) : Math.min(returnOf(each), lowest)));
}

export const environment: RewardKind<typeof settings> = {
  settings,
  needsNoAnswer: true,
  open: () => ({ score: returns }),
};
