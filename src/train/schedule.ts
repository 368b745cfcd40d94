/** What SFT and GRPO share: which items a step takes, and at what rate. Both are functions of the step alone. */
import { z } from "zod";
import { type StreamKey, shuffled } from "../support/random.js";
import type { StepTime, Trainer } from "./trainer.js";

const DECAYS = {
  constant: () => 1,
  linear: (progress: number) => 1 - progress,
  cosine: (progress: number) => (1 + Math.cos(Math.PI * progress)) / 2,
};

interface Defaults {
  batch_size: number;
  learning_rate: number;
  lr_schedule: keyof typeof DECAYS;
  warmup_ratio: number;
  weight_decay: number;
  logging_steps: number;
  eval_steps: number;
  save_steps: number;
}

export function loopSettings(defaults: Defaults, item: string) {
  const count = z.int().positive();
  return {
    output_dir: z
      .string()
      .min(1)
      .nullable()
      .default(null)
      .describe("Where the stage saves its adapter. null is inside the run folder."),
    num_epochs: z.number().positive().default(3).describe("Passes over the training data."),
    max_steps: count
      .nullable()
      .default(null)
      .describe("Takes exactly this many optimiser steps, whatever num_epochs says."),
    batch_size: count.max(65536).default(defaults.batch_size).describe(`The number of ${item} in one step.`),
    learning_rate: z
      .number()
      .positive()
      .default(defaults.learning_rate)
      .describe("The peak learning rate of the AdamW optimiser."),
    lr_base_batch_size: count
      .nullable()
      .default(null)
      .describe("If set, the learning rate is multiplied by the square root of (batch_size / this value)."),
    lr_schedule: z
      .enum(["constant", "linear", "cosine"])
      .default(defaults.lr_schedule)
      .describe("How the learning rate falls after the warm-up."),
    warmup_ratio: z
      .number()
      .min(0)
      .max(1)
      .default(defaults.warmup_ratio)
      .describe("The share of steps over which the learning rate rises to its peak."),
    weight_decay: z.number().min(0).default(defaults.weight_decay).describe("AdamW's weight decay."),
    max_grad_norm: z
      .number()
      .positive()
      .default(1)
      .describe("A gradient with a larger norm is scaled down to this norm."),
    logging_steps: count
      .default(defaults.logging_steps)
      .describe("The steps between progress lines. metrics.jsonl has every step."),
    eval_steps: count
      .nullable()
      .default(defaults.eval_steps)
      .describe("The steps between validations. The last step is validated too. null turns validation off."),
    save_steps: count
      .nullable()
      .default(defaults.save_steps)
      .describe("The steps between checkpoints. null saves by time alone."),
    save_minutes: z
      .number()
      .positive()
      .default(10)
      .describe("A checkpoint is also saved when the last one is this many minutes old."),
  };
}

export type LoopSettings = z.output<z.ZodObject<ReturnType<typeof loopSettings>>>;

export function totalSteps(settings: LoopSettings, items: number, stepsPerBatch = 1): number {
  return settings.max_steps ?? Math.ceil(settings.num_epochs * Math.ceil(items / settings.batch_size)) * stepsPerBatch;
}

/** Batch `index`, counted from 0. Each epoch has its own order, and its last batch may be short. */
export function batchAt<T>(items: readonly T[], size: number, index: number, key: StreamKey): T[] {
  const perEpoch = Math.ceil(items.length / size);
  const first = (index % perEpoch) * size;
  return shuffled(items, [...key, "order", Math.floor(index / perEpoch)]).slice(first, first + size);
}

/** The rate of `step`, counted from 1. No step has a rate of 0. */
export function learningRate(settings: LoopSettings, step: number, steps: number): number {
  const warmup = Math.ceil(settings.warmup_ratio * steps);
  const factor = step <= warmup ? step / warmup : DECAYS[settings.lr_schedule]((step - 1 - warmup) / (steps - warmup));
  const scale = settings.lr_base_batch_size ? Math.sqrt(settings.batch_size / settings.lr_base_batch_size) : 1;
  return settings.learning_rate * scale * factor;
}

/** A line of `metrics.jsonl`, less its stage. */
export interface StepMetrics extends StepTime {
  step: number;
  loss: number;
  /** Before clipping. Null if it was not finite, in which case the step changed nothing. */
  grad_norm: number | null;
  learning_rate: number;
  /** Trained tokens. */
  tokens: number;
}

export async function scheduledUpdate(trainer: Trainer, settings: LoopSettings, step: number, steps: number) {
  const rate = learningRate(settings, step, steps);
  const norm = await trainer.update({
    learningRate: rate,
    weightDecay: settings.weight_decay,
    maxGradNorm: settings.max_grad_norm,
  });
  return { grad_norm: Number.isFinite(norm) ? norm : null, learning_rate: rate };
}
