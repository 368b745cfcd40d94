/** Finds the equations in a text, and the first one that is false however it is read. */

import { type Equation, type Expression, expressionsIn, type Item, isOperator } from "./expressions.js";
import { canHold } from "./readings.js";
import { type Span, type Token, tokenize } from "./tokens.js";
import { formatValue, valueOfItems } from "./values.js";

/** `completion.slice(start, end)` is `text`. */
export interface FalseEquation extends Span {
  text: string;
  /** What the side with the calculation comes to. */
  actual: string;
}

export interface Working {
  /** Every expression, lone numbers included, in the order of the text. */
  expressions: Expression[];
  equations: Equation[];
}

/** What may stand between an equals sign and its result. */
const RESULT_LEAD = /^(?:|a total of|total of|rs|usd|(about|approximately|approx|around|roughly|nearly|almost))$/;

/** What may follow a result to say that it is rough: "5000 (approx.)". */
const ROUGH_RESULT = new Set(["approximately", "approx", "roughly"]);

const lastWordOf = (tokens: readonly Token[]) => tokens.findLast((token) => token.kind === "word")?.word ?? "";

function readTokens(tokens: readonly Token[], { expressions, equations }: Working): void {
  let from = 0;
  let earlier: Expression[] = [];
  let approximate = false;
  for (let at = 0; at <= tokens.length; at++) {
    const token = tokens[at];
    if (token && token.kind !== "stop" && token.kind !== "equals") continue;
    const side = expressionsIn(tokens.slice(from, at));
    for (const expression of side) if (expression.items.length > 0) expressions.push(expression);
    const [left, right] = [earlier.at(-1), side[0]];
    const lead = right?.items[0] && RESULT_LEAD.exec(right.lead.join(" "));
    if (left?.items[0] && right && lead) {
      const isRough = ROUGH_RESULT.has(lastWordOf(tokens.slice(from, at)));
      equations.push({ before: earlier.at(-2), left, right, approximate: approximate || isRough || Boolean(lead[1]) });
    }
    // "= ~5" is one sign.
    const isSecondSign = at === from && token?.kind === "equals";
    if (!isSecondSign) earlier = token?.kind === "equals" ? side : [];
    approximate = token?.kind === "equals" && token.approximate;
    from = at + 1;
  }
}

const startOf = ({ items }: Expression) => items[0]!.start;

/** Reads a part of a text. Calculator notes such as `<<3*4=12>>` are equations of their own. */
export function readWorking(text: string, part: Span = { start: 0, end: text.length }): Working {
  const working: Working = { expressions: [], equations: [] };
  const { tokens, notes } = tokenize(text, part);
  readTokens(tokens, working);
  for (const note of notes) readTokens(tokenize(text, note).tokens, working);
  working.expressions.sort((a, b) => startOf(a) - startOf(b));
  working.equations.sort((a, b) => startOf(a.left) - startOf(b.left));
  return working;
}

/** The items up to the first bracket of the kind `outer` that has no partner, as in "7" of "(3 + 4 = 7)". */
function upToBracket(items: readonly Item[], outer: "open" | "close"): Item[] {
  let depth = 0;
  const at = items.findIndex(({ kind }) => {
    if (kind === "open" || kind === "close") depth += kind === outer ? -1 : 1;
    return depth < 0;
  });
  return items.slice(0, at < 0 ? undefined : at);
}

export function isCalculation(items: readonly Item[]): boolean {
  return items.filter(({ kind }) => kind === "number").length > 1;
}

const REMAINDER = /[\p{L} ,]{0,30}?\b(?:remainder(?: of)?|r) ?(\d{1,15})(?![.,]?\d)/iuy;

/** Checks "17 / 5 = 3 remainder 2". Undefined for an equation of any other form. */
function refuteRemainder(text: string, { left, right }: Equation): Omit<FalseEquation, "text"> | null | undefined {
  if (left.partial || left.items.length !== 3 || !isOperator(left.items[1], "/") || right.items.length !== 1)
    return undefined;
  const [a, b, quotient] = [...left.items, ...right.items].flatMap((item) =>
    item.kind === "number" && item.decimals === 0 ? item.value.n : [],
  );
  REMAINDER.lastIndex = right.items[0]!.end;
  const rest = REMAINDER.exec(text)?.[1];
  if (rest === undefined || quotient === undefined || !b) return undefined;
  if (b * quotient + BigInt(rest) === a) return null;
  return { start: startOf(left), end: REMAINDER.lastIndex, actual: `${a! / b} remainder ${a! % b}` };
}

function refute(text: string, equation: Equation): Omit<FalseEquation, "text"> | null {
  const withRemainder = refuteRemainder(text, equation);
  if (withRemainder !== undefined) return withRemainder;
  if (equation.left.partial || equation.right.partial) return null;
  const left = upToBracket(equation.left.items.toReversed(), "open").reverse();
  const right = upToBracket(equation.right.items, "close");
  // In "100 + (100 * 0.1 = 110" the bracket is more likely left open than a remark.
  if (equation.left.items.at(-left.length - 2)?.kind === "operator") return null;
  const isResultFirst = !isCalculation(left);
  // A lone number with words about it is a label or a rate: "Day 2 = 3 + 4", "1 hour = 60 * 60".
  const isLabel = equation.left.lead.length > 0 || [...equation.left.words.values()].flat().length > 0;
  if (isResultFirst && (isLabel || !isCalculation(right))) return null;
  const [a, b] = [valueOfItems(left), valueOfItems(right)];
  if (!a || !b || a.equals(b) || canHold(equation, left, right)) return null;
  const [actual, [result, more]] = isResultFirst ? [b, left] : [a, right];
  const isPercent = result?.kind === "number" && result.percent && !more && actual.abs().lte(2);
  return {
    start: left[0]!.start,
    end: right.at(-1)!.end,
    actual: isPercent ? `${formatValue(actual.mul(100))}%` : formatValue(actual),
  };
}

export function falseEquationIn(text: string, working: Working): FalseEquation | null {
  for (const equation of working.equations) {
    const found = refute(text, equation);
    if (!found) continue;
    const currency = /(?<!\$)\\?\p{Sc}(?=\d$)/u.exec(text.slice(Math.max(0, found.start - 2), found.start + 1));
    const start = found.start - (currency?.[0].length ?? 0);
    return { start, end: found.end, text: text.slice(start, found.end), actual: found.actual };
  }
  return null;
}

/** The first equation of a text that is false in every reading. What cannot be read for certain is passed over. */
export function firstFalseEquation(text: string): FalseEquation | null {
  return falseEquationIn(text, readWorking(text));
}
