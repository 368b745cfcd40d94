import { z } from "zod";
import { parseJson } from "../../data/json-value.js";
import type { Problem } from "../../data/problem.js";
import { column, missingColumn } from "../../data/row.js";
import { InputError } from "../../support/errors.js";
import { KEYWORD_SEPARATOR, keywordCoverage } from "../metrics/keywords.js";
import { builtIn, rewardCutOff, weight } from "../reward.js";

const settings = z
  .strictObject({
    type: z.literal("keywords").describe("The share of the keywords that the reply has."),
    weight,
    keywords: z
      .array(z.string().trim().min(1))
      .min(1)
      .nullable()
      .default(null)
      .describe("The keywords of every problem. Null takes each row's own."),
    column: z.string().min(1).nullable().default(null).describe("The column of a row's keywords. Null is keywords."),
    mode: z.enum(["all", "any"]).default("all").describe("With any, one keyword earns all of the reward."),
    case_sensitive: z.boolean().default(false).describe("Whether letter case counts."),
    whole_words: z.boolean().default(true).describe("Whether a keyword must not be part of a longer word or number."),
    reward_cut_off: rewardCutOff,
  })
  .refine(({ keywords, column }) => !(keywords && column), "names both keywords and a column. Keep one");

type Settings = z.output<typeof settings>;

/** A cell holds a list, a list's JSON, or a text with commas, semicolons, bars or line ends between the keywords. */
function itemsOf(cell: unknown): unknown[] | undefined {
  if (typeof cell !== "string") return Array.isArray(cell) ? cell : [cell ?? ""];
  if (!/^\s*\[.*\]\s*$/s.test(cell)) return cell.split(KEYWORD_SEPARATOR);
  return parseJson(cell)?.value as unknown[] | undefined;
}

/** A problem's keywords. A row without any is an InputError. */
function keywordsOf(problem: Problem, own: Settings): string[] {
  if (own.keywords) return own.keywords;
  const name = own.column ?? "keywords";
  const cell = column(problem, name);
  if (cell === undefined) throw missingColumn(problem, name, 'Give the keywords reward its "keywords" or "column".');
  const items = itemsOf(cell);
  if (!items?.every((item) => ["string", "number", "bigint"].includes(typeof item)))
    throw new InputError(`${problem.origin}: "${name}" is not a list of texts. Write it like ["a", "b"], or a, b.`);
  const keywords = items.map((item) => String(item).trim()).filter(Boolean);
  if (keywords.length > 0) return keywords;
  throw new InputError(`${problem.origin}: "${name}" has no keyword. Fill it in, or remove the row.`);
}

export const keywords = builtIn(
  settings,
  ({ problem, said }, own) => {
    const options = { mode: own.mode, caseSensitive: own.case_sensitive, wholeWords: own.whole_words };
    const { score, missing } = keywordCoverage(said, keywordsOf(problem, own), options);
    return { value: score, notes: { missing_keywords: missing } };
  },
  { needsNoAnswer: true, check: keywordsOf },
);
