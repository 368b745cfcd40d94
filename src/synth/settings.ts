import { z } from "zod";
import type { ModelSpec } from "../chat/spec.js";
import { columnSettings, dataSource } from "../data/settings.js";
import { deviceSettings } from "../engine/device/open.js";
import { judgeSettings } from "../scoring/judges/settings.js";
import { STYLE_NAMES } from "./styles.js";

/** `checkSpec` says what is wrong with one. */
const subject = z.record(z.string(), z.unknown()) as unknown as z.ZodType<ModelSpec, ModelSpec>;

export const synthSettings = z.strictObject({
  writer: subject,
  /** By default the writer. */
  solver: subject.optional(),
  /** By default the writer. Null judges nothing. */
  judge: judgeSettings.nullish(),
  reference: dataSource.describe("The problems whose style is followed: gsm8k, a hub dataset or a file."),
  out: z.string().min(1).describe("The folder for `problems.jsonl`. A run that is there goes on."),
  count: z.int().min(1).max(100_000).default(20).describe("How many problems to keep."),
  max_attempts: z.int().min(1).max(1_000_000).optional().describe("When to give up. By default ten times the count."),
  style: z
    .enum(["auto", ...STYLE_NAMES])
    .default("auto")
    .describe("The kind of problem. `auto` goes by the references."),
  topics: z.array(z.string().trim().min(1)).min(1).optional().describe("Asked for in turn. By default the style's."),
  avoid: z.array(dataSource).default([]).describe("More problems that must not be copied, such as a test set."),
  /** The names of the reference's columns. */
  columns: columnSettings,
  examples: z.int().min(1).max(16).default(2).describe("The references that each request shows."),
  solutions: z.int().min(1).max(64).default(3).describe("A majority of these independent solutions must agree."),
  max_similarity: z.number().gt(0).max(1).default(0.7).describe("A question this similar to another is a near-copy."),
  temperature: z.number().min(0).max(2).default(0.8).describe("The writer's."),
  max_new_tokens: z
    .int()
    .positive()
    .optional()
    .describe("The writer's and the solver's limit. By default the style's."),
  thinking: z
    .boolean()
    .optional()
    .describe("Lets the writer and the solver think. By default a model does as it was trained, or its server is set."),
  seed: z.int().default(42).describe("Decides the examples and the samples."),
  ...deviceSettings.shape,
});
export type SynthSettings = z.input<typeof synthSettings>;
export type Settings = z.output<typeof synthSettings>;
