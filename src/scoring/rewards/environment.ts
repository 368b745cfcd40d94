import { z } from "zod";
import { type RewardKind, weight } from "../reward.js";

const settings = z.strictObject({
  type: z.literal("environment").describe("The sum of the environment's step rewards, discounted by its gamma."),
  weight,
});

export const environment: RewardKind<typeof settings> = {
  settings,
  needsNoAnswer: true,
  open: () => ({ score: (attempts) => attempts.map(({ transcript }) => transcript?.return ?? 0) }),
};
