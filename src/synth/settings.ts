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
  /** The problems whose style to follow: a built-in name, a hub dataset, a file, or rows. */
  reference: dataSource,
  /** More problems that must not be copied, such as a test set. A built-in reference's own test split always is. */
  avoid: z.array(dataSource).default([]),
  /** The names of the reference's columns. */
  columns: columnSettings,
  /** The folder. If it holds an earlier run, that goes on. */
  out: z.string().min(1),
  /** How many problems to keep. */
  count: z.int().min(1).max(100_000).default(20),
  /** By default ten times `count`. */
  max_attempts: z.int().min(1).max(1_000_000).optional(),
  style: z.enum(["auto", ...STYLE_NAMES]).default("auto"),
  /** Asked for in turn. By default the style's. */
  topics: z.array(z.string().trim().min(1)).min(1).optional(),
  /** The references that each request shows. */
  examples: z.int().min(1).max(16).default(2),
  /** A majority of this many independent solutions must reach the writer's answer. */
  solutions: z.int().min(1).max(64).default(3),
  /** A question that is this similar to another is a near-copy. */
  max_similarity: z.number().gt(0).max(1).default(0.7),
  /** The writer's. */
  temperature: z.number().min(0).max(2).default(0.8),
  /** Of the writer and the solver. By default the style's. */
  max_new_tokens: z.int().positive().optional(),
  /** Whether the writer and the solver think. By default a local one does as it was trained, and a server as it is set. */
  thinking: z.boolean().optional(),
  seed: z.int().default(42),
  ...deviceSettings.shape,
});
export type SynthSettings = z.input<typeof synthSettings>;
export type Settings = z.output<typeof synthSettings>;
