import { z } from "zod";
import { builtIn, rewardCutOff, weight } from "../reward.js";

const settings = z.strictObject({
  type: z.literal("json").describe("0.1 for valid JSON, 0.1 for fitting the schema, and 0.8 for the right fields."),
  weight,
  schema: z
    .record(z.string(), z.unknown())
    .nullable()
    .default(null)
    .describe("A JSON Schema for replies, in evaluation too. Null asks for the reference's type and keys."),
  reward_cut_off: rewardCutOff,
});

export const json = builtIn(settings, ({ grade }) => grade.metrics?.json ?? 0);
