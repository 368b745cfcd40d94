import { z } from "zod";
import { GAIA_SCORERS } from "../../tasks/gaia/match.js";
import { type Attempt, rewardCutOff, weight } from "./built-in.js";

export const settings = z.strictObject({
  type: z.literal("gaia").describe("1 if the text after FINAL ANSWER: matches the reference as in GAIA, otherwise 0."),
  weight,
  scorer: z
    .enum(GAIA_SCORERS)
    .default("official")
    .describe("The leaderboard's rules, or the book's, which sort lists and drop articles. In evaluation too."),
  partial_credit: z.number().min(0).max(1).default(0).describe("What an answer earns that matches only in part."),
  reward_cut_off: rewardCutOff,
});

export const impliesAccuracy = false;

export function term({ counts, grade }: Attempt, own: z.output<typeof settings>): number {
  if (!counts && !own.reward_cut_off) return 0;
  return grade.correct ? 1 : own.partial_credit * (grade.metrics?.partial ?? 0);
}
