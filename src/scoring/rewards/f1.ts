import { z } from "zod";
import { builtIn, rewardCutOff, weight } from "../reward.js";

const settings = z.strictObject({
  type: z.literal("f1").describe("The token F1 of the reply against the reference text."),
  weight,
  reward_cut_off: rewardCutOff,
});

export const f1 = builtIn(settings, ({ grade }) => grade.metrics?.f1 ?? 0);
