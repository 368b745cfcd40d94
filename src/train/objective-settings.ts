/** The keys of `grpo` that choose its objective, and the defaults that go with each loss. */
import { z } from "zod";
import type { LossKey } from "./gradient-check.js";
import type { AdvantageFunction, LossFunction } from "./objective-types.js";
import { LOSSES, type LossContext } from "./objectives.js";

type LossName = keyof typeof LOSSES;

const DEFAULTS = {
  kl_coef: 0.05,
  clip_range: 0.2,
  updates_per_batch: 1,
  scale_rewards: "none" as "none" | "group",
  mask_cut_off: false,
  max_resamples: 0,
};

/** The papers' settings. A loss whose point is its clip takes two updates, as a clip cannot act on the first. */
const DEFAULTS_OF: Record<LossName | "custom", Partial<typeof DEFAULTS>> = {
  grpo: {},
  grpo_paper: { kl_coef: 0.04, scale_rewards: "group" },
  dapo: { kl_coef: 0, updates_per_batch: 2, scale_rewards: "group", mask_cut_off: true, max_resamples: 3 },
  dr_grpo: { kl_coef: 0 },
  gspo: { kl_coef: 0, clip_range: 3e-4, updates_per_batch: 2, scale_rewards: "group" },
  custom: { kl_coef: 0 },
};

/** The upper clip range over the lower, where it is not 1. */
const HIGHER_CLIP: Partial<Record<LossName, number>> = { dapo: 0.28 / 0.2, gspo: 4e-4 / 3e-4 };

/** The keys that may name a function of the user's own. */
export const OWN_KEYS = ["advantage", "loss"] as const;
export const MODULE_PATH = /\.[cm]?[jt]s$/;

/** One of `names`, or the user's own function: as a path, as itself, or as either with settings. */
function builtInOrOwn<Name extends string, F>(names: readonly Name[]) {
  // No JSON value is a function, which is what `not: {}` says in the JSON Schema.
  const inline = z
    .unknown()
    .refine((value) => typeof value === "function", { abort: true })
    .meta({ not: {} }) as z.ZodType<F, F>;
  const own = z.strictObject({
    module: z.union([z.string().min(1), inline]).describe("A file whose default export is the function."),
    options: z.record(z.string(), z.unknown()).default({}).describe("Passed to the function as `options`."),
    timeout_seconds: z.number().positive().max(86_400).default(30).describe("A call that takes longer stops the run."),
  });
  const short = z.union([z.string().regex(MODULE_PATH, { abort: true }), inline]);
  return z.union([z.enum(names), short.transform((module) => own.parse({ module })), own], {
    error: `must be ${names.join(", ")}, the path of a .ts or .js module, or { "module", "options", "timeout_seconds" }`,
  });
}

/** A key whose default depends on the loss. The JSON Schema shows that of `grpo`. */
function byLoss<T extends z.ZodType>(key: keyof typeof DEFAULTS, schema: T, description: string) {
  return schema.optional().meta({ default: DEFAULTS[key], description });
}

export const objectiveKeys = {
  // biome-ignore lint/suspicious/noExplicitAny: each function declares the type of its own options.
  loss: builtInOrOwn<LossName, LossFunction<any>>(Object.keys(LOSSES) as LossName[])
    .prefault("grpo")
    .describe(
      "`grpo`, `grpo_paper`, `dapo`, `dr_grpo`, `gspo`, or a module of your own. Each loss has its own defaults for the keys from kl_coef to max_resamples.",
    ),
  // biome-ignore lint/suspicious/noExplicitAny: as above.
  advantage: builtInOrOwn<"group_mean", AdvantageFunction<any, any>>(["group_mean"])
    .prefault("group_mean")
    .describe("`group_mean` (the reward minus its group's mean), or a module of your own."),
  kl_coef: byLoss(
    "kl_coef",
    z.number().min(0),
    "The weight of the KL penalty, which keeps the model near its start. 0 is faster.",
  ),
  clip_range: byLoss(
    "clip_range",
    z.number().positive(),
    "How far a token's probability ratio may move from 1. It matters only if updates_per_batch is above 1.",
  ),
  clip_range_high: z
    .number()
    .positive()
    .nullable()
    .default(null)
    .describe("A separate limit for how far that ratio may rise. null derives it from clip_range."),
  updates_per_batch: byLoss(
    "updates_per_batch",
    z.int().min(1).max(64),
    "Optimiser steps taken on each sampled batch.",
  ),
  scale_rewards: byLoss(
    "scale_rewards",
    z.enum(["none", "group"]),
    "`group` divides advantages by the group's standard deviation.",
  ),
  mask_cut_off: byLoss("mask_cut_off", z.boolean(), "Leaves completions that were cut off out of training."),
  max_resamples: byLoss(
    "max_resamples",
    z.int().min(0).max(64),
    "How many extra rounds of sampling may replace groups whose rewards are all equal.",
  ),
};

type Written = z.output<z.ZodObject<typeof objectiveKeys>>;
export type ObjectiveSettings = Omit<Written, keyof typeof DEFAULTS> & typeof DEFAULTS;
export type OwnSettings = Exclude<Written["loss" | "advantage"], string>;

/** The entries of `OWN_KEYS` that are the user's own. */
export function ownEntries(settings: ObjectiveSettings): [string, OwnSettings][] {
  return OWN_KEYS.flatMap((key) => {
    const entry = settings[key];
    return typeof entry === "string" ? [] : [[key, entry]];
  });
}

/** Fills in the loss's defaults, and refuses the keys that would have no effect. */
export function withLossDefaults<S extends Written>(written: S, context: z.RefinementCtx) {
  const { loss, advantage } = written;
  const isOwnAdvantage = typeof advantage !== "string";
  const defaults = { ...DEFAULTS, ...DEFAULTS_OF[typeof loss === "string" ? loss : "custom"] };
  if (isOwnAdvantage) defaults.scale_rewards = "none";
  const filled = Object.entries(defaults).map(([key, value]) => [key, written[key as keyof Written] ?? value]);
  const settings: Omit<S, keyof typeof DEFAULTS> & ObjectiveSettings = { ...written, ...Object.fromEntries(filled) };
  const refuse = (key: keyof Written, message: string) => context.addIssue({ code: "custom", path: [key], message });
  if (settings.clip_range_high !== null && settings.updates_per_batch === 1)
    refuse("clip_range_high", "has no effect with one update for each batch. Raise updates_per_batch, or remove it");
  if (isOwnAdvantage && settings.scale_rewards !== "none")
    refuse("scale_rewards", "has no effect on an advantage of your own. Scale in that function, and remove it");
  return settings;
}

/** The keys that are set for a user's own loss, and that only it can give an effect. */
export function keysForLoss(settings: ObjectiveSettings): LossKey[] {
  const unset = { kl_coef: 0, clip_range: DEFAULTS.clip_range, clip_range_high: null };
  return (Object.keys(unset) as LossKey[]).filter((key) => settings[key] !== unset[key]);
}

export function coefficientsOf(
  settings: ObjectiveSettings,
): Pick<LossContext, "klCoef" | "clipRange" | "clipRangeHigh"> {
  const { loss, kl_coef: klCoef, clip_range: clipRange, clip_range_high } = settings;
  const factor = (typeof loss === "string" && HIGHER_CLIP[loss]) || 1;
  return { klCoef, clipRange, clipRangeHigh: clip_range_high ?? factor * clipRange };
}
