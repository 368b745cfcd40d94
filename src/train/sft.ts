/** Supervised fine-tuning: the mean negative log-probability of the completions' tokens. Prompts are not trained. */
import { z } from "zod";
import { type Example, trainedTokens } from "../engine/model/micro-batches.js";
import { sum } from "../support/numbers.js";
import { sftObjective } from "./objectives.js";
import { batchAt, loopSettings, type StepMetrics, scheduledUpdate, totalSteps } from "./schedule.js";
import { selfSettings } from "./self-samples.js";
import type { Trainer } from "./trainer.js";

export const sftSettings = z
  .strictObject({
    source: z
      .enum(["data", "self", "teacher"])
      .default("data")
      .describe(
        "What SFT trains on: the data's worked solutions, or the right replies of the model or of the teacher.",
      ),
    ...loopSettings(
      {
        batch_size: 8,
        learning_rate: 5e-5,
        lr_schedule: "linear",
        warmup_ratio: 0.1,
        weight_decay: 0.01,
        logging_steps: 10,
        eval_steps: 200,
        save_steps: 500,
      },
      "examples",
    ),
    train_on: z
      .enum(["all", "last"])
      .default("all")
      .describe("Which of a conversation's assistant turns are trained, and asked for in GRPO and evaluation."),
    max_samples: z
      .int()
      .positive()
      .nullable()
      .default(null)
      .describe("The most training problems that SFT uses. null is all."),
    max_length: z
      .int()
      .min(2)
      .nullable()
      .default(null)
      .describe("An example with more tokens is left out, never cut. null is what the model and the memory allow."),
    self: selfSettings,
  })
  .prefault({})
  .describe("Supervised fine-tuning on worked solutions: the data's, the model's own or a teacher's.");
export type SftSettings = z.output<typeof sftSettings>;

/** One item of a batch. A conversation is several examples where the template rewrites its earlier turns. */
export type Lesson = Example | { examples(): Example[] };

export function examplesOf(lessons: readonly Lesson[]): Example[] {
  return lessons.flatMap((lesson) => ("examples" in lesson ? lesson.examples() : lesson));
}

export async function* sftSteps(
  trainer: Trainer,
  lessons: readonly Lesson[],
  settings: SftSettings,
  seed: number,
  firstStep = 1,
): AsyncGenerator<StepMetrics> {
  const steps = totalSteps(settings, lessons.length);
  for (let step = firstStep; step <= steps; step++) {
    const time = trainer.stopwatch();
    const batch = examplesOf(batchAt(lessons, settings.batch_size, step - 1, [seed, "sft"]));
    const { loss, tokens } = await trainer.accumulate(batch, sftObjective);
    yield { step, loss, ...(await scheduledUpdate(trainer, settings, step, steps)), ...time(), tokens };
  }
}

export async function sftLoss(trainer: Trainer, examples: readonly Example[]): Promise<number> {
  const scores = await trainer.score(examples, trainer.adapter, 1);
  return (
    sum(scores.map(({ logProbs }, i) => sftObjective(examples[i]!, logProbs).loss)) / sum(examples.map(trainedTokens))
  );
}
