import { z } from "zod";
import { GAIA_SCORERS } from "./match.js";

export const GAIA_ON_HUB = "gaia-benchmark/GAIA";
export const GAIA_SPLITS = ["validation", "test"] as const;
export type GaiaSplit = (typeof GAIA_SPLITS)[number];

export const SUBMISSION = "submission.jsonl";

export const gaiaChoice = z.strictObject({
  data: z
    .string()
    .min(1)
    .default(GAIA_ON_HUB)
    .describe("GAIA's folder, a split's folder, a file of questions, or a name on the hub."),
  split: z.enum(GAIA_SPLITS).optional().describe("The split (default: validation, or the only one)."),
  levels: z.array(z.int().min(1).max(3)).min(1).readonly().optional().describe("Only these of the levels 1, 2 and 3."),
  scorer: z
    .enum(GAIA_SCORERS)
    .optional()
    .describe("How answers are matched (default: as the gaia reward says, or official)."),
  attachments: z.string().min(1).optional().describe("Where attachments are copied for tools."),
  episodesAtOnce: z.int().positive().optional().describe("The most questions that use the tools at once."),
});

export type GaiaChoice = z.input<typeof gaiaChoice>;
