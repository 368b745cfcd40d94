/**
 * The loose ways in which people write equations that are true. An equation is false only if none of them fits.
 *
 * The sense of a sentence is not read, so an equation that the text goes on to deny is still false. "1.500" is always
 * one and a half.
 */
import Fraction from "fraction.js";
import { CLAUSE_WORDS, type Equation, type Item, isOperator } from "./expressions.js";
import type { NumberToken } from "./tokens.js";
import { conversionsOf } from "./units.js";
import { type Reading, valueOfItems } from "./values.js";

type Items = readonly Item[];

const READINGS: readonly Reading[] = (["usual", "tight", "written"] as const).flatMap((order) =>
  (["share", "plain", "change"] as const).map((percent) => ({ order, percent })),
);
/** How far "about" may be off, as a share of the value. */
const ROUGHLY = new Fraction(1, 10);
/** A number with this many decimals, such as 0.6000000000000001, comes from a calculator with binary floats. */
const FLOAT_DECIMALS = 8;
const FLOAT_ERROR = new Fraction(1n, 10n ** 12n);
/** The most parts of one side that are tried by themselves. */
const MOST_PARTS = 4;

const numbersOf = (items: Items) => items.filter((item) => item.kind === "number");

function valuesOf(items: Items): Fraction[] {
  const hasPercent = numbersOf(items).some(({ percent }) => percent);
  const readings = READINGS.filter(
    ({ order, percent }) => (hasPercent || percent === "share") && (items.length > 3 || order === "usual"),
  );
  return readings.flatMap((reading) => valueOfItems(items, reading) ?? []);
}

/** Whether the item is the slash of a plain fraction below 1, such as 3/4. */
const isFractionBar = (items: Items, at: number) =>
  isOperator(items[at], "/") && Boolean(valueOfItems(items.slice(at - 1, at + 2))?.lt(1));

/** A running calculation goes on from its result, as in "3 + 4 = 7 * 2 = 14", so each start of a side may be meant. */
function startsOf(right: Items): Items[] {
  const cuts = right.flatMap((item, at) =>
    item.kind === "operator" && at > 0 && !(right.length === 3 && isFractionBar(right, at)) ? [at] : [],
  );
  return [right, ...cuts.slice(0, MOST_PARTS).map((at) => right.slice(0, at))];
}

/** The left side, and what it would be if a dash is punctuation or a number before it belongs to it. */
function variantsOf({ before, left: { lead } }: Equation, left: Items): Items[] {
  const [first, second] = left;
  const variants = [left];
  if (first?.kind === "operator") variants.push(left.slice(1));
  // "Day 2 - 5 * 3 = 15"
  if (isOperator(second, "-") && lead.length > 0 && lead.length <= 2 && left.length > 3) variants.push(left.slice(2));
  // "3 packs of 12 + 2 = 38"
  if (before && lead.length <= 4 && !lead.some((word) => CLAUSE_WORDS.has(word))) {
    for (const operator of ["*", "+"] as const) {
      variants.push([...before.items, { kind: "operator", operator, start: -1, end: -1 }, ...left]);
    }
  }
  return variants;
}

const lastDigit = ({ decimals }: NumberToken) => new Fraction(1n, 10n ** BigInt(decimals ?? 0));

/** How far a side may be off because numbers in it, such as 0.33 or 66.67, are themselves rounded. */
function slackOf(items: Items, value: Fraction): Fraction {
  const isRounded = ({ value, decimals }: NumberToken) =>
    decimals !== null && (decimals > 2 || (decimals > 0 && /(?:3\.?3|6\.?[67])$/.test(value.toString())));
  return numbersOf(items)
    .filter((number) => isRounded(number) && number.value.n > 0n)
    .reduce((slack, number) => slack.add(lastDigit(number).div(number.value).mul(value.abs())), new Fraction(0));
}

/** Whether `shown`, the value of `result`, is `value` rounded. It may be rounded either way, as buses are. */
function isRounding(value: Fraction, shown: Fraction, result: Items): boolean {
  const [number, other] = numbersOf(result);
  if (!number || other || number.decimals === null) return false;
  const step = number.value.n === 0n ? lastDigit(number) : lastDigit(number).mul(shown.abs()).div(number.value);
  return value.sub(shown).abs().lt(step);
}

/** Words before a side that change its value: "half of 10 + 2", "twice 3 + 4". */
const MODIFIER =
  /\b(?:half|twice|double|triple|thrice|thirds?|quarters?|(?:four|fif|six|seven|eigh|nin|ten)ths?|times|than|root|square)(?: of)?(?: the)?$/;

/** Words that make the number after them a name: "on day 1 * 2", "weeks 1-2". */
const LABEL = /\b(?:on|in|from|for|of) (?:day|week|month|year|round|grade|level|chapter)s?$/;

/** Whether the equation is true in some reading. `left` and `right` are the items of its sides. */
export function canHold(equation: Equation, left: Items, right: Items): boolean {
  const lead = equation.left.lead.slice(-3).join(" ");
  const isAverage = /\b(?:average|mean) of$/.test(lead) && !left.some((item) => isOperator(item, "/"));
  if (isAverage || MODIFIER.test(lead) || LABEL.test(lead)) return true;
  if ([...equation.left.words.values()].some((words) => words.includes("than"))) return true;
  // "2/3 of the class = 20" names a part, and divides nothing.
  const wordsAfter = (place: number) => equation.left.words.get(equation.left.items.length - place)?.length;
  if (left.length === 3 && isFractionBar(left, 1) && wordsAfter(1) && !wordsAfter(3)) return true;
  const conversions = conversionsOf(equation);
  if (conversions === "any") return true;
  const hasFloats = numbersOf([...left, ...right]).some(({ decimals }) => (decimals ?? 0) >= FLOAT_DECIMALS);
  const tolerance = equation.approximate ? ROUGHLY : hasFloats ? FLOAT_ERROR : 0;
  const isWhole = numbersOf(right).length === 1 && numbersOf(right)[0]!.decimals === 0;
  // Whatever a change of unit leaves below 1 would pass for 0 or 1, rounded.
  const converted = (value: Fraction) =>
    conversions.map((factor) => value.mul(factor)).filter((each) => !isWhole || each.abs().gte(1));
  const results = startsOf(right).flatMap((items) => valuesOf(items).map((shown) => ({ items, shown })));
  return variantsOf(equation, left).some((items) =>
    valuesOf(items)
      .flatMap((value) => [value, ...converted(value)])
      .some((value) => {
        const slack = value.abs().mul(tolerance).add(slackOf(items, value));
        return results.some(
          (result) =>
            value.sub(result.shown).abs().lte(slack) ||
            isRounding(value, result.shown, result.items) ||
            isRounding(result.shown, value, items),
        );
      }),
  );
}
