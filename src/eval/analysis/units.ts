/** Changes of unit that an equation makes without saying so, as in "3 * 20 minutes = 1 hour". */
import Fraction from "fraction.js";
import { MEASURES, singular } from "../../tasks/maths/expression/units.js";
import { type Equation, type Expression, isOperator } from "./expressions.js";

/** Words that multiply the number before them. */
const SCALES = new Map(
  Object.entries({ pair: 2, dozen: 12, hundred: 100, thousand: 1e3, k: 1e3, million: 1e6, billion: 1e9 }),
);
/** How many of the next smaller unit make one of these. */
const PARTS = new Map(Object.entries({ hour: 60, minute: 60, foot: 12, feet: 12 }));

const unitWords = ({ words }: Expression) => [...words.values()].map((list) => list.slice(0, 4).map(singular));
const sizesIn = (words: readonly string[], sizes: Map<string, number>) => [
  ...new Set(words.flatMap((word) => sizes.get(word) ?? [])),
];

/**
 * The factors by which the two sides may differ. It is "any" where a side adds up different units, as in
 * "1 hour + 30 minutes".
 */
export function conversionsOf({ left, right }: Equation): Fraction[] | "any" {
  const sides = [left, right].map(unitWords);
  const [leftWords, rightWords] = sides.map((side) => side.flat()) as [string[], string[]];
  const all = [...leftWords, ...rightWords];
  const ratios = sizesIn(all, SCALES).map((size) => new Fraction(size));
  const adds = ({ items }: Expression) => items.some((item) => isOperator(item, "+", "-"));
  if (adds(left) && sizesIn(leftWords, SCALES).length > 0) return "any";
  for (const units of MEASURES) {
    const sizes = sizesIn(all, units);
    if (sizes.length < 2) continue;
    if ([left, right].some((side, i) => adds(side) && sizesIn(sides[i]!.flat(), units).length > 1)) return "any";
    for (const a of sizes) for (const b of sizes) if (a > b) ratios.push(new Fraction(a, b));
  }
  // Cents and thousands are often left unnamed: "4 * 25 = $1".
  const isMoney = (words: string[]) => sizesIn(words, MEASURES[2]!).length > 0;
  // In "2 adults + 3 children = $50" the words stand for prices.
  const things = new Set(sides[0]!.map(([word]) => word));
  if (adds(left) && things.size > 1 && !things.has(undefined) && !isMoney(leftWords) && isMoney(rightWords))
    return "any";
  if (isMoney(leftWords) !== isMoney(rightWords)) ratios.push(new Fraction(100), new Fraction(1000));
  // So are minutes and inches: "3 * 30 = 1.5 hours".
  const parts = leftWords.length === 0 && PARTS.get(rightWords[0] ?? "");
  return [...ratios.flatMap((ratio) => [ratio, ratio.inverse()]), ...(parts ? [new Fraction(1, parts)] : [])];
}

/** What a word such as "dozen" multiplies its number by. Other words give 1. */
export function scaleOf(word: string): number {
  return SCALES.get(singular(word)) ?? 1;
}

/** Numbers that everyone knows, after the words that bring them up. */
const CONSTANTS: readonly [RegExp, number[]][] = [
  [/hour|minute|second/, [60, 3600]],
  [/hour/, [24]],
  [/week|(?:mon|tues|wednes|thurs|fri|satur|sun)day/, [7, 5, 14]],
  [/month|january|february|march|april|june|july|august|september|october|november|december/, [4, 12, 28, 30, 31]],
  [/year|annual/, [12, 52, 365]],
  [
    /\b(?:both|pairs?|twins?|couples?|parents|weekends?|round|back|way|average|perimeter|sum|equally|shares?|split|other)\b/,
    [2],
  ],
  [/decade|dime|millimet/, [10]],
  [/quarter/, [4, 25, 0.25, 3]],
  [/nickel/, [5, 0.05]],
  [/cent|penn|dime|quarter|nickel|%/, [100, 0.01, 0.1]],
  [/dozen|inch|feet|foot/, [12]],
  [/yard/, [3, 36]],
  [/mile/, [5280]],
  [/ounce|pound|cup|pint|quart\b|quarts|gallon/, [4, 8, 16]],
  [/gram|met(?:er|re)|lit(?:er|re)|\b(?:kg|km|ml|mg)\b/, [1000]],
  [/\blegs|wheel|tire|square/, [4]],
];

/** The numbers that a solution to this text may bring along without inventing them. */
export function constantsFor(text: string): Set<number> {
  const lower = text.toLowerCase();
  return new Set([0, 1, ...CONSTANTS.flatMap(([words, numbers]) => (words.test(lower) ? numbers : []))]);
}
