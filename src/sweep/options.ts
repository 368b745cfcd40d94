import { z } from "zod";

/** Which of a sweep's trials one call runs. */
export const sweepOptions = z.object({
  trial: z
    .int()
    .positive()
    .optional()
    .describe("Runs or resumes only this trial, counted from 1, as a job array does."),
  resume: z
    .boolean()
    .optional()
    .describe(
      "Goes on with the trials that are left, beside any other process that does. With none begun, starts afresh.",
    ),
  retry: z.boolean().optional().describe("Resumes, and runs failed trials again."),
});
