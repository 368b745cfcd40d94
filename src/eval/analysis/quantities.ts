/** Compares the quantities in a completion with those of its question and of the reference solution. */
import { isCalculation, readWorking, type Working } from "./equations.js";
import { type Expression, valueOfItems } from "./expressions.js";
import type { Span } from "./tokens.js";

export interface Quantity extends Span {
  text: string;
  value: number;
  /** The numbers that may stand for it in a calculation, such as 0.2 and 0.8 for 20%. */
  forms: number[];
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
const NUMBER_WORD = new RegExp(
  String.raw`\b(?:(${TENS.join("|")})[- ](?=(?:${COUNTS.slice(0, 9).join("|")})\b))?(${[...NUMBER_WORDS.keys()].join("|")})s?\b`,
  "gi",
);
/** Numbers that a solution may bring along: of the calendar, the clock, coins and measures. */
const COMMON = new Set([0, 1, 2, 7, 10, 12, 24, 30, 52, 60, 100, 365, 1000]);

/** 12 digits drop the rounding of binary floats, so that equal numbers are ===. */
const rounded = (value: number) => (Number.isInteger(value) ? value : Number(value.toPrecision(12)));

function formsOfShare(share: number): number[] {
  return [share, 1 - share, 1 + share].flatMap((each) => [each, 100 * each]).concat(1 / share);
}

function numbersOf(text: string, { items, words }: Expression): Quantity[] {
  return items.flatMap((item, at) => {
    if (item.kind !== "number") return [];
    const { start, end } = item;
    const value = item.value.valueOf();
    const forms = [value];
    if (item.percent) forms.push(...formsOfShare(value / 100));
    else if (item.decimals !== 0) forms.push(...formsOfShare(value));
    if (words.get(at)?.[0]?.startsWith("cent")) forms.push(value / 100);
    for (const from of [at - 2, at]) {
      const slash = items[from + 1];
      const share = slash?.kind === "operator" && slash.operator === "/" && valueOfItems(items.slice(from, from + 3));
      if (share) forms.push(...formsOfShare(share.valueOf()));
    }
    return { text: text.slice(start, end), start, end, value: rounded(value), forms: forms.map(rounded) };
  });
}

function numberWords(text: string): Quantity[] {
  return Array.from(text.matchAll(NUMBER_WORD), ({ 0: written, 1: tens, 2: word, index: start }) => {
    const value = NUMBER_WORDS.get(word!.toLowerCase())! + (NUMBER_WORDS.get(tens?.toLowerCase() ?? "") ?? 0);
    const forms = value < 1 ? formsOfShare(value) : [value, 1 / value];
    return { text: written, start, end: start + written.length, value: rounded(value), forms: forms.map(rounded) };
  });
}

/** The quantities in a text, in digits or in words. */
export function quantitiesIn(text: string, working: Working = readWorking(text)): Quantity[] {
  return [...working.expressions.flatMap((expression) => numbersOf(text, expression)), ...numberWords(text)].sort(
    (a, b) => a.start - b.start,
  );
}

/** The numbers that a text calculates with. */
export function operandsIn(text: string, { expressions }: Working): Quantity[] {
  return expressions.filter(({ items }) => isCalculation(items)).flatMap((expression) => numbersOf(text, expression));
}

const valuesOf = (quantities: readonly Quantity[]) => new Set(quantities.map(({ value }) => value));

/** The first quantity of the question that the reference calculates with, and the completion does not have. */
export function ignoredQuantity(given: Quantity[], needed: Quantity[], used: Quantity[]): Quantity | undefined {
  const [inReference, inCompletion] = [valuesOf(needed), valuesOf(used)];
  return given.find(
    ({ value, forms }) =>
      value !== 1 && forms.some((form) => inReference.has(form)) && !forms.some((form) => inCompletion.has(form)),
  );
}

/** The first operand that is not known, not a common constant, and no result of the completion's own. */
export function inventedQuantity(
  known: Quantity[],
  operands: Quantity[],
  { equations }: Working,
): Quantity | undefined {
  const forms = new Set(known.flatMap((quantity) => quantity.forms));
  for (const { right } of equations) {
    for (const item of right.items) if (item.kind === "number") forms.add(rounded(item.value.valueOf()));
  }
  return operands.find((operand) => !COMMON.has(operand.value) && !operand.forms.some((form) => forms.has(form)));
}
