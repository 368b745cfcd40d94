/** The loose ways in which people write equations that are true. An equation is false only if none of them fits. */
import Fraction from "fraction.js";
import type { Equation } from "./equations.js";
import { type Item, type Reading, valueOfItems } from "./expressions.js";
import type { NumberToken } from "./tokens.js";
import { conversionsOf } from "./units.js";

type Items = readonly Item[];

const READINGS: readonly Reading[] = (["usual", "tight", "written"] as const).flatMap((order) =>
  (["share", "plain", "change"] as const).map((percent) => ({ order, percent })),
);
/** How far "about" may be off, as a share of the value. */
const ROUGHLY = new Fraction(1, 10);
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

/** A running calculation goes on from its result, as in "3 + 4 = 7 * 2 = 14", so each start of a side may be meant. */
function startsOf(right: Items): Items[] {
  const cuts = right.flatMap((item, at) => (item.kind === "operator" && at > 0 ? [at] : []));
  return [right, ...cuts.slice(0, MOST_PARTS).map((at) => right.slice(0, at))];
}

/** The left side, and what it would be if a dash is punctuation or a number before it belongs to it. */
function variantsOf({ before, left: { lead } }: Equation, left: Items): Items[] {
  const [first, second] = left;
  const variants = [left];
  if (first?.kind === "operator") variants.push(left.slice(1));
  // "Day 2 - 5 * 3 = 15"
  if (second?.kind === "operator" && second.operator === "-" && lead.length > 0) variants.push(left.slice(2));
  // "3 packs of 12 + 2 = 38"
  if (before && lead.length <= 4) {
    for (const operator of ["*", "+", "-", "/"] as const) {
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

/** Whether `shown`, the value of `result`, is `value` rounded. A quotient may be rounded either way, as for buses. */
function isRounding(value: Fraction, shown: Fraction, result: Items, divides: boolean): boolean {
  const [number, other] = numbersOf(result);
  if (!number || other || number.decimals === null) return false;
  const step = number.value.n === 0n ? lastDigit(number) : lastDigit(number).mul(shown.abs()).div(number.value);
  const gap = value.sub(shown).abs();
  return divides || number.decimals > 0 ? gap.lt(step) : gap.mul(2).lte(step);
}

/** Words before a side that change its value: "half of 10 + 2", "twice 3 + 4". */
const MODIFIER =
  /\b(?:half|twice|double|triple|thrice|thirds?|quarters?|\w+ths?|times|than|average|mean|root|square)(?: of)?(?: the)?$/;

/** Whether the equation is true in some reading. `left` and `right` are the items of its sides. */
export function canHold(equation: Equation, left: Items, right: Items): boolean {
  if (MODIFIER.test(equation.left.lead.slice(-3).join(" "))) return true;
  const conversions = conversionsOf(equation);
  if (conversions === "any") return true;
  const divides = [...left, ...right].some((item) => item.kind === "operator" && item.operator === "/");
  const results = startsOf(right).flatMap((items) => valuesOf(items).map((shown) => ({ items, shown })));
  return variantsOf(equation, left).some((items) =>
    valuesOf(items)
      .flatMap((value) => conversions.map((factor) => value.mul(factor)))
      .some((value) => {
        const slack = equation.approximate ? value.abs().mul(ROUGHLY) : slackOf(items, value);
        return results.some(
          (result) =>
            value.sub(result.shown).abs().lte(slack) ||
            isRounding(value, result.shown, result.items, divides) ||
            isRounding(result.shown, value, items, divides),
        );
      }),
  );
}
