/**
 * Reads tokens as one number or one formula. A formula stands for its values at fixed points, which tells (x + 2)² to
 * be x² + 4x + 4 with no algebra. Nothing is run as code.
 */
import Fraction from "fraction.js";
import { streamWords } from "../../../support/random.js";
import * as scalar from "./scalar.js";
import { NoValue, type Scalar } from "./scalar.js";
import type { Token } from "./tokens.js";
import { loneUnit, type Unit } from "./units.js";

export interface Formula {
  kind: "formula";
  /** One value for a constant, and otherwise one for each point. Null where it is undefined. */
  values: (Scalar | null)[];
  unit?: Unit;
  /** Of a calculation such as 3 + 4: its numbers. */
  operands?: string[];
}

/** Thrown for tokens that are not, as a whole, one value. */
export class Unreadable extends Error {}

/** Where variables are tried: from, to, and the denominator. Whole numbers serve n! and (−1)ⁿ. */
const POINTS = [
  [0, 1, 997],
  [0, 1, 991],
  [1, 5, 983],
  [-1, 0, 977],
  [-5, 5, 971],
  [-5, 5, 967],
  [-200, -20, 97],
  [20, 200, 89],
  ...Array.from({ length: 6 }, () => [2, 14, 1]),
] as const;

/** Arithmetic on numbers beyond this size is slow, so an answer may have only so much of it. */
const LARGE = 10n ** 150n;
const MOST_LARGE_RESULTS = 64;

const valuesOfLetters = new Map<string, Fraction[]>();

function valuesOf(letter: string): Fraction[] {
  const values =
    valuesOfLetters.get(letter) ??
    POINTS.map(([from, to, parts], i) => {
      const [random] = streamWords(["variable", letter, i]);
      return new Fraction(from * parts + 1 + (random % ((to - from) * parts - 1)), parts);
    });
  if (letter.length === 1) valuesOfLetters.set(letter, values);
  return values;
}

const { add, subtract, multiply, divide, real } = scalar;
const LN = real(Math.log);
const FUNCTIONS: Readonly<Record<string, (value: Scalar) => Scalar>> = {
  sin: real(Math.sin),
  cos: real(Math.cos),
  tan: real(Math.tan),
  cot: real((x) => 1 / Math.tan(x)),
  sec: real((x) => 1 / Math.cos(x)),
  csc: real((x) => 1 / Math.sin(x)),
  arcsin: real(Math.asin),
  arccos: real(Math.acos),
  arctan: real(Math.atan),
  sinh: real(Math.sinh),
  cosh: real(Math.cosh),
  tanh: real(Math.tanh),
  ln: LN,
  log: real(Math.log10),
  exp: (value) => scalar.power(scalar.constant(Math.E), value),
  abs: scalar.absolute,
};

/** For each opening bracket, its partner and what the pair does. */
const BRACKETS: Readonly<Record<string, [close: string, apply?: (value: Scalar) => Scalar]>> = {
  "(": [")"],
  "[": ["]"],
  "{": ["}"],
  "|": ["|", scalar.absolute],
  "⌊": ["⌋", (value) => (scalar.isExact(value) ? value.floor() : real(Math.floor)(value))],
  "⌈": ["⌉", (value) => (scalar.isExact(value) ? value.ceil() : real(Math.ceil)(value))],
};

const MIXED_NUMBER = /^(\d+) (?:frac \{ (\d+) \} (?:\{ (\d+) \}|(\d+))|(\d+) \/ (\d+))(?![\d.e])/;
const whole = (n: number) => [new Fraction(n)];

type Values = Formula["values"];

/** Recursive descent. Each rule gives the values of what it has read. */
class Parser {
  #at = 0;
  #largeResults = 0;
  #openBars = 0;
  #inFunction = false;

  constructor(private readonly tokens: readonly Token[]) {}

  read(): Values {
    const values = this.#sum();
    if (this.#next) throw new Unreadable();
    return values;
  }

  get #next(): Token | undefined {
    return this.tokens[this.#at];
  }

  #take(text: string): boolean {
    const isNext = this.#next?.text === text;
    if (isNext) this.#at++;
    return isNext;
  }

  #apply(f: (...args: Scalar[]) => Scalar, ...operands: Values[]): Values {
    return Array.from({ length: Math.max(1, ...operands.map(({ length }) => length)) }, (_, i) => {
      const args = operands.map((values) => values[i % values.length] ?? null);
      const value = args.includes(null) ? null : orNull(() => f(...(args as Scalar[])));
      const isLarge = [value, ...args].some(
        (each) => each && scalar.isExact(each) && (each.n > LARGE || each.d > LARGE),
      );
      if (isLarge && ++this.#largeResults > MOST_LARGE_RESULTS) throw new Unreadable();
      return value;
    });
  }

  /** A root of a negative number is imaginary, but one of a variable is meant only where it is real. */
  #power(base: Values, exponent: Values): Values {
    const hasVariable = base.length > 1 || exponent.length > 1;
    return this.#apply(
      (a, b) => {
        const value = scalar.power(a, b);
        if (hasVariable && scalar.isReal(a) && scalar.isReal(b) && !scalar.isReal(value)) throw new NoValue();
        return value;
      },
      base,
      exponent,
    );
  }

  #sum(): Values {
    let values = this.#term();
    for (;;) {
      if (this.#take("+")) values = this.#apply(add, values, this.#term());
      else if (this.#take("-")) values = this.#apply(subtract, values, this.#term());
      else return values;
    }
  }

  #signed(read: () => Values): Values {
    if (this.#take("-")) return this.#apply(subtract, whole(0), read());
    this.#take("+");
    return read();
  }

  /** Whether a factor follows with no sign before it. A number may not, since "5 6" is no product. */
  get #hasFactor(): boolean {
    const next = this.#next;
    if (!next || (next.text === "|" && this.#openBars > 0)) return false;
    return next.kind === "letter" || next.kind === "name" || Object.hasOwn(BRACKETS, next.text);
  }

  #term(): Values {
    const factor = () => this.#signed(() => this.#factor());
    let values = factor();
    for (;;) {
      if (this.#take("*")) values = this.#apply(multiply, values, factor());
      else if (this.#take("/")) values = this.#apply(divide, values, factor());
      else if (this.#hasFactor) values = this.#apply(multiply, values, this.#factor());
      else return values;
    }
  }

  #factor(): Values {
    let values = this.#mixedNumber() ?? this.#atom();
    if (this.#take("!")) values = this.#apply(scalar.factorial, values);
    if (this.#inFunction && this.#next?.unit?.family === "°") {
      this.#at++;
      return this.#apply(multiply, values, [scalar.constant(Math.PI / 180)]);
    }
    return this.#take("^") ? this.#power(values, this.#exponent()) : values;
  }

  #exponent(): Values {
    return this.#signed(() => {
      const values = this.#atom();
      return this.#take("^") ? this.#power(values, this.#exponent()) : values;
    });
  }

  #mixedNumber(): Values | undefined {
    if (this.#next?.kind !== "number") return undefined;
    const ahead = this.tokens.slice(this.#at, this.#at + 8).map(({ text }) => text);
    const match = MIXED_NUMBER.exec(ahead.join(" "));
    if (!match) return undefined;
    const [units = 0n, top = 0n, bottom = 0n] = match.slice(1).filter(Boolean).map(BigInt);
    // 2 3/2 may as well be a product.
    if (top >= bottom) throw new Unreadable();
    this.#at += match[0].split(" ").length;
    return this.#apply(add, [new Fraction(units)], [new Fraction(top, bottom)]);
  }

  #atom(): Values {
    const { kind, text } = this.tokens[this.#at++] ?? { kind: "word", text: "" };
    if (kind === "number") return this.#apply(() => (text.includes("(") ? repeating(text) : scalar.decimal(text)));
    if (text === "pi") return [scalar.constant(Math.PI)];
    if (text === "e") return [scalar.constant(Math.E)];
    if (text === "i") return [scalar.constant(0, 1)];
    if (kind === "letter") return valuesOf(text);
    if (text === "frac") return this.#apply(divide, this.#atom(), this.#atom());
    if (text === "binom") return this.#apply(scalar.binomial, this.#atom(), this.#atom());
    if (text === "sqrt") {
      const degree = this.#next?.text === "[" ? this.#atom() : whole(2);
      return this.#power(this.#atom(), this.#apply(divide, whole(1), degree));
    }
    if (Object.hasOwn(FUNCTIONS, text)) return this.#call(text);
    if (!Object.hasOwn(BRACKETS, text)) throw new Unreadable();
    const [close, apply] = BRACKETS[text]!;
    this.#openBars += Number(text === "|");
    const values = this.#sum();
    this.#openBars -= Number(text === "|");
    if (!this.#take(close)) throw new Unreadable();
    return apply ? this.#apply(apply, values) : values;
  }

  #call(name: string): Values {
    const base = name === "log" && this.#take("_") ? this.#atom() : undefined;
    const exponent = this.#take("^") ? this.#exponent() : undefined;
    const wasInFunction = this.#inFunction;
    this.#inFunction = true;
    const isBracketed = this.#next?.text === "(";
    let argument = isBracketed ? this.#atom() : this.#factor();
    while (!isBracketed && (this.#next?.kind === "letter" || this.#next?.text === "pi"))
      argument = this.#apply(multiply, argument, this.#factor());
    this.#inFunction = wasInFunction;

    const inverse = exponent?.length === 1 && exponent[0]?.valueOf() === -1 ? FUNCTIONS[`arc${name}`] : undefined;
    if (inverse) return this.#apply(inverse, argument);
    const values = base
      ? this.#apply((x, b) => divide(LN(x), LN(b)), argument, base)
      : this.#apply(FUNCTIONS[name]!, argument);
    return exponent ? this.#power(values, exponent) : values;
  }
}

/** The value of 0.1(6), in which the 6 repeats. */
function repeating(text: string): Scalar {
  const [, head = "", period = ""] = /^([\d.]+)\((\d{1,64})\)$/.exec(text) ?? [];
  if (period === "") throw new Unreadable();
  const step = 10n ** BigInt(head.length - head.indexOf(".") - 1) * (10n ** BigInt(period.length) - 1n);
  return add(scalar.decimal(`0${head}`), new Fraction(BigInt(period), step));
}

export function orNull<T>(work: () => T): T | null {
  try {
    return work();
  } catch (error) {
    if (error instanceof NoValue || error instanceof Unreadable) return null;
    throw error;
  }
}

const BASE = /^\d+ _ (?:(\d+)|\{ (\d+) \})$/;

/** The formula that all of `tokens` make, with a currency before it, or a scale and a unit after it. */
export function readFormula(tokens: readonly Token[]): Formula {
  const base = BASE.exec(tokens.map(({ text }) => text).join(" "));
  if (base) return { ...readFormula(tokens.slice(0, 1)), unit: loneUnit(`base ${base[1] ?? base[2]}`) };

  const body = [...tokens];
  const first = body[0]?.text === "-" ? 1 : 0;
  const hasFunction = body.some(({ text }) => Object.hasOwn(FUNCTIONS, text));
  const units = body.at(-1)?.unit && !(hasFunction && body.at(-1)!.unit!.family === "°") ? body.splice(-1) : [];
  if (body[first]?.unit) units.push(...body.splice(first, 1));
  if (units.some(({ unit }) => unit!.family !== units[0]!.unit!.family)) throw new Unreadable();
  const scales = body.splice(body.findLastIndex(({ kind }) => kind !== "scale") + 1);

  const size = scales.reduce((product, { text }) => product.mul(text), new Fraction(1));
  const values = new Parser(body).read().map((value) => (value && scales.length > 0 ? multiply(value, size) : value));
  if (values.every((value) => value === null)) throw new Unreadable();
  const isCalculation = body.some(
    ({ kind, text }, i) => (kind === "name" && text !== "frac") || (i > 0 && "+-*^!".includes(text)),
  );
  const operands = body.filter(({ kind }) => kind === "number").map(({ text }) => text);
  return { kind: "formula", values, unit: units[0]?.unit, ...(isCalculation && { operands }) };
}
