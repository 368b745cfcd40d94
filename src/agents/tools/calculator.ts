/** A calculator in exact fractions. It reads arithmetic with a parser of its own, and never evaluates code. */
import { Fraction } from "fraction.js";
import { z } from "zod";
import { defineTool } from "./tool.js";

const MAX_CHARACTERS = 1000;
const MAX_DIGITS = 1000;
const TOO_LARGE = 10n ** BigInt(MAX_DIGITS);
/** Of a result that is no whole number, after any zeros that lead its fraction. */
const DECIMALS = 10;

const TOKEN = /(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)(?:\.\d*)?(?:e[-+]?\d+)?|\.\d+|\*\*|[a-z]+|[^\s$]/g;
const SPELLINGS = new Map([
  ["**", "^"],
  ["×", "*"],
  ["x", "*"],
  ["·", "*"],
  ["÷", "/"],
  ["−", "-"],
]);

const isNumber = (token = "") => /^\.?\d/.test(token);

function bounded(value: Fraction): Fraction {
  if (value.n < TOO_LARGE && value.d < TOO_LARGE) return value;
  throw new Error(`a number has over ${MAX_DIGITS} digits`);
}

function divisor(value: Fraction): Fraction {
  if (value.n === 0n) throw new Error("division by zero");
  return value;
}

function numberOf(token: string): Fraction {
  const [digits, exponent = "0"] = token.replaceAll(",", "").split("e");
  const [whole, decimals = ""] = digits!.split(".");
  const scale = power(new Fraction(10), new Fraction(BigInt(exponent) - BigInt(decimals.length)));
  return bounded(new Fraction(BigInt(whole + decimals)).mul(scale));
}

/** Exact for a whole exponent, and otherwise to 15 digits. */
function power(base: Fraction, exponent: Fraction): Fraction {
  if (exponent.s < 0n) divisor(base);
  if (exponent.d !== 1n) {
    const value = base.valueOf() ** exponent.valueOf();
    if (!Number.isFinite(value)) throw new Error("the result is not a real number, or is too large");
    return numberOf(value.toPrecision(15));
  }
  // A lower bound on the bits that each further factor adds, so that a huge power is refused before it is worked out.
  const bits = (base.n | base.d).toString(2).length - 1;
  if (bits === 0) return base.pow(exponent.n === 0n ? 0 : 2 - Number(exponent.n % 2n));
  if (BigInt(bits) * exponent.n > 4 * MAX_DIGITS) return bounded(new Fraction(TOO_LARGE));
  return bounded(base.pow(exponent));
}

const FUNCTIONS = new Map<string, (value: Fraction) => Fraction>([
  ["sqrt", (value) => power(value, new Fraction(1, 2))],
  ["abs", (value) => value.abs()],
  ["round", (value) => value.round()],
  ["floor", (value) => value.floor()],
  ["ceil", (value) => value.ceil()],
]);

function evaluate(tokens: readonly string[]): Fraction {
  let at = 0;
  const take = (token: string) => tokens[at] === token && ++at > 0;
  const unexpected = () =>
    new Error(at < tokens.length ? `unexpected "${tokens[at]}"` : "the expression is unfinished");
  const startsOperand = (token = "") => isNumber(token) || token === "(" || FUNCTIONS.has(token);

  function operand(): Fraction {
    if (isNumber(tokens[at])) return numberOf(tokens[at++]!);
    const apply = FUNCTIONS.get(tokens[at] ?? "");
    if (apply) at++;
    if (!take("(")) throw unexpected();
    const value = sum();
    if (!take(")")) throw unexpected();
    return apply ? apply(value) : value;
  }

  function factor(): Fraction {
    if (take("-")) return factor().neg();
    if (take("+")) return factor();
    let value = operand();
    if (!startsOperand(tokens[at + 1]) && take("%")) value = value.div(100);
    return take("^") ? power(value, factor()) : value;
  }

  function product(): Fraction {
    for (let value = factor(); ; bounded(value)) {
      if (take("*")) value = value.mul(factor());
      else if (take("/")) value = value.div(divisor(factor()));
      else if (take("%")) value = value.mod(divisor(factor()));
      else return value;
    }
  }

  function sum(): Fraction {
    for (let value = product(); ; bounded(value)) {
      if (take("+")) value = value.add(product());
      else if (take("-")) value = value.sub(product());
      else return value;
    }
  }

  const value = sum();
  take("=");
  if (at < tokens.length) throw unexpected();
  return value;
}

function decimalText({ s: sign, n, d }: Fraction): string {
  const places = DECIMALS + (n > 0n && n < d ? (d / n).toString().length - 1 : 0);
  const digits = ((2n * n * 10n ** BigInt(places) + d) / (2n * d)).toString().padStart(places + 1, "0");
  const fraction = digits.slice(-places).replace(/0+$/, "");
  return `${sign < 0n && n > 0n ? "-" : ""}${digits.slice(0, -places)}${fraction && `.${fraction}`}`;
}

/** The value of an arithmetic expression, in decimal digits. Anything else throws, with a message for the model. */
export function calculate(expression: string): string {
  if (expression.length > MAX_CHARACTERS) throw new Error(`the expression has over ${MAX_CHARACTERS} characters`);
  const tokens = expression.toLowerCase().match(TOKEN) ?? [];
  return decimalText(evaluate(tokens.map((token) => SPELLINGS.get(token) ?? token)));
}

export const calculator = defineTool({
  name: "calculator",
  description: "Works out an expression of numbers, + - * / ^ and parentheses.",
  parameters: z.object({ expression: z.string() }),
  run: ({ expression }) => calculate(expression),
});
