/** The quantities in a text, in digits or in words. */
import { isCalculation, readWorking, type Working } from "./equations.js";
import { type Expression, isOperator } from "./expressions.js";
import type { Span } from "./tokens.js";
import { scaleOf } from "./units.js";
import { valueOfItems } from "./values.js";

export interface Quantity extends Span {
  text: string;
  value: number;
  /** The numbers that may stand for it in a calculation, such as 0.2 and 0.8 for 20%. `value` is one. */
  forms: number[];
  /** An `operand` is calculated with, and gives a `result`. A `term` is part of algebra. A `mention` is prose. */
  role: "operand" | "result" | "term" | "mention";
}

const COUNTS = `one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
  seventeen eighteen nineteen`.split(/\s+/);
const TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split(" ");
const PARTS = "third fourth fifth sixth seventh eighth ninth tenth".split(" ");
const NUMBER_WORDS = new Map<string, number>([
  ...COUNTS.map((word, i) => [word, i + 1] as const),
  ...TENS.map((word, i) => [word, 10 * (i + 2)] as const),
  ...PARTS.map((word, i) => [word, 1 / (i + 3)] as const),
  ...Object.entries({ half: 0.5, halve: 0.5, halved: 0.5, quarter: 0.25, twice: 2, double: 2, doubled: 2 }),
  ...Object.entries({ thrice: 3, triple: 3, tripled: 3, quadruple: 4, dozen: 12, hundred: 100, thousand: 1000 }),
]);
const WORD = `(?:${[...NUMBER_WORDS.keys()].join("|")})s?\\b`;
/** "twenty-five", "two thirds" or "three hundred". "The third" is a place in a row, and no quantity. */
const NUMBER_PHRASE = new RegExp(
  `\\b(?!(?<=\\b(?:the|his|her|their) )(?:${PARTS.join("|")}))${WORD}(?:[- ]${WORD}){0,2}(?: percent\\b)?`,
  "gi",
);
/** "Step 2", or "2." at the start of a line. */
const LABEL = /(?<=\bstep ?|^[#* ]{0,8}(?=\d{1,2}[.)]\s))/imy;

/** Nine decimals drop the rounding of binary floats, so that equal numbers are ===. */
const rounded = (value: number) => (Number.isInteger(value) ? value : Math.round(value * 1e9) / 1e9);

function formsOfShare(share: number): number[] {
  return [share, 1 - share, 1 + share, 100 * share, 100 - 100 * share, 100 + 100 * share, 1 / share];
}

function quantity(text: string, { start, end }: Span, forms: number[], role: Quantity["role"]): Quantity {
  return { text: text.slice(start, end), start, end, value: rounded(forms[0]!), forms: forms.map(rounded), role };
}

function numbersOf(text: string, { items, words }: Expression, role: Quantity["role"]): Quantity[] {
  const quantities: Quantity[] = [];
  for (let at = 0; at < items.length; at++) {
    const item = items[at]!;
    if (item.kind !== "number") continue;
    LABEL.lastIndex = item.start;
    if (LABEL.test(text)) continue;
    const value = item.value.valueOf();
    const forms = [value];
    if (item.percent) forms.push(...formsOfShare(value / 100));
    else if (item.decimals !== 0) forms.push(...(value < 1 ? formsOfShare(value) : []), 100 * value);
    const unit = words.get(at)!.find((word) => word !== "$") ?? "";
    if (unit.startsWith("cent")) forms.push(value / 100);
    forms.push(value * scaleOf(unit));
    for (const from of [at - 2, at]) {
      const share = isOperator(items[from + 1], "/") ? valueOfItems(items.slice(from, from + 3)) : null;
      if (share?.lt(1)) forms.push(...formsOfShare(share.valueOf()));
    }
    quantities.push(quantity(text, item, forms, role));
  }
  return quantities;
}

function numberPhrases(text: string): Quantity[] {
  return Array.from(text.matchAll(NUMBER_PHRASE), ({ 0: phrase, index: start }) => {
    const words = phrase.toLowerCase().split(/[- ]/);
    const parts = words.flatMap((word) => NUMBER_WORDS.get(word) ?? NUMBER_WORDS.get(word.slice(0, -1)) ?? []);
    const value = parts.reduce((whole, part) =>
      whole >= 20 && part >= 1 && part < whole ? whole + part : whole * part,
    );
    const forms = [value, 1 / value];
    if (words.includes("percent")) forms.push(...formsOfShare(value / 100));
    if (value < 1) forms.push(...formsOfShare(value));
    // "Two dozen" is often written out as 2 * 12, and "two thirds" as 2 / 3.
    if (value < 1 || parts.includes(12)) forms.push(...parts.map((part) => Math.max(part, 1 / part)));
    return quantity(text, { start, end: start + phrase.length }, forms, "mention");
  });
}

/** In the order of the text. */
export function quantitiesIn(text: string, { expressions, equations }: Working = readWorking(text)): Quantity[] {
  const leftOf = new Map(equations.map(({ left, right }) => [right, left]));
  const roleOf = (expression: Expression): Quantity["role"] => {
    const left = leftOf.get(expression);
    if (left && !isCalculation(expression.items)) return left.partial ? "term" : "result";
    if (expression.partial) return "term";
    if (isCalculation(expression.items)) return "operand";
    return /= ?\$?$/.test(text.slice(Math.max(0, expression.items[0]!.start - 3), expression.items[0]!.start))
      ? "term"
      : "mention";
  };
  const quantities = numberPhrases(text);
  for (const expression of expressions) {
    for (const number of numbersOf(text, expression, roleOf(expression))) quantities.push(number);
  }
  return quantities.sort((a, b) => a.start - b.start);
}
