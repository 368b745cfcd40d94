/** Works expressions out in exact fractions. Nothing is run as code. */
import Fraction from "fraction.js";
import { type Item, isOperator } from "./expressions.js";
import type { Operator } from "./tokens.js";

/** One way to understand an expression. */
export interface Reading {
  /** `tight` takes `1/2` without blanks, or after another slash, as one number, and `written` works from left to right. */
  order: "usual" | "tight" | "written";
  /** `25%` as 0.25, as 25, or, after a plus or minus, as that share of what comes before. */
  percent: "share" | "plain" | "change";
}

const USUAL: Reading = { order: "usual", percent: "share" };

const PRECEDENCE: Record<Operator, number> = { "+": 1, "-": 1, "*": 2, "/": 2, "^": 4 };
const SIGN_PRECEDENCE = 3;
/** Past these an expression is not worked out, which bounds the time of each. */
const MOST_ITEMS = 100;
const LARGEST_TERM = 10n ** 80n;
const LARGEST_EXPONENT = 64n;

function apply(operator: Operator, a: Fraction, b: Fraction): Fraction | null {
  if (operator === "+") return a.add(b);
  if (operator === "-") return a.sub(b);
  if (operator === "*") return a.mul(b);
  if (operator === "/") return b.n === 0n ? null : a.div(b);
  const isSmall = b.d === 1n && b.n <= LARGEST_EXPONENT && a.n < 10n ** 9n && a.d < 10n ** 9n;
  return isSmall && a.n !== 0n ? a.pow(b) : null;
}

/** The exact value. Null if the items are no whole expression, divide by zero, or are past the limits above. */
export function valueOfItems(items: readonly Item[], { order, percent }: Reading = USUAL): Fraction | null {
  if (items.length > MOST_ITEMS) return null;
  let at = 0;

  function operand(): Fraction | null {
    const item = items[at++];
    if (item?.kind === "number") return item.percent && percent !== "plain" ? item.value.div(100) : item.value;
    if (item?.kind === "operator") return item.operator === "-" ? (above(SIGN_PRECEDENCE)?.neg() ?? null) : null;
    if (item?.kind !== "open") return null;
    const value = above(0);
    return items[at++]?.kind === "close" ? value : null;
  }

  /** Reads on while the operators bind more tightly than `least`. */
  function above(least: number): Fraction | null {
    let value = operand();
    for (let item = items[at]; value && item?.kind === "operator"; item = items[at]) {
      const { operator } = item;
      const touches = items[at - 1]!.end + 1 === items[at + 1]?.start;
      const isTight = order === "tight" && operator === "/" && (touches || isOperator(items[at - 2], "/"));
      const precedence = isTight ? SIGN_PRECEDENCE : order === "written" && operator !== "^" ? 1 : PRECEDENCE[operator];
      if (precedence <= least) break;
      const first = items[++at];
      const right = above(precedence);
      if (!right || (operator === "^" && isOperator(items[at], "^"))) return null;
      const isChange = percent === "change" && PRECEDENCE[operator] === 1 && first?.kind === "number" && first.percent;
      value = apply(operator, value, isChange ? value.mul(right) : right);
      if (value && (value.n > LARGEST_TERM || value.d > LARGEST_TERM)) return null;
    }
    return value;
  }

  const value = above(0);
  return at === items.length ? value : null;
}

/** A value for people: in full if its decimals end soon, and otherwise to 10 digits. */
export function formatValue(value: Fraction): string {
  const ends = new Fraction(10n ** 10n).mul(value).d === 1n;
  return ends ? value.toString(10) : String(Number(value.valueOf().toPrecision(10)));
}
