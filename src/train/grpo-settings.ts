/** The config's `grpo` section. */
import { z } from "zod";
import { objectiveKeys, withLossDefaults } from "./objective-settings.js";
import { loopSettings } from "./schedule.js";

export const grpoSettings = z
  .strictObject({
    ...loopSettings(
      {
        batch_size: 4,
        learning_rate: 1e-5,
        lr_schedule: "constant",
        warmup_ratio: 0,
        weight_decay: 0,
        logging_steps: 1,
        eval_steps: 50,
        save_steps: 50,
      },
      "prompts",
    ),
    num_generations: z.int().min(2).max(1024).default(8).describe("Completions sampled for each prompt."),
    max_new_tokens: z.int().positive().default(512).describe("The token limit of each completion."),
    temperature: z
      .number()
      .min(0.01)
      .max(100)
      .default(0.8)
      .describe("The sampling temperature, which the loss uses too."),
    ...objectiveKeys,
    distill_coef: z
      .number()
      .min(0)
      .default(0)
      .describe("The weight of distillation, which pulls each token towards a local teacher."),
    prompt_choice: z
      .enum(["shuffled", "adaptive"])
      .default("shuffled")
      .describe("`adaptive` prefers the problems that the model sometimes solves, so that fewer groups are tied."),
    exploration: z
      .number()
      .min(0)
      .max(1)
      .default(0.1)
      .describe("With adaptive prompts, the share that is drawn at random."),
    keep_activations: z
      .boolean()
      .nullable()
      .default(null)
      .describe(
        "Reuses sampling's work in training, which is faster and takes more memory. null is on for a CPU only.",
      ),
  })
  .transform((written, context) => {
    const settings = withLossDefaults(written, context);
    const { max_steps, updates_per_batch } = settings;
    const message = `must be a multiple of updates_per_batch, which is ${updates_per_batch}`;
    if ((max_steps ?? 0) % updates_per_batch !== 0) context.addIssue({ code: "custom", path: ["max_steps"], message });
    return settings;
  })
  .prefault({})
  .describe("Reinforcement learning on the rewards.");
export type GrpoSettings = z.output<typeof grpoSettings>;
