import { z } from "zod";
import { builtIn, rewardCutOff, weight } from "../../scoring/reward.js";
import { GAIA_SCORERS } from "./match.js";

const settings = z.strictObject({
  type: z.literal("gaia").describe("1 if the text after FINAL ANSWER: matches the reference as in GAIA, otherwise 0."),
  weight,
  scorer: z
    .enum(GAIA_SCORERS)
    .default("official")
    .describe("The leaderboard's rules, or the book's, which sort lists and drop articles. In evaluation too."),
  partial_credit: z.number().min(0).max(1).default(0).describe("What an answer earns that matches only in part."),
  reward_cut_off: rewardCutOff,
});

export const gaiaReward = builtIn(settings, ({ grade }, own) =>
  grade.correct ? 1 : own.partial_credit * (grade.metrics?.partial ?? 0),
);
