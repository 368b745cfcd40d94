/** A comparison as text for people. */
import { type Difference, formatDifference, formatP, isShare, type Metric } from "../eval/analysis/compare.js";
import { LEVEL_NAMES, type Level } from "../eval/analysis/groups.js";
import type { ComparedEvaluations } from "../run/commands/compare.js";
import { formatScore } from "../run/folder/results.js";
import { groupTable, shown } from "./analysis-text.js";
import { table } from "./tables.js";

const TEST_NAMES: Record<Difference["test"], string> = {
  mcnemar: "the exact McNemar test",
  paired_t: "the paired t test",
  seeds: "a t test over both problems and seeds",
};

function differenceTable(title: string, metric: Metric, groups: (readonly [string, Difference])[]): string {
  const turns = isShare(metric) ? ["fixed", "broken"] : ["higher", "lower"];
  return groupTable(
    [title, "problems", "A", "B", ...turns, "B - A", "95% interval", "p", ""],
    groups.map(([name, group]) => [
      name,
      String(group.total),
      formatScore(metric, group.a),
      formatScore(metric, group.b),
      String(group.fixed),
      String(group.broken),
      formatDifference(metric, group.difference),
      group.interval?.map((end) => formatDifference(metric, end)).join(" to ") ?? "-",
      group.p_value === null ? "-" : formatP(group.p_value),
      group.verdict,
    ]),
  );
}

function sideLine({ evaluations, runs, metric }: ComparedEvaluations, side: "a" | "b"): string {
  const { scores } = runs[side];
  const spread = scores.length > 1 ? ` (${scores.map((score) => formatScore(metric, score)).join(", ")})` : "";
  return `${side.toUpperCase()}: ${evaluations[side].map(({ folder }) => folder).join(", ")}${spread}`;
}

function categoryTable({ categories }: ComparedEvaluations): string[] {
  const entries = Object.entries(categories);
  if (entries.every(([, { a, b }]) => a + b === 0)) return [];
  const count = (value: number) => String(Number(value.toFixed(1)));
  const rows = entries.map(([name, { a, b, fixed, broken }]) => [name, ...[a, b, fixed, broken].map(count)]);
  return [table([["errors", "in A", "in B", "fixed by B", "new in B"], ...rows])];
}

export function comparisonText(compared: ComparedEvaluations): string {
  const { metric, difficulty, by_column, conclusion, notes, test } = compared;
  const levels = Object.entries(difficulty ?? {}).map(
    ([level, group]) => [LEVEL_NAMES[level as Level], group] as const,
  );
  const hasGroups = levels.length > 0 || Object.keys(by_column).length > 0;
  const caution = hasGroups ? " Each row is tested alone, so about one in 20 can look real by chance." : "";
  return [
    `${sideLine(compared, "a")}\n${sideLine(compared, "b")}`,
    conclusion,
    differenceTable(metric, metric, [["all", compared], ...levels]),
    ...Object.entries(compared.other_metrics).map(([name, all]) => differenceTable(shown(name), name, [["all", all]])),
    ...Object.entries(by_column).map(([name, groups]) =>
      differenceTable(
        shown(name),
        metric,
        groups.map((group) => [shown(group.value), group]),
      ),
    ),
    ...categoryTable(compared),
    [`p is from ${TEST_NAMES[test]}.${caution}`, ...notes].join("\n"),
  ].join("\n\n");
}
