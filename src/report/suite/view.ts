/** A suite's result in the words and rows that the terminal, Markdown and JUnit XML share. */

import { formatDifference, formatP } from "../../eval/analysis/compare.js";
import { percent } from "../../support/numbers.js";
import type { CaseResult } from "../../tasks/suite/checks.js";
import type { SuiteResult, Tally } from "../../tasks/suite/results.js";

export function verdictOf({ ok, objections, failed, baseline, saved_baseline }: SuiteResult): string {
  if (!ok) return `Failed: ${objections.map(({ message }) => message).join("; ")}.`;
  if (failed === 0) return "Passed.";
  const why = saved_baseline ? "the baseline now accepts" : baseline ? "are no regression" : "min_pass_rate allows";
  return `Passed, with failures that ${why}.`;
}

/** A heading, the whole suite, and each tag as `quote` shows it. */
export function tallyRows(result: SuiteResult, quote: (text: string) => string): string[][] {
  const row = (name: string, tally: Tally) => [
    name,
    ...[tally.total, tally.passed, tally.failed, tally.errors].map(String),
    percent(tally.pass_rate),
    tally.pass_rate_interval.map(percent).join(" to "),
    tally.mean_score?.toFixed(3) ?? "-",
  ];
  return [
    ["tag", "cases", "passed", "failed", "errors", "pass rate", "95% interval", "mean score"],
    row("(all)", result),
    ...result.tags.map((tally) => row(quote(tally.tag), tally)),
  ];
}

const MOST_NAMES = 10;

/** Sentences on the baseline and the judge. */
export function notesOn({ baseline, saved_baseline, judge }: SuiteResult, quote: (text: string) => string): string[] {
  const notes: string[] = [];
  if (baseline?.pass_rate) {
    const { compared, pass_rate, mean_score, interval, p_value } = baseline;
    const range = interval!.map((end) => formatDifference("accuracy", end)).join(" to ");
    notes.push(
      `Against ${quote(baseline.file)}, on ${compared} of the cases: the pass rate went from ` +
        `${percent(pass_rate.before)} to ${percent(pass_rate.now)} (95% interval ${range} points, p ` +
        `${formatP(p_value!).replace(/^\d/, "= $&")}), and the mean score from ${mean_score!.before.toFixed(3)} to ` +
        `${mean_score!.now.toFixed(3)}.`,
    );
  }
  const { regressed, fixed, added, removed } = baseline ?? {};
  const lists = { Regressed: regressed, Fixed: fixed, New: added, "No longer in the suite": removed };
  for (const [title, names = []] of Object.entries(lists)) {
    const more = names.length > MOST_NAMES ? ` and ${names.length - MOST_NAMES} more` : "";
    if (names.length > 0) notes.push(`${title}: ${names.slice(0, MOST_NAMES).map(quote).join(", ")}${more}`);
  }
  if (saved_baseline) notes.push(`Saved as the baseline: ${quote(saved_baseline)}`);
  if (judge) notes.push(`Judged by ${quote(judge.name)}${judge.warning ? ", which may favour its own answers" : ""}.`);
  return notes;
}

/** In the order in which they matter. `known` is a failure that the baseline has too. */
const STANDINGS = ["regressed", "error", "failed", "known"] as const;

export interface Trouble {
  /** Its place among the cases, and so among the samples. */
  index: number;
  result: CaseResult;
  standing: (typeof STANDINGS)[number];
}

/** The cases that did not pass, regressions first. */
export function troublesOf({ cases, baseline }: SuiteResult): Trouble[] {
  const [regressed, added] = [new Set(baseline?.regressed), new Set(baseline?.added)];
  const standingOf = ({ name, status }: CaseResult): Trouble["standing"] => {
    if (status === "error") return "error";
    if (regressed.has(name)) return "regressed";
    return baseline && !added.has(name) ? "known" : "failed";
  };
  return cases
    .flatMap((result, index) => (result.status === "passed" ? [] : { index, result, standing: standingOf(result) }))
    .sort((a, b) => STANDINGS.indexOf(a.standing) - STANDINGS.indexOf(b.standing));
}
