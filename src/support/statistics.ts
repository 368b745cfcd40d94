/** Tests and intervals for the difference between two sides that answered the same problems. */
import { createRequire } from "node:module";
import { mean, sum } from "./numbers.js";

export type Interval = [low: number, high: number];

/** A side's scores: a list for each run, with the problems in one order. */
export type Scores = readonly (readonly number[])[];

export interface PairedTest {
  /** `mcnemar` is exact. `seeds` is a t test over both problems and runs. */
  test: "mcnemar" | "paired_t" | "seeds";
  /** The 95% interval of B less A. It holds 0 just when `p_value` is 0.05 or more. Null if too little is known. */
  interval: Interval | null;
  /** Two-sided. */
  p_value: number | null;
}

export const SIGNIFICANCE = 0.05;
const TAIL = SIGNIFICANCE / 2;
/** Scores that are closer than this, such as means of the same numbers in another order, are equal. */
const ROUNDING = 1e-12;

/** The regularised incomplete beta function, and its inverse. */
type Cephes = Record<"incbet" | "incbi", (a: number, b: number, x: number) => number>;

let loaded: Cephes | undefined;
/** Loaded at first use. Its CommonJS build is ready at once, where its ES module has to be awaited. */
function cephes(): Cephes {
  loaded ??= createRequire(import.meta.url)("cephes") as Cephes;
  return loaded;
}

/** The distribution function of Beta(a, b), where a = 0 is the constant 0. */
function betaCdf(a: number, b: number, x: number): number {
  if (x < 0 || x >= 1) return Number(x >= 1);
  return a === 0 ? 1 : cephes().incbet(a, b, x);
}

/** The least x of [low, high] at which a rising function reaches `target`. */
function solve(rising: (x: number) => number, target: number, low: number, high: number): number {
  let [below, above] = [low, high];
  for (let i = 0; i < 32; i++) {
    const middle = (below + above) / 2;
    if (rising(middle) < target) below = middle;
    else above = middle;
  }
  return below === low ? low : above;
}

const QUANTILES = 200;

/**
 * The lower end of Fay and Lumbard's melded interval, which agrees with the exact test. The difference is
 * T(2B − 1), where T is the share of problems that change and B the share of those that go up.
 */
function meldedLow(up: number, down: number, total: number): number {
  const changed = up + down;
  const isAboveZero = betaCdf(up, down + 1, 0.5) < TAIL;
  const [a, b] = isAboveZero ? [changed, total - changed + 1] : [changed + 1, total - changed];
  if (up === 0) return b === 0 ? -1 : -cephes().incbi(a, b, 1 - TAIL);
  // The quantiles crowd towards both tails, by u = sin²(angle), and each is weighted by its stretch of u.
  const angles = Array.from({ length: QUANTILES }, (_, i) => (Math.PI / 2) * ((i + 0.5) / QUANTILES));
  const weights = angles.map((angle) => Math.sin(2 * angle));
  const shares = angles.map((angle) => (b === 0 ? 1 : cephes().incbi(a, b, Math.sin(angle) ** 2)));

  const whole = sum(weights);
  const cdf = (x: number) => sum(shares.map((t, i) => weights[i]! * betaCdf(up, down + 1, (1 + x / t) / 2))) / whole;
  return isAboveZero ? solve(cdf, TAIL, 0, 1) : solve(cdf, TAIL, -1, 0);
}

/** The exact McNemar test, of `total` problems of which `up` were fixed and `down` broken. */
export function mcnemar(up: number, down: number, total: number): PairedTest {
  return {
    test: "mcnemar",
    interval: [meldedLow(up, down, total), 0 - meldedLow(down, up, total)],
    p_value: Math.min(1, 2 * betaCdf(Math.max(up, down), Math.min(up, down) + 1, 0.5)),
  };
}

function tTest(test: PairedTest["test"], difference: number, variance: number, freedom: number): PairedTest {
  if (!(variance > 0 && freedom > 0)) return { test, interval: null, p_value: null };
  const critical = Math.sqrt(freedom * (1 / cephes().incbi(freedom / 2, 0.5, SIGNIFICANCE) - 1));
  const margin = critical * Math.sqrt(variance);
  const p_value = betaCdf(freedom / 2, 0.5, freedom / (freedom + difference ** 2 / variance));
  return { test, interval: [difference - margin, difference + margin], p_value };
}

/** The sample variance, or 0 of one value. */
export function varianceOf(values: readonly number[]): number {
  const centre = mean(values);
  return sum(values.map((value) => (value - centre) ** 2)) / Math.max(1, values.length - 1);
}

/** The 95% t interval of a mean. Null where the values do not vary. */
export function meanInterval(values: readonly number[]): Interval | null {
  return tTest("paired_t", mean(values), varianceOf(values) / values.length, values.length - 1).interval;
}

/** Each problem's mean over a side's runs. */
export function problemMeans(side: Scores): number[] {
  return side[0]!.map((_, problem) => mean(side.map((run) => run[problem]!)));
}

/** Each problem's score on side B less that on side A. */
export function differencesOf(a: Scores, b: Scores): number[] {
  const before = problemMeans(a);
  return problemMeans(b).map((after, i) => (Math.abs(after - before[i]!) < ROUNDING ? 0 : after - before[i]!));
}

/**
 * Problems and runs are both taken as random draws, as in a two-way analysis of variance. The spread over problems
 * already holds the noise of single answers, so a side's runs add only the part of their spread that goes beyond it.
 * The degrees of freedom are Satterthwaite's.
 */
function seedsTest(sides: readonly Scores[], differences: readonly number[]): PairedTest {
  const problems = differences.length;
  const parts = sides
    .filter(({ length }) => length > 1)
    .map((side) => {
      const centres = problemMeans(side);
      const residual = sum(side.map((run) => varianceOf(run.map((score, i) => score - centres[i]!))));
      const freedom = side.length - 1;
      return {
        overRuns: varianceOf(side.map(mean)) / side.length,
        noise: residual / (freedom * problems * side.length),
        freedom,
      };
    });
  const overProblems = Math.max(varianceOf(differences) / problems, sum(parts.map(({ noise }) => noise)));
  const variance = overProblems + sum(parts.map(({ overRuns, noise }) => Math.max(0, overRuns - noise)));
  const doubt = overProblems ** 2 / (problems - 1) + sum(parts.map(({ overRuns, freedom }) => overRuns ** 2 / freedom));
  return tTest("seeds", mean(differences), variance, Math.max(1, variance ** 2 / doubt));
}

/**
 * Tests B against A, on one or more problems. The test is exact where every problem that changes does so by the same
 * amount, as with right and wrong answers, and the seeds add nothing to that.
 */
export function pairedTest(a: Scores, b: Scores): PairedTest {
  const differences = differencesOf(a, b);
  const changes = differences.filter((difference) => difference !== 0);
  const size = Math.abs(changes[0] ?? 1);
  const isEven = changes.every((change) => Math.abs(Math.abs(change) - size) < ROUNDING);
  const runsAgree = (side: Scores) => side.every((run) => run.every((score, i) => score === side[0]![i]));
  const isBinary = [...a, ...b].every((run) => run.every((score) => score === 0 || score === 1));
  if (isEven && runsAgree(a) && runsAgree(b)) {
    // Rewards that never change give no size for a change to have.
    if (changes.length === 0 && !isBinary) return { test: "mcnemar", interval: null, p_value: 1 };
    const up = changes.filter((change) => change > 0).length;
    const { interval, ...test } = mcnemar(up, changes.length - up, differences.length);
    return { ...test, interval: [size * interval![0], size * interval![1]] };
  }
  if (a.length === 1 && b.length === 1)
    return tTest("paired_t", mean(differences), varianceOf(differences) / differences.length, differences.length - 1);
  const { interval, ...test } = seedsTest([a, b], differences);
  const most = isBinary ? 1 : Infinity;
  return { ...test, interval: interval && [Math.max(-most, interval[0]), Math.min(most, interval[1])] };
}

const Z_95 = 1.959963984540054;

export function wilsonInterval(successes: number, trials: number): [number, number] {
  const square = Z_95 ** 2;
  const low = (count: number) => {
    const spread = Z_95 * Math.sqrt((count * (trials - count)) / trials + square / 4);
    return count === 0 ? 0 : (count + square / 2 - spread) / (trials + square);
  };
  return [low(successes), 1 - low(trials - successes)];
}
