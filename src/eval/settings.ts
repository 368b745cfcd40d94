import { z } from "zod";

export const evalSettings = z
  .strictObject({
    max_samples: z
      .int()
      .positive()
      .nullable()
      .default(200)
      .describe("Evaluates a fixed random sample of this many problems. null is all."),
    max_new_tokens: z.int().positive().default(512).describe("The token limit of each reply."),
    metric: z
      .enum(["accuracy", "exact", "f1", "json", "reward"])
      .nullable()
      .default(null)
      .describe(
        "The score that models are compared by. null is accuracy, or reward if no reward checks the answer, or f1 for free replies.",
      ),
    k: z
      .int()
      .min(1)
      .max(1024)
      .default(1)
      .describe("Tries per problem for accuracy@k: the greedy one, and k - 1 sampled."),
    temperature: z.number().positive().default(0.8).describe("The temperature of the sampled tries."),
    columns: z
      .array(z.string().min(1))
      .readonly()
      .nullable()
      .default(null)
      .describe("The data columns that are saved with each sample, to group by. null is all the short columns."),
    sft_accuracy_threshold: z.number().default(0.4).describe("The run warns if the SFT model scores below this."),
  })
  .prefault({})
  .describe("How models are evaluated.");

export type EvalSettings = z.output<typeof evalSettings>;
