/**
 * The arithmetic behind answers. Rational values are exact. Any other is a complex double with a bound on its error, so
 * that no tolerance has to be guessed.
 */
import { createRequire } from "node:module";
import type { Complex } from "complex.js";
import Fraction from "fraction.js";
import { sum } from "../../../support/numbers.js";

interface Rounded {
  z: Complex;
  error: number;
}
export type Scalar = Fraction | Rounded;

/** Thrown for what is undefined, such as 1/0, or too large to work out. */
export class NoValue extends Error {}

/** Four units in the last place of a double. */
const ROUNDING = 2 ** -50;
/** A value with more error than this, as after 10^30·π − 10^30·π, equals nothing. */
const MOST_ERROR = 1e-9;
const MOST_DIGITS = 1300;
const LARGEST = 10n ** BigInt(MOST_DIGITS);
const MOST_FACTORS = 500n;

let library: typeof Complex | undefined;
function complex(re: number, im = 0): Complex {
  library ??= createRequire(import.meta.url)("complex.js") as typeof Complex;
  return new library(re, im);
}

export const isExact = (value: Scalar) => value instanceof Fraction;
const isWhole = (value: Scalar): value is Fraction => isExact(value) && value.d === 1n;
export const isReal = (value: Scalar) => isExact(value) || Math.abs(value.z.im) <= value.error;
export const realPart = (value: Scalar) => (isExact(value) ? value.valueOf() : value.z.re);

function noValue(): never {
  throw new NoValue();
}

const bounded = (value: Fraction) => (value.n < LARGEST && value.d < LARGEST ? value : noValue());

export const constant = (re: number, im = 0, error = ROUNDING): Scalar => ({
  z: complex(re, im),
  error: error * Math.hypot(re, im),
});

function asRounded(value: Scalar): Rounded {
  if (!isExact(value)) return value;
  const near = value.valueOf();
  if (!Number.isFinite(near) || (near === 0 && value.n > 0n)) noValue();
  return { z: complex(near), error: value.d === 1n && Number.isSafeInteger(near) ? 0 : ROUNDING * Math.abs(near) };
}

/** Works `f` out in doubles. Its error is its own rounding, and how far the error of each argument moves it. */
function rounded(f: (...args: Complex[]) => Complex, ...args: Scalar[]): Scalar {
  const inputs = args.map(asRounded);
  const points = inputs.map(({ z }) => z);
  const z = f(...points);
  const moves = inputs.map(({ z: point, error }, i) => {
    const moved = point.isZero() ? complex(error) : point.mul(1 - error / point.abs());
    return z.sub(f(...points.with(i, moved))).abs();
  });
  const error = sum(moves) + ROUNDING * z.abs();
  return z.isFinite() && Number.isFinite(error) ? { z, error } : noValue();
}

/** A decimal such as `12.5e3`. One with 15 to 17 digits may be a double that was printed, and counts as rounded. */
export function decimal(text: string): Scalar {
  const [digits = "", exponent = "0"] = text.split("e");
  const [whole = "", places = ""] = digits.split(".");
  const given = places.replace(/0{1,64}$/, "");
  const mayBeDouble = given.length - Number(exponent) >= 6 && /^0*[1-9]\d{14,16}$/.test(whole + given);
  if (mayBeDouble) return constant(Number(text), 0, 5e-15);
  const shift = BigInt(Number(exponent) - places.length);
  const value = BigInt(whole + places);
  return bounded(shift < 0n ? new Fraction(value, 10n ** -shift) : new Fraction(value * 10n ** shift));
}

const operation = (name: "add" | "sub" | "mul" | "div") => (a: Scalar, b: Scalar) => {
  if (name === "div" && isExact(b) && b.n === 0n) noValue();
  return isExact(a) && isExact(b) ? bounded(a[name](b)) : rounded((x, y) => x[name](y), a, b);
};
export const add = operation("add");
export const subtract = operation("sub");
export const multiply = operation("mul");
export const divide = operation("div");

/** An odd root of a negative number is the real one. */
export function power(base: Scalar, exponent: Scalar): Scalar {
  if (isExact(base) && base.n === 0n) return isReal(exponent) && realPart(exponent) > 0 ? base : noValue();
  if (isExact(base) && isWhole(exponent)) {
    const digits = Math.log10(Math.max(Number(base.n), Number(base.d))) * Number(exponent.n);
    return digits < MOST_DIGITS ? base.pow(exponent) : noValue();
  }
  if (isExact(exponent) && exponent.d % 2n === 1n && isReal(base) && realPart(base) < 0) {
    const size = power(absolute(base), exponent);
    return exponent.n % 2n === 0n ? size : subtract(new Fraction(0), size);
  }
  const result = rounded((x, y) => x.pow(y), base, exponent);
  return asRounded(result).z.isZero() ? noValue() : result;
}

export const absolute = (value: Scalar) => (isExact(value) ? value.abs() : rounded((z) => complex(z.abs()), value));

/** n (n − 1) … with `count` factors. */
function falling(n: Scalar, count: Scalar): Scalar {
  if (!isWhole(n) || !isWhole(count) || count.s < 0n || count.n > MOST_FACTORS || n.n > 10n ** 9n) noValue();
  const factors = Array.from({ length: Number(count.n) }, (_, i) => n.s * n.n - BigInt(i));
  return bounded(new Fraction(factors.reduce((product, factor) => product * factor, 1n)));
}
export const factorial = (n: Scalar) => falling(n, n);
export const binomial = (n: Scalar, k: Scalar) => divide(falling(n, k), factorial(k));

/** A function of real numbers alone. */
export const real = (f: (x: number) => number) => (value: Scalar) =>
  isReal(value) ? rounded((z) => complex(f(z.re)), value) : noValue();

export function isEqual(a: Scalar, b: Scalar): boolean {
  if (isExact(a) && isExact(b)) return a.equals(b);
  if (![a, b].every((each) => Number.isFinite(realPart(each)) && (realPart(each) !== 0 || !isExact(each) || !each.n)))
    return false;
  const [x, y] = [asRounded(a), asRounded(b)];
  const error = x.error + y.error;
  return x.z.sub(y.z).abs() <= error && error <= MOST_ERROR * Math.max(1, x.z.abs());
}
