import { z } from "zod";
import { builtIn, rewardCutOff, weight } from "../reward.js";

const settings = z.strictObject({
  type: z.literal("accuracy").describe("1 for a right answer, otherwise 0."),
  weight,
  reward_cut_off: rewardCutOff,
});

export const accuracy = builtIn(settings, ({ right }) => Number(right));
