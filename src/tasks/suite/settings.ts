/** What a suite holds. docs/evaluation.md describes each key. */
import { z } from "zod";
import type { Message } from "../../engine/text/message.js";
import { criteria, judgeSettings, repeats } from "../../scoring/judges/settings.js";
import { KEYWORD_SEPARATOR } from "../../scoring/metrics/keywords.js";
import { isRange, lengthShape, NO_RANGE } from "../../scoring/metrics/length.js";
import { InputError, oneLine } from "../../support/errors.js";

const MOST_CASES = 1_000_000;

/** A number stands for its digits, as in a list of keywords. */
const text = z.union([z.string().trim().min(1, "must not be blank"), z.number().transform(String)], {
  error: "must be a text",
});
const texts = z.union([z.array(text).readonly(), text.transform((one): readonly string[] => [one])], {
  error: "must be a text, or a list of texts that are not blank",
});

/** A lone `a, b` could be one phrase or two, and a forbidden phrase that never occurs would pass unseen. */
const words = z
  .unknown()
  .refine(
    (value) => typeof value !== "string" || !KEYWORD_SEPARATOR.test(value.trim()),
    'has a comma or another separator: write a list, as ["a", "b"]',
  )
  .pipe(texts) as z.ZodType<z.output<typeof texts>, z.input<typeof texts>>;

export interface CheckInput {
  /** The reply, without its thinking. */
  completion: string;
  /** The conversation that it answers. */
  messages: readonly Message[];
}

/** True passes. False fails, and so does a text, which says why. */
export type CheckFunction = (input: CheckInput) => boolean | string | Promise<boolean | string>;

const checkFunction = z
  .unknown()
  .refine((value) => typeof value === "function", "must be a function, in a TypeScript suite")
  .meta({ not: {} }) as z.ZodType<CheckFunction, CheckFunction>;

/** The keys that a suite may set for all its cases. A case's own value replaces the suite's, and null turns it off. */
const shared = {
  system: z.string().nullish(),
  forbidden_keywords: words.nullish(),
  length: z.strictObject(lengthShape).refine(isRange, NO_RANGE).nullish(),
  min_judge_score: z.number().min(1).max(5).nullish(),
  criteria: criteria.unwrap().optional(),
  case_sensitive: z.boolean().optional(),
  whole_words: z.boolean().optional(),
  allow_cut_off: z.boolean().optional(),
};

const caseSettings = z.strictObject({
  name: text.optional(),
  prompt: text,
  history: z.array(z.strictObject({ role: z.enum(["user", "assistant"]), content: text })).optional(),
  tags: words.optional(),
  answer: texts.optional(),
  exact: z.boolean().optional(),
  min_f1: z.number().positive().max(1).optional(),
  keywords: words.optional(),
  any_keywords: words.optional(),
  context: texts.optional(),
  check: checkFunction.optional(),
  ...shared,
});

export const suiteSettings = z.strictObject({
  name: text.optional(),
  cases: z.array(caseSettings).min(1).max(MOST_CASES).readonly(),
  ...shared,
  max_new_tokens: z.int().positive().default(512),
  thinking: z.boolean().optional(),
  judge: judgeSettings.optional(),
  judge_repeats: repeats,
  min_pass_rate: z.number().min(0).max(1).nullable().default(null),
  max_score_drop: z.number().min(0).max(1).default(0.05),
});

export type SuiteSettings = z.output<typeof suiteSettings>;
type WrittenCase = SuiteSettings["cases"][number];

/** A case with its suite's settings filled in. */
export interface Case extends WrittenCase {
  name: string;
  tags: readonly string[];
  exact: boolean;
  /** Where it stands, for messages. */
  origin: string;
}

/** Names are equal whatever their spacing, and however their accents are encoded. */
const plainName = (written: string) => oneLine(written).normalize();

function faultOf(own: WrittenCase, whole: Case): string | undefined {
  const { answer, exact, min_f1, keywords, any_keywords, forbidden_keywords, length, min_judge_score, check } = whole;
  if ((exact || min_f1) && !answer?.length) return `has ${exact ? "exact" : "min_f1"} and no answer. Add one`;
  if ((own.criteria || own.context) && !min_judge_score)
    return `has ${own.criteria ? "criteria" : "a context"} for a judge, and no min_judge_score. Add one`;
  const hasKeywords = [keywords, any_keywords, forbidden_keywords].some((list) => list?.length);
  if (exact || min_f1 || hasKeywords || length || min_judge_score || check) return undefined;
  return "checks nothing. Add an answer, keywords, a length or a min_judge_score";
}

/** Refuses a case that could never fail, and two of one name. `where` names the suite. */
export function casesOf(suite: SuiteSettings, where: string): Case[] {
  const inherited = Object.entries(suite).filter(([key]) => Object.hasOwn(shared, key));
  const numbers = new Map<string, number>();
  return suite.cases.map((own, i) => {
    const name = plainName(own.name ?? own.prompt);
    const origin = `${where}: cases.${i} (${JSON.stringify(name.slice(0, 60))})`;
    const whole: Case = { ...own, name, origin, tags: [...new Set(own.tags)], exact: false };
    for (const [key, value] of inherited) if (Reflect.get(own, key) === undefined) Reflect.set(whole, key, value);
    whole.exact = own.exact ?? Boolean(own.answer && !own.min_f1 && !whole.min_judge_score);
    const twin = numbers.get(name);
    const fault = twin === undefined ? faultOf(own, whole) : `has the name of cases.${twin}. Give each its own name`;
    if (fault) throw new InputError(`${origin} ${fault}.`);
    numbers.set(name, i);
    return whole;
  });
}

/** The cases that have one of the tags, in any letter case, or all of them if no tag is given. */
export function casesTagged(cases: readonly Case[], tags: readonly string[]): readonly Case[] {
  if (tags.length === 0) return cases;
  const has = (each: Case, tag: string) => each.tags.some((own) => own.toLowerCase() === tag.toLowerCase());
  const unknown = tags.find((tag) => !cases.some((each) => has(each, tag)));
  if (unknown === undefined) return cases.filter((each) => tags.some((tag) => has(each, tag)));
  const known = JSON.stringify([...new Set(cases.flatMap((each) => each.tags))].slice(0, 20));
  throw new InputError(`No case has the tag ${JSON.stringify(unknown)}. Choose from ${known}.`);
}

export function conversationOf({ system, history = [], prompt }: Case): Message[] {
  const turns: Message[] = [...history, { role: "user", content: prompt }];
  return system ? [{ role: "system", content: system }, ...turns] : turns;
}
