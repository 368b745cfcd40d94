import { z } from "zod";
import { columnSettings } from "../../data/settings.js";

export const reviewSettings = z.strictObject({ columns: columnSettings });
export type ReviewSettings = z.input<typeof reviewSettings>;

export const pageSettings = reviewSettings.extend({
  port: z
    .int()
    .min(0)
    .max(65_535)
    .optional()
    .describe("The page's port. By default a file gets the same one each time. 0 takes any free one."),
});
