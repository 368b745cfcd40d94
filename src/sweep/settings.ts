/** The schema of a sweep file. */
import { z } from "zod";
import type { ConfigInput } from "../run/config/config.js";
import { isSettingKey } from "../run/config/file.js";
import { TRAINING_STAGES } from "../train/stages.js";

export const MOST_TRIALS = 1000;
export const RANGE_KINDS = ["uniform", "log", "integer", "log_integer"] as const;

const ends = z.tuple([z.number(), z.number()], { error: "must be [least, most]" }).readonly().optional();

export const rangeSettings = z
  .strictObject({
    uniform: ends,
    log: ends,
    integer: ends,
    log_integer: ends,
    points: z.int().min(2).max(MOST_TRIALS).optional(),
  })
  .superRefine((range, context) => {
    const [kind, other] = RANGE_KINDS.filter((each) => range[each]);
    if (!kind || other) return context.addIssue(`must have just one of ${RANGE_KINDS.join(", ")}`);
    const [least, most] = range[kind]!;
    const refuse = (message: string) => context.addIssue({ code: "custom", path: [kind], message });
    if (!(most - least > 1e-9 * Math.abs(most) && Number.isFinite(most - least))) refuse("must rise, as [least, most]");
    else if (kind.startsWith("log") && least <= 0) refuse("must start above 0. A list of choices can hold 0");
    else if (kind.endsWith("integer") && ![least, most].every(Number.isSafeInteger)) refuse("must be whole numbers");
  });

/** A list of choices, or a range. */
export type SearchedValues = readonly unknown[] | z.input<typeof rangeSettings>;

const byKey = z.record(z.string().refine(isSettingKey), z.unknown(), {
  error: ({ code }) => (code === "invalid_key" ? "is no config key. Write it like grpo.learning_rate" : undefined),
});

const isDistinct = (values: readonly unknown[]) => new Set(values).size === values.length;

const stoppingSettings = z.strictObject({
  enabled: z.boolean().default(true),
  min_trials: z.int().positive().default(3),
  min_progress: z.number().min(0).lt(1).default(0.25),
});
export type StoppingSettings = z.output<typeof stoppingSettings>;

export const sweepSchema = z
  .strictObject({
    base: z.union([z.string().min(1), z.record(z.string(), z.unknown())], {
      error: "must be the path of a config file, or a config",
    }),
    set: byKey.default({}),
    space: byKey.refine((space) => Object.keys(space).length > 0, "must have a key to search"),
    method: z.enum(["tpe", "random", "grid"]).default("tpe"),
    trials: z.int().min(1).max(MOST_TRIALS).nullable().default(null),
    startup_trials: z.int().positive().nullable().default(null),
    seeds: z.array(z.int()).min(1).max(100).refine(isDistinct, "has a seed twice").readonly().nullable().default(null),
    stages: z.array(z.enum(TRAINING_STAGES)).min(1).readonly().nullable().default(null),
    early_stopping: stoppingSettings.prefault({}),
    search_seed: z.int().default(0),
    output_dir: z.string().min(1).default("checkpoints/sweep"),
  })
  .superRefine(({ method, trials, startup_trials }, context) => {
    const refuse = (key: string, message: string) => context.addIssue({ code: "custom", path: [key], message });
    if (method === "grid" && trials !== null) refuse("trials", "has no effect, as a grid runs every point. Remove it");
    if (method !== "tpe" && startup_trials !== null) refuse("startup_trials", "is for tpe only. Remove it");
  });

export type SweepSettings = z.output<typeof sweepSchema>;

/** A sweep file's content. docs/scaling.md describes each key. */
export interface SweepInput extends Omit<z.input<typeof sweepSchema>, "base" | "space"> {
  base: string | Partial<ConfigInput>;
  space: Record<string, SearchedValues>;
}
