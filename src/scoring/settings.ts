/** The config's `rewards`. */
import { parse } from "node:path";
import { z } from "zod";
import { maxFailures } from "./failures.js";
import { formOf } from "./invoke.js";
import type { RewardKind } from "./reward.js";
import * as builtIns from "./rewards/index.js";
import { JUDGED_REWARDS, type JudgedSettings } from "./rewards/judged.js";
import type { UserReward } from "./types.js";

const BUILT_INS = Object.values(builtIns);

/** No JSON value is a function, which is what `not: {}` says in the JSON Schema. */
const inlineReward = z
  .unknown()
  .refine((value) => formOf(value) !== null, { abort: true })
  // biome-ignore lint/suspicious/noExplicitAny: each reward declares the types of its own options and rows.
  .meta({ not: {} }) as z.ZodType<UserReward<any, any>, UserReward<any, any>>;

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
export type RewardEntry = CustomSettings | z.output<(typeof BUILT_INS)[number]["settings"]> | JudgedSettings;

/** Any entry, also one of a kind that a task brings. */
export interface Entry {
  type?: string;
  weight: number;
}

export function isCustom(entry: Entry): entry is CustomSettings {
  return "module" in entry;
}

export function isJudged(entry: Entry): entry is JudgedSettings {
  return "judge" in entry;
}

/** The name of an entry's term in results. */
export function termName(entry: Entry): string {
  if (isJudged(entry)) return entry.name ?? entry.type;
  if (!isCustom(entry)) return entry.type!;
  if (entry.name !== undefined) return entry.name;
  if (typeof entry.module === "string") return parse(entry.module).name;
  // A function written in place takes the name of its key.
  return typeof entry.module === "function" && !["", "module"].includes(entry.module.name)
    ? entry.module.name
    : "custom";
}

const typeOf = ({ settings }: RewardKind) => (settings.shape.type as z.ZodLiteral<string>).value;

/** The built-in kind, or the one of `others`, that an entry names. Modules and judges have none. */
export function kindOf({ type }: Pick<Entry, "type">, others: readonly RewardKind[] = []): RewardKind | undefined {
  return [...BUILT_INS, ...others].find((kind) => typeOf(kind) === type);
}

/** The list, with `accuracy` in front if a term needs it and it is not there. */
export function withImpliedAccuracy(entries: readonly Entry[], others: readonly RewardKind[] = []): readonly Entry[] {
  const implied = entries.some((entry) => kindOf(entry, others)?.impliesAccuracy);
  const named = entries.some(({ type }) => type === "accuracy");
  return implied && !named ? [builtIns.accuracy.settings.parse({ type: "accuracy" }), ...entries] : entries;
}

/** The schema of a list whose entries may be of `others` too. */
export function rewardSettingsWith<Settings extends z.ZodObject>(others: readonly RewardKind<Settings>[]) {
  const kinds = [...BUILT_INS, ...others];
  const types = [...kinds.map(typeOf), ...Object.keys(JUDGED_REWARDS)];
  const schemas = kinds.map(({ settings }) => settings) as ((typeof BUILT_INS)[number]["settings"] | Settings)[];
  const entry = z.discriminatedUnion("type", [customSettings, ...schemas, ...Object.values(JUDGED_REWARDS)], {
    error: `must be a reward with a "module", or with one of these types: ${types.join(", ")}`,
  });
  return z
    .array(entry)
    .min(1)
    .superRefine(
      (entries, context) => {
        const names = withImpliedAccuracy(entries as Entry[], others).map(termName);
        const repeated = names.find((name, i) => names.indexOf(name) !== i);
        if (repeated)
          context.addIssue(
            `two rewards are called "${repeated}": remove one, or give a module or a judge another "name"`,
          );
      },
      { when: ({ issues }) => issues.length === 0 },
    )
    .prefault([{ type: "accuracy" }] as z.input<typeof entry>[])
    .describe("The terms of the reward, which is their weighted sum.");
}
