/** Compares an answer with GAIA's expected one. */

// The official scorer is Python, whose ideas of a number and of white space are not JavaScript's.
const DIGITS = String.raw`\d+(?:_\d+)*`;
const PYTHON_FLOAT = new RegExp(
  String.raw`^\p{White_Space}*([+-]?)(?:((?:${DIGITS}(?:\.(?:${DIGITS})?)?|\.${DIGITS})(?:[eE][+-]?${DIGITS})?)|([a-zA-Z]+))\p{White_Space}*$`,
  "u",
);
const NAMED_FLOATS = new Map([
  ["inf", Infinity],
  ["infinity", Infinity],
  ["nan", Number.NaN],
]);
// biome-ignore lint/suspicious/noControlCharactersInRegex: Python counts these four separators as white space.
const PYTHON_SPACE = /[\p{White_Space}\x1c-\x1f]/gu;
const ASCII_PUNCTUATION = /[!-/:-@[-`{-~]/g;
const SEPARATOR = /[,;]/;

/** Unicode lays out each script's digits in a row of ten, from zero. */
function asciiDigit(digit: string): string {
  let before = 0;
  while (/\p{Nd}/u.test(String.fromCodePoint(digit.codePointAt(0)! - before - 1))) before++;
  return String(before % 10);
}

/** What Python's `float` makes of a text. Undefined where it raises. */
function pythonFloat(text: string): number | undefined {
  const [, sign, digits, word = ""] = PYTHON_FLOAT.exec(text.replace(/(?!\d)\p{Nd}/gu, asciiDigit)) ?? [];
  const value = digits ? Number(digits.replaceAll("_", "")) : NAMED_FLOATS.get(word.toLowerCase());
  return value !== undefined && sign === "-" ? -value : value;
}

/** The official scorer reads what is no number as infinity. */
const asNumber = (answer: string) => pythonFloat(answer.replace(/[$%,]/g, "")) ?? Infinity;
const squeezed = (text: string) => text.replace(PYTHON_SPACE, "").toLowerCase();

function itemsMatch(answer: string, expected: string): boolean {
  const number = pythonFloat(expected);
  return number === undefined ? squeezed(answer) === squeezed(expected) : asNumber(answer) === number;
}

function officialMatch(answer: string, expected: string): boolean {
  if (pythonFloat(expected) !== undefined) return itemsMatch(answer, expected);
  if (SEPARATOR.test(expected)) {
    const given = answer.split(SEPARATOR);
    const wanted = expected.split(SEPARATOR);
    return given.length === wanted.length && wanted.every((item, i) => itemsMatch(given[i]!, item));
  }
  const bare = (text: string) => squeezed(text).replace(ASCII_PUNCTUATION, "");
  return bare(answer) === bare(expected);
}

/** An answer as chapter 12 of the Hello-Agents book compares it: with its list sorted, and no leading articles. */
export function bookForm(answer: string): string {
  const itemForm = (item: string) =>
    item
      .replace(/\s+/g, " ")
      .trim()
      .replace(/^(?:the|an?) /, "")
      .replace(/(?<![.;:!? ])[.;:!? ]+$/, "");
  return answer
    .toLowerCase()
    .replace(/[$%€£]|(?<=\d),(?=\d{3}(?!\d))/g, "")
    .split(",")
    .map(itemForm)
    .sort()
    .join(", ");
}

export const GAIA_SCORERS = ["official", "book"] as const;
export type GaiaScorer = (typeof GAIA_SCORERS)[number];

/** Whether `answer`, without its marker, is right. Only the `official` scorer agrees with the leaderboard. */
export function gaiaMatch(answer: string, expected: string, scorer: GaiaScorer = "official"): boolean {
  return scorer === "book" ? bookForm(answer) === bookForm(expected) : officialMatch(answer, expected);
}

/** A number with its sign and decimals, a Chinese character, or a run of other letters. */
const WORD = /(?:(?<![\p{L}\p{N}])-)?\d+(?:\.\d+)?|\p{Script=Han}|(?:(?!\p{Script=Han})[\p{L}\p{M}])+/gu;
const ENOUGH_WORDS = 0.7;

/** Whether `answer` has 70% of the expected words, or only such words. Whole words count, so 1 is no part of 17. */
export function gaiaPartialMatch(answer: string, expected: string): boolean {
  const given = new Set(bookForm(answer).match(WORD));
  const wanted = new Set(bookForm(expected).match(WORD));
  const shared = [...wanted].filter((word) => given.has(word)).length;
  return shared > 0 && (shared === given.size || shared / wanted.size >= ENOUGH_WORDS);
}
