/** Sums up a suite's cases, and decides whether it passes. */
import type { Usage } from "../../chat/remote/calls.js";
import { groupBy } from "../../support/groups.js";
import { meanOfKnown } from "../../support/numbers.js";
import { wilsonInterval } from "../../support/statistics.js";
import type { BaselineComparison } from "./baseline.js";
import type { CaseResult } from "./checks.js";
import type { SuiteSettings } from "./settings.js";

export interface Tally {
  total: number;
  passed: number;
  failed: number;
  errors: number;
  /** Of all the cases, errors included. */
  pass_rate: number;
  /** Its 95% Wilson interval. */
  pass_rate_interval: [low: number, high: number];
  /** From 0 to 1, over the cases that are no errors. */
  mean_score: number | null;
}

/** One reason why a suite does not pass. */
export interface Objection {
  kind: "errors" | "regression" | "score_drop" | "failures" | "pass_rate";
  message: string;
}

/** The content of `suite.json`. */
export interface SuiteResult extends Tally {
  name: string;
  /** Whether there is no objection. The command exits with 1 if there is. */
  ok: boolean;
  objections: Objection[];
  tags: (Tally & { tag: string })[];
  baseline: (BaselineComparison & { file: string }) | null;
  /** The file that this run was saved to as the baseline. */
  saved_baseline: string | null;
  judge: { name: string; usage: Usage; warning?: string } | null;
  seconds: number;
  cases: CaseResult[];
}

export function tallyOf(results: readonly CaseResult[]): Tally {
  const count = (wanted: CaseResult["status"]) => results.filter(({ status }) => status === wanted).length;
  const passed = count("passed");
  return {
    total: results.length,
    passed,
    failed: count("failed"),
    errors: count("error"),
    pass_rate: passed / results.length,
    pass_rate_interval: wilsonInterval(passed, results.length),
    mean_score: meanOfKnown(results.map(({ score }) => score)),
  };
}

export function tagTallies(results: readonly CaseResult[]): SuiteResult["tags"] {
  const tagged = results.flatMap((result) => result.tags.map((tag) => ({ tag, result })));
  return Array.from(
    groupBy(tagged, ({ tag }) => tag),
    ([tag, group]) => ({ tag, ...tallyOf(group.map(({ result }) => result)) }),
  );
}

/** A baseline's scores have six decimals. */
const ROUNDING = 1e-6;

const cases = (count: number, kind = "") => `${count} ${kind}${count === 1 ? "case" : "cases"}`;

/**
 * An error is always an objection. So is a failure, unless `min_pass_rate` allows it or the baseline has it too. A run
 * that `isAccepted` is becoming the baseline, and is held only to the first and to `min_pass_rate`.
 */
export function objectionsTo(
  results: readonly CaseResult[],
  baseline: BaselineComparison | null,
  { min_pass_rate, max_score_drop }: SuiteSettings,
  isAccepted: boolean,
): Objection[] {
  const { total, passed, errors, pass_rate } = tallyOf(results);
  const objections: Objection[] = [];
  const object = (kind: Objection["kind"], message: string) => objections.push({ kind, message });
  if (errors > 0) object("errors", `${cases(errors)} could not be run or judged`);
  if (min_pass_rate !== null && pass_rate < min_pass_rate)
    object("pass_rate", `${passed} of ${cases(total)} passed, and min_pass_rate is ${min_pass_rate}`);
  if (isAccepted) return objections;

  if (baseline?.regressed.length) object("regression", `${cases(baseline.regressed.length)} regressed`);
  const { before = 0, now = 0 } = baseline?.mean_score ?? {};
  if (before - now > max_score_drop + ROUNDING) {
    const fall = `from ${before.toFixed(3)} to ${now.toFixed(3)}`;
    object("score_drop", `the mean score fell ${fall}, and max_score_drop is ${max_score_drop}`);
  }
  const added = baseline && new Set(baseline.added);
  const unknown = results.filter(({ name, status }) => status === "failed" && (added?.has(name) ?? true)).length;
  if (min_pass_rate === null && unknown > 0) object("failures", `${cases(unknown, baseline ? "new " : "")} failed`);
  return objections;
}
