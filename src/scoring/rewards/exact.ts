import { z } from "zod";
import { builtIn, rewardCutOff, weight } from "../reward.js";

const settings = z.strictObject({
  type: z.literal("exact").describe("1 if the trimmed reply is the reference text, otherwise 0."),
  weight,
  case_sensitive: z.boolean().default(true).describe("Whether letter case counts, in evaluation too."),
  reward_cut_off: rewardCutOff,
});

export const exact = builtIn(settings, ({ grade }) => grade.metrics?.exact ?? 0);
