import { z } from "zod";
import { builtIn, rewardCutOff, weight } from "../../scoring/reward.js";

const settings = z.strictObject({
  type: z.literal("bfcl").describe("1 if BFCL's checker passes the reply's function calls, otherwise 0."),
  weight,
  reward_cut_off: rewardCutOff,
});

export const bfclReward = builtIn(settings, ({ grade }) => (grade.correct ? 1 : 0));
