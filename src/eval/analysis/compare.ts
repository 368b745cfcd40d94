/** Compares two sides problem by problem. Each side is one evaluation, or several that differ by their seed. */
import { InputError } from "../../support/errors.js";
import { groupBy } from "../../support/groups.js";
import { mean } from "../../support/numbers.js";
import {
  differencesOf,
  type PairedTest,
  pairedTest,
  type Scores,
  SIGNIFICANCE,
  varianceOf,
} from "../../support/statistics.js";
import { option } from "../../support/wording.js";
import type { Sample } from "../../tasks/sample.js";
import { categoriesOf } from "./analyze.js";
import { diagnoser, type ErrorCategory, isMath } from "./diagnose.js";
import { groupByColumn, LEVELS, type Level, levelOf } from "./groups.js";
import { pairProblems } from "./pairing.js";

/** `accuracy`, `lenient_accuracy`, `reward`, one of a task's metrics such as `f1`, or the name of a term of the reward. */
export type Metric = string;

/** B against A on a set of problems. */
export interface Difference extends PairedTest {
  total: number;
  /** Each side's mean score. */
  a: number;
  b: number;
  /** B less A. */
  difference: number;
  /** The problems on which B scores higher than A, and lower. With several runs, by each side's mean. */
  fixed: number;
  broken: number;
  /** `noise` unless `p_value` is below 0.05. */
  verdict: "better" | "worse" | "noise";
}

/** Wrong answers of one category. With several runs, each count is a mean over them. */
export interface CategoryChange {
  a: number;
  b: number;
  /** A's errors of this category that B gets right. */
  fixed: number;
  /** B's errors of this category that A gets right. */
  broken: number;
}

export interface Comparison extends Difference {
  metric: Metric;
  /** The verdict in plain words. */
  conclusion: string;
  /** Each run's score on the shared problems, and their standard deviation where there are several. */
  runs: Record<"a" | "b", { scores: number[]; deviation: number | null }>;
  /** The levels that have problems. Null without reference solutions. */
  difficulty: Partial<Record<Level, Difference>> | null;
  /** `unclassified` is there if some error's category cannot be told. */
  categories: Partial<Record<ErrorCategory | "unclassified", CategoryChange>>;
  /** Lenient accuracy, token F1 and each term of the reward, other than `metric`, on the problems that have it on both sides. */
  other_metrics: Record<Metric, Difference>;
  by_column: Record<string, (Difference & { value: string })[]>;
  /** As A's first run names them. */
  fixed_ids: string[];
  broken_ids: string[];
  notes: string[];
}

export interface CompareSamplesOptions {
  /** By default accuracy, or reward where the problems have no answers. */
  metric?: Metric;
  /** Columns of the data to break the difference down by. */
  by?: readonly string[];
}

/** One problem's sample in every run of each side. */
interface Pair {
  a: Sample[];
  b: Sample[];
  /** The problem, with what any run recorded of it. */
  problem: Sample;
}

export function scoreOf(sample: Sample, metric: Metric): number | null {
  const { correct, lenient_correct, reward, metrics = {}, reward_terms = {} } = sample;
  if (metric === "lenient_accuracy") return typeof lenient_correct === "boolean" ? Number(lenient_correct) : null;
  if (metric === "accuracy") return correct === null ? null : Number(correct);
  const score = metric === "reward" ? reward : (Reflect.get(metrics, metric) ?? reward_terms[metric]);
  return typeof score === "number" ? score : null;
}

function scoresOf(pairs: readonly Pair[], side: "a" | "b", metric: Metric): Scores {
  return pairs[0]![side].map((_, run) => pairs.map((pair) => scoreOf(pair[side][run]!, metric)!));
}

function differenceOf(pairs: readonly Pair[], metric: Metric): Difference {
  const [a, b] = [scoresOf(pairs, "a", metric), scoresOf(pairs, "b", metric)];
  const differences = differencesOf(a, b);
  const difference = mean(differences);
  const test = pairedTest(a, b);
  const isClear = test.p_value !== null && test.p_value < SIGNIFICANCE;
  return {
    total: pairs.length,
    a: mean(a.map(mean)),
    b: mean(b.map(mean)),
    difference,
    ...test,
    fixed: differences.filter((each) => each > 0).length,
    broken: differences.filter((each) => each < 0).length,
    verdict: !isClear ? "noise" : difference > 0 ? "better" : "worse",
  };
}

function otherMetrics(pairs: readonly Pair[], main: Metric): Comparison["other_metrics"] {
  const names = new Set([
    "lenient_accuracy",
    "f1",
    ...pairs.flatMap(({ problem }) => Object.keys(problem.reward_terms ?? {})),
  ]);
  const others = [...names].filter((name) => ![main, "accuracy", "reward"].includes(name));
  return Object.fromEntries(
    others.flatMap((name) => {
      const isScored = (sample: Sample) => scoreOf(sample, name) !== null;
      const scored = pairs.filter(({ a, b }) => a.every(isScored) && b.every(isScored));
      return scored.length > 0 ? [[name, differenceOf(scored, name)]] : [];
    }),
  );
}

function categoryChanges(pairs: readonly Pair[]): Comparison["categories"] {
  const none = (): CategoryChange => ({ a: 0, b: 0, fixed: 0, broken: 0 });
  const categories = categoriesOf(pairs.map(({ problem }) => problem));
  const changes: Comparison["categories"] = Object.fromEntries(categories.map((category) => [category, none()]));
  for (const pair of pairs) {
    const diagnose = diagnoser(pair.problem);
    for (const [side, other, turned] of [
      ["a", "b", "fixed"],
      ["b", "a", "broken"],
    ] as const) {
      const rightThere = mean(pair[other].map(({ correct }) => Number(correct)));
      for (const sample of pair[side].filter(({ correct }) => correct === false)) {
        const category = diagnose(sample).category ?? "unclassified";
        changes[category] ??= none();
        changes[category][side] += 1 / pair[side].length;
        changes[category][turned] += rightThere / pair[side].length;
      }
    }
  }
  return changes;
}

/** Whether a metric is a share of problems, and so is shown in per cent. */
export const isShare = (metric: Metric) => ["accuracy", "lenient_accuracy", "exact"].includes(metric);

/** A difference with its sign: in percentage points for a share. */
export function formatDifference(metric: Metric, value: number): string {
  return `${value < 0 ? "-" : "+"}${isShare(metric) ? Math.abs(100 * value).toFixed(1) : Math.abs(value).toFixed(3)}`;
}

export function formatP(p: number): string {
  return p < 0.001 ? "< 0.001" : p.toFixed(3);
}

function conclusionOf({ verdict, difference, interval, p_value, fixed, broken }: Difference, metric: Metric): string {
  if (fixed + broken === 0)
    return "A and B score the same on every problem: there is no difference to tell from noise.";
  const change = `${formatDifference(metric, difference)}${isShare(metric) ? " points" : ""} of ${metric}`;
  if (interval === null) return `The difference, ${change}, cannot be told from noise: there are too few problems.`;
  const range = interval.map((end) => formatDifference(metric, end)).join(" to ");
  const p = `p ${p_value! < 0.001 ? "" : "= "}${formatP(p_value!)}`;
  return verdict === "noise"
    ? `The difference, ${change}, is not significant and may be noise: anything from ${range} fits these results (${p}).`
    : `B is ${verdict} than A: ${change}, with a 95% interval of ${range} (${p}).`;
}

function seedNotes(a: number, b: number): string[] {
  const few =
    a === 2 || b === 2 ? ["Two seeds say little about how far seeds vary. Three or more on a side are safer."] : [];
  if (a > 1 && b > 1) return few;
  const which = a === b ? "Each side is one run" : `${a === 1 ? "A" : "B"} is one run`;
  return [`${which}, so the interval does not cover how it would turn out with another training seed.`, ...few];
}

/** Compares B with A on the problems that all their runs share. Each side is a list of runs' samples. */
export function compareSamples(
  a: readonly (readonly Sample[])[],
  b: readonly (readonly Sample[])[],
  options: CompareSamplesOptions = {},
): Comparison {
  if (a.length === 0 || b.length === 0) throw new InputError("A side has no evaluation. Give each at least one.");
  const runs = [...a, ...b];
  const shared = pairProblems(runs);
  if (new Set(shared[0]!.map(isMath)).size > 1) {
    throw new InputError("Some of the evaluations are of a maths task and some are not. Evaluate them as one task.");
  }
  const metric = options.metric ?? (shared.some(([first]) => first!.correct !== null) ? "accuracy" : "reward");
  const pairs = shared
    .filter((samples) => samples.every((sample) => scoreOf(sample, metric) !== null))
    .map((samples) => {
      const solution = samples.find((sample) => sample.solution)?.solution;
      const columns = samples.find((sample) => sample.columns)?.columns;
      return {
        a: samples.slice(0, a.length),
        b: samples.slice(a.length),
        problem: { ...samples[0]!, solution, columns },
      };
    });
  if (pairs.length === 0) {
    const { metrics, reward_terms } = shared[0]![0]!;
    const names = new Set(["accuracy", "reward", ...Object.keys({ ...metrics, ...reward_terms })]);
    const others = [...names].filter((name) => name !== metric).join(", ");
    throw new InputError(
      `No problem has its ${metric} on both sides. Give ${option("metric")} one of these: ${others}.`,
    );
  }

  const notes = seedNotes(a.length, b.length);
  if (runs.some((run) => run.length > shared.length)) {
    const sizes = runs.map((run) => run.length).join(", ");
    notes.unshift(
      `The evaluations have ${sizes} problems. Only the ${shared.length} that all of them have are compared.`,
    );
  }
  if (pairs.length < shared.length) {
    notes.unshift(
      `Left out: ${shared.length - pairs.length} of ${shared.length} problems, for which some run has no ${metric}.`,
    );
  }

  const overall = differenceOf(pairs, metric);
  const scores = { a: scoresOf(pairs, "a", metric), b: scoresOf(pairs, "b", metric) };
  const differences = differencesOf(scores.a, scores.b);
  const idsWith = (sign: number) =>
    pairs.filter((_, i) => Math.sign(differences[i]!) === sign).map(({ problem }) => problem.id);
  const runsOf = (side: Scores) => {
    const means = side.map(mean);
    return { scores: means, deviation: side.length > 1 ? Math.sqrt(varianceOf(means)) : null };
  };
  const levels = groupBy(pairs, ({ problem }) => levelOf(problem));
  const byLevel = LEVELS.filter((level) => levels.has(level)).map((level) => [
    level,
    differenceOf(levels.get(level)!, metric),
  ]);
  const byColumn = (name: string) =>
    groupByColumn(pairs, name, ({ problem }) => problem).map(([value, group]) => ({
      value,
      ...differenceOf(group, metric),
    }));
  return {
    metric,
    ...overall,
    conclusion: conclusionOf(overall, metric),
    runs: { a: runsOf(scores.a), b: runsOf(scores.b) },
    difficulty: byLevel.length > 0 ? Object.fromEntries(byLevel) : null,
    categories: categoryChanges(pairs),
    other_metrics: otherMetrics(pairs, metric),
    by_column: Object.fromEntries((options.by ?? []).map((name) => [name, byColumn(name)])),
    fixed_ids: idsWith(1),
    broken_ids: idsWith(-1),
    notes,
  };
}
