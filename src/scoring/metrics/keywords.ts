import { InputError } from "../../support/errors.js";

export interface KeywordOptions {
  /** `all`, the default, scores the share that is found. `any` scores 1 if one is. */
  mode?: "all" | "any";
  /** False by default. */
  caseSensitive?: boolean;
  /** True by default: "cat" is then not found in "category", nor "18" in "180" or "18.5". */
  wholeWords?: boolean;
}

export interface KeywordCoverage {
  /** From 0 to 1. The keywords are covered if it is 1. */
  score: number;
  found: string[];
  missing: string[];
}

/** What people put between keywords that they write as one text. The comma of 1,000 is none. */
export const KEYWORD_SEPARATOR = /(?<!\d),|,(?!\d{3}(?!\d))|[;|\n，；、]/;

/** A letter of a script whose words stand apart. In others, such as Chinese, Korean and Thai, a word may start anywhere. */
const LETTER = String.raw`[\p{Script=Latin}\p{Script=Greek}\p{Script=Cyrillic}\p{Script=Armenian}\p{Script=Georgian}\p{Script=Inherited}]`;
/** Matches at a place inside a word or a number. */
const INSIDE = new RegExp(String.raw`(?<=${LETTER})${LETTER}|(?<=\d)[.,]?\d|(?<=\d[.,])\d`, "uy");

function isInside(text: string, index: number): boolean {
  INSIDE.lastIndex = index;
  return INSIDE.test(text);
}

function hasWhole(text: string, keyword: string): boolean {
  for (let at = text.indexOf(keyword); at >= 0; at = text.indexOf(keyword, at + 1)) {
    if (!isInside(text, at) && !isInside(text, at + keyword.length)) return true;
  }
  return false;
}

/** Full-width forms, curly apostrophes and runs of blanks become plain. A Chinese comma joins no digits, so it stays apart. */
function folded(text: string, caseSensitive: boolean): string {
  const plain = text
    .replaceAll("，", "、")
    .normalize("NFKC")
    .replaceAll("’", "'")
    .replace(/\s{2,}|[^\S ]/g, " ")
    .trim();
  return caseSensitive ? plain : plain.toLowerCase();
}

/** Which of the keywords a text has. A keyword may be a phrase, and is never a pattern. */
export function keywordCoverage(
  text: string,
  keywords: readonly string[],
  { mode = "all", caseSensitive = false, wholeWords = true }: KeywordOptions = {},
): KeywordCoverage {
  if (keywords.length === 0 || keywords.some((keyword) => keyword.trim() === ""))
    throw new InputError("A keyword is blank, or there is none. Give at least one, each with some text.");
  const searched = folded(text, caseSensitive);
  const [found, missing]: [string[], string[]] = [[], []];
  for (const keyword of new Set(keywords)) {
    const wanted = folded(keyword, caseSensitive);
    ((wholeWords ? hasWhole(searched, wanted) : searched.includes(wanted)) ? found : missing).push(keyword);
  }
  const score = mode === "any" ? Number(found.length > 0) : found.length / (found.length + missing.length);
  return { score, found, missing };
}
