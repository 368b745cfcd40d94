import { z } from "zod";

/**
 * The prompt that a model was trained with, as its folder holds it. A null `system` says that the run sent none. An
 * absent one leaves it to whoever asks.
 */
export const trainedPromptSchema = z.object({
  system: z.string().nullable().optional(),
  template: z.string().optional(),
  thinking: z.boolean().optional(),
  /** True if a user's agent played its episodes, in which each request went on from the ids that were sampled before. */
  continues: z.boolean().optional(),
});
export type TrainedPrompt = z.output<typeof trainedPromptSchema>;
