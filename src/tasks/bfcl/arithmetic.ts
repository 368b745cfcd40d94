/** Python's binary operators, on plain values. Each throws where Python would, or where a result would be huge. */
import { Foreign, isNumeric, MAX_DIGITS, Tuple, typeOf, type Value } from "./values.js";

const MAX_BITS = 4 * MAX_DIGITS;
const MAX_ITEMS = 10_000;

function refuse(why: string): never {
  throw new RangeError(why);
}

const bitsOf = (n: bigint) => (n < 0n ? -n : n).toString(2).length;
const intModulo = (a: bigint, b: bigint) => ((a % b) + b) % b;
const floatModulo = (a: number, b: number) => (a % b !== 0 && a < 0 !== b < 0 ? (a % b) + b : a % b);
const divisor = (b: number) => b || refuse("it divides by zero");
const small = (bits: number) => bits <= MAX_BITS || refuse("a number is too large");

const ON_INTS: Record<string, (a: bigint, b: bigint) => bigint | false> = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => small(bitsOf(a) + bitsOf(b)) && a * b,
  "//": (a, b) => (a - intModulo(a, b)) / b,
  "%": intModulo,
  "**": (a, b) => b >= 0n && small((bitsOf(a) - 1) * Number(b)) && a ** b,
  "<<": (a, b) => (b < 0n ? refuse("a shift is negative") : small(bitsOf(a) + Number(b)) && a << b),
  ">>": (a, b) => (b < 0n ? refuse("a shift is negative") : a >> b),
  "&": (a, b) => a & b,
  "|": (a, b) => a | b,
  "^": (a, b) => a ^ b,
};

const ON_FLOATS: Record<string, (a: number, b: number) => Value> = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / divisor(b),
  "//": (a, b) => Math.round((a - floatModulo(a, b)) / divisor(b)),
  "%": (a, b) => floatModulo(a, divisor(b)),
  "**"(a, b) {
    if (a < 0 && !Number.isInteger(b)) return new Foreign("a complex number");
    // V8 is a last bit off for some powers of ten, such as 10 ** -5.
    const power = a === 10 && Number.isSafeInteger(b) ? Number(`1e${b}`) : a ** b;
    return Number.isFinite(power) ? power : refuse("a number is too large");
  },
};

function onNumbers(operator: string, a: boolean | bigint | number, b: boolean | bigint | number): Value | undefined {
  const int = typeof a !== "number" && typeof b !== "number" && ON_INTS[operator]?.(BigInt(a), BigInt(b));
  if (typeof int !== "bigint") return ON_FLOATS[operator]?.(Number(a), Number(b));
  return typeof a === "boolean" && typeof b === "boolean" && "&|^".includes(operator) ? int === 1n : int;
}

const itemsOf = (value: Value) =>
  typeof value === "string" ? [...value] : value instanceof Tuple ? value.items : Array.isArray(value) && value;

function sizeOf(value: Value): number {
  const items = typeof value !== "string" && itemsOf(value instanceof Map ? [...value.values()] : value);
  if (!items) return typeof value === "string" ? value.length : 1;
  return items.reduce((size: number, item) => size + sizeOf(item), 1);
}

/** Joins or repeats strings, lists and tuples. */
function onSequences(operator: string, a: Value, b: Value): Value | undefined {
  if (operator === "*" && isNumeric(a)) return onSequences(operator, b, a);
  const first = itemsOf(a);
  if (!first) return undefined;
  let items: Value[];
  if (operator === "+" && typeOf(a) === typeOf(b)) items = [...first, ...(itemsOf(b) as Value[])];
  else if (operator === "*" && isNumeric(b) && typeof b !== "number") {
    if (Math.max(1, sizeOf(a)) * Number(b) > MAX_ITEMS) refuse("a value is too long");
    items = Array.from({ length: Math.max(0, Number(b)) }, () => first).flat();
  } else return undefined;
  if (items.length > MAX_ITEMS) refuse("a value is too long");
  return typeof a === "string" ? items.join("") : a instanceof Tuple ? new Tuple(items) : items;
}

export function applyOperator(operator: string, a: Value, b: Value): Value {
  const isComplex = (value: Value) => value instanceof Foreign && !/^[br]+["']/i.test(value.text);
  if ([a, b].some(isComplex) && [a, b].every((value) => isComplex(value) || isNumeric(value))) {
    if (["+", "-", "*", "/", "**"].includes(operator)) return new Foreign("a complex number");
  }
  const result = isNumeric(a) && isNumeric(b) ? onNumbers(operator, a, b) : onSequences(operator, a, b);
  return result ?? refuse(`${operator} does not apply to ${typeOf(a)} and ${typeOf(b)}`);
}

export function applySign(sign: string, value: Value): Value {
  if (value instanceof Foreign && sign !== "~") return applyOperator("*", value, 1n);
  if (!isNumeric(value)) refuse(`${sign} does not apply to ${typeOf(value)}`);
  return sign === "~" ? applyOperator("^", value, -1n) : applyOperator("*", value, sign === "-" ? -1n : 1n);
}
