import { parse } from "node:path";
import { z } from "zod";
import { maxFailures } from "./failures.js";
import { formOf } from "./invoke.js";
import * as accuracy from "./rewards/accuracy.js";
import * as bfcl from "./rewards/bfcl.js";
import * as closeness from "./rewards/closeness.js";
import * as environment from "./rewards/environment.js";
import * as exact from "./rewards/exact.js";
import * as f1 from "./rewards/f1.js";
import * as gaia from "./rewards/gaia.js";
import * as json from "./rewards/json.js";
import { JUDGED, type JudgedSettings } from "./rewards/judged.js";
import * as keywords from "./rewards/keywords.js";
import * as length from "./rewards/length.js";
import * as lengthPenalty from "./rewards/length-penalty.js";
import * as step from "./rewards/step.js";
import type { Reward } from "./types.js";

export const BUILT_INS = {
  accuracy,
  length_penalty: lengthPenalty,
  step,
  closeness,
  exact,
  f1,
  keywords,
  length,
  json,
  gaia,
  bfcl,
  environment,
};

/** No JSON value is a function, which is what `not: {}` says in the JSON Schema. */
const inlineReward = z
  .unknown()
  .refine((value) => formOf(value) !== null, { abort: true })
  // biome-ignore lint/suspicious/noExplicitAny: each reward declares the type of its own options.
  .meta({ not: {} }) as z.ZodType<Reward<any>, Reward<any>>;

const customSettings = z.strictObject({
  type: z.literal("custom").optional().describe("A reward of your own. An entry with a module may leave this out."),
  module: z
    .union([z.string().min(1), inlineReward], {
      error: 'must be the path of a reward module, unless "type" names a built-in reward',
    })
    .describe("A TypeScript or JavaScript file whose default export is the reward. From code, the reward itself."),
  name: z.string().min(1).optional().describe("The term's name in results. By default, the file's or function's name."),
  weight: z.number().default(1).describe("What this term is multiplied by in the total."),
  options: z.record(z.string(), z.unknown()).default({}).describe("Passed to the reward as `options`."),
  timeout_seconds: z.number().positive().max(86_400).default(30).describe("A call that takes longer has failed."),
  concurrency: z.int().min(1).max(64).default(4).describe("Calls at once. Each has its own copy of a module."),
  max_failures: maxFailures,
});

export type CustomSettings = z.output<typeof customSettings>;
export type BuiltInSettings = z.output<(typeof BUILT_INS)[keyof typeof BUILT_INS]["settings"]>;
export type RewardEntry = CustomSettings | BuiltInSettings | JudgedSettings;

export function isCustom(entry: RewardEntry): entry is CustomSettings {
  return "module" in entry;
}

export function isJudged(entry: RewardEntry): entry is JudgedSettings {
  return "judge" in entry;
}

/** The name of an entry's term in results. */
export function termName(entry: RewardEntry): string {
  if (isJudged(entry)) return entry.name ?? entry.type;
  if (!isCustom(entry)) return entry.type;
  if (entry.name !== undefined) return entry.name;
  if (typeof entry.module === "string") return parse(entry.module).name;
  // A function written in place takes the name of its key.
  return typeof entry.module === "function" && !["", "module"].includes(entry.module.name)
    ? entry.module.name
    : "custom";
}

const entrySettings = z.discriminatedUnion(
  "type",
  [customSettings, ...Object.values(BUILT_INS).map(({ settings }) => settings), ...Object.values(JUDGED)],
  {
    error: `must be a reward with a "module", or with one of these types: ${Object.keys({ ...BUILT_INS, ...JUDGED }).join(", ")}`,
  },
);

export const rewardSettings = z
  .array(entrySettings)
  .min(1)
  .superRefine(
    (entries, context) => {
      const names = withImpliedAccuracy(entries).map(termName);
      const repeated = names.find((name, i) => names.indexOf(name) !== i);
      if (repeated)
        context.addIssue(
          `two rewards are called "${repeated}": remove one, or give a module or a judge another "name"`,
        );
    },
    { when: ({ issues }) => issues.length === 0 },
  )
  .prefault([{ type: "accuracy" }])
  .describe("The terms of the reward, which is their weighted sum.");

export type RewardSettings = z.output<typeof rewardSettings>;

/** The list, with `accuracy` in front if a term needs it and it is not there. */
export function withImpliedAccuracy(entries: readonly RewardEntry[]): readonly RewardEntry[] {
  const implied = entries.some(
    (entry) => !isCustom(entry) && !isJudged(entry) && BUILT_INS[entry.type].impliesAccuracy,
  );
  const named = entries.some(({ type }) => type === "accuracy");
  return implied && !named ? [accuracy.settings.parse({ type: "accuracy" }), ...entries] : entries;
}
