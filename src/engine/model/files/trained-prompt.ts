import { z } from "zod";

/**
 * The prompt that a model was trained with, as its folder holds it. A null `system` says that the run sent none. An
 * absent one leaves it to whoever asks.
 */
export const trainedPromptSchema = z.object({
  system: z.string().nullable().optional(),
  template: z.string().optional(),
  thinking: z.boolean().optional(),
});
export type TrainedPrompt = z.output<typeof trainedPromptSchema>;
