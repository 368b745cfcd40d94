/** Scores as the terminal and the report both show them. */

import { isShare } from "../eval/analysis/compare.js";
import { describeTotal, type Summary } from "../eval/summary.js";
import type { Metrics } from "../scoring/grade.js";
import { percent } from "../support/numbers.js";

export function formatScore(metric: string, value: number): string {
  return isShare(metric) ? percent(value) : value.toFixed(3);
}

export function intervalText(metric: string, interval: readonly number[] | null | undefined): string | undefined {
  return interval?.map((end) => formatScore(metric, end)).join(" to ");
}

type Column = [title: string, cell: (summary: Summary) => string];

/** In maths, accuracy goes by the marked answer, and `lenient` also takes the last number. */
const MATH_COLUMNS: Column[] = [
  ["lenient", (s) => percent(s.lenient_accuracy)],
  ["format", (s) => percent(s.format_rate)],
];

const EPISODE_COLUMNS: Column[] = [
  ["turns", (s) => s.episodes?.mean_turns?.toFixed(1) ?? "-"],
  ["calls", (s) => s.episodes?.mean_tool_calls?.toFixed(1) ?? "-"],
  ["call errors", (s) => percent(s.episodes?.tool_error_share)],
  ["faults", (s) => String(s.episodes?.faults ?? "-")],
];

function metricColumn(name: keyof Metrics): Column {
  const format = (value?: number) => (name === "json" || name === "f1" ? (value?.toFixed(3) ?? "-") : percent(value));
  return [name.replace("json_", ""), (s) => format(s.metrics?.[name])];
}

/** A column for each term of the reward that has none yet. */
function termColumns({ reward_terms = {}, metrics = {} }: Summary): Column[] {
  return Object.keys(reward_terms)
    .filter((name) => name !== "accuracy" && !Object.hasOwn(metrics, name))
    .map((name) => [name, (s) => s.reward_terms[name]?.toFixed(3) ?? "-"]);
}

/** A heading row, and a row for each named summary, with the columns of their task. */
export function scoreRows(summaries: readonly [string, Summary][]): string[][] {
  const { k, metrics, episodes } = summaries[0]![1];
  const accuracy: Column[] = [
    ["accuracy", (s) => percent(s.accuracy)],
    ["95% interval", (s) => intervalText("accuracy", s.accuracy_interval) ?? "-"],
  ];
  if (k > 1) accuracy.push([`accuracy@${k}`, (s) => percent(s.accuracy_at_k)]);
  const columns: Column[] = [
    ...(summaries.some(([, summary]) => summary.accuracy !== null) ? accuracy : []),
    ...(metrics ? (Object.keys(metrics) as (keyof Metrics)[]).map(metricColumn) : MATH_COLUMNS),
    ...(episodes ? EPISODE_COLUMNS : []),
    ["cut off", (s) => percent(s.cut_off_share)],
    ["tokens", (s) => s.mean_tokens?.toFixed(0) ?? "-"],
    ...termColumns(summaries[0]![1]),
    ["reward", (s) => s.mean_reward?.toFixed(3) ?? "-"],
  ];
  if (summaries.some(([, { reward_interval }]) => reward_interval))
    columns.push(["95% interval", (s) => intervalText("reward", s.reward_interval) ?? "-"]);
  columns.push(["problems", describeTotal]);
  if (summaries.some(([, { failed_requests }]) => failed_requests))
    columns.push(["no reply", (s) => String(s.failed_requests ?? 0)]);
  if (summaries.some(([, { precision = "bf16" }]) => precision !== "bf16"))
    columns.push(["precision", (s) => s.precision ?? "-"]);
  return [
    ["model", ...columns.map(([title]) => title)],
    ...summaries.map(([name, summary]) => [name, ...columns.map(([, cell]) => cell(summary))]),
  ];
}

/** A smaller gain is not worth a remark. */
const LEAST_GAIN = 0.02;

/**
 * A sentence on each model whose gain in accuracy over the first one is mostly format: over half of it is gone when
 * answers that are not marked count too.
 */
export function formatGainNotes([first, ...later]: readonly [string, Summary][]): string[] {
  const lenientOf = ({ lenient_accuracy, metrics }: Summary) =>
    lenient_accuracy ?? metrics?.lenient ?? metrics?.json_inside ?? Number.NaN;
  const points = (share: number) => `${share < 0 ? "" : "+"}${(100 * share).toFixed(1)}`;
  return later.flatMap(([name, summary]) => {
    const [baseName, base] = first!;
    const gain = (summary.accuracy ?? 0) - (base.accuracy ?? 0);
    const lenientGain = lenientOf(summary) - lenientOf(base);
    if (!(gain >= LEAST_GAIN && lenientGain < gain / 2)) return [];
    return (
      `The gain of ${name} over ${baseName} is mostly format: ${points(gain)} points, but ${points(lenientGain)} ` +
      (summary.metrics?.json_inside === undefined
        ? "when right answers that are not marked count too (lenient)."
        : "when right values inside a fence or prose count too.")
    );
  });
}
