/** What judges found and cost, as lines for people. */

import type { Usage } from "../chat/remote/calls.js";
import type { Summary } from "../eval/summary.js";
import type { JudgeResult, JudgeSummary } from "../scoring/judges/report.js";
import type { Rate, WinRates } from "../scoring/judges/win-rates.js";
import { oneLine } from "../support/errors.js";
import { percent, sum } from "../support/numbers.js";
import { clipped } from "./clip.js";
import type { Verdict } from "./page/data.js";

const fixed = (value: number | null | undefined) => value?.toFixed(2) ?? "-";
const rateText = ({ rate, interval }: Rate) =>
  `${percent(rate)}${interval ? ` (${interval.map(percent).join(" to ")})` : ""}`;
const pText = (p: number | null) => (p === null ? "no test" : p < 0.001 ? "p < 0.001" : `p = ${p.toFixed(3)}`);

export function usageText(usage: Usage): string {
  const { calls, cached, requests, prompt_tokens, completion_tokens, mean_seconds, p95_seconds } = usage;
  return [
    `${calls} calls${cached > 0 ? ` (${cached} from the cache)` : ""} in ${requests} requests`,
    completion_tokens !== null && `${prompt_tokens ?? "uncounted"} tokens in and ${completion_tokens} out`,
    mean_seconds !== null && `${fixed(mean_seconds)} s a response (95% within ${fixed(p95_seconds)} s)`,
    `error rate ${percent(usage.error_rate)}`,
    usage.recovery_rate !== null && `recovery rate ${percent(usage.recovery_rate)}`,
  ]
    .filter(Boolean)
    .join(", ");
}

function winLines(rates: WinRates, [a, b]: readonly [string, string]): string[] {
  const { disagreement, first_rate, p_value } = rates.position_bias;
  const conclusions = { better: `${a} is better`, worse: `${b} is better`, noise: "The difference may be noise" };
  const emptied = rates.emptied.a + rates.emptied.b;
  return [
    `Wins of ${a} ${rateText(rates.win)}, losses ${rateText(rates.loss)}, ties ${rateText(rates.tie)}`,
    `${conclusions[rates.verdict]} (${pText(rates.p_value)})`,
    ...(rates.preference === null ? [] : [`Mean probability that ${a} is better: ${fixed(rates.preference)}`]),
    `Position bias: the orders disagree on ${rateText(disagreement)}; the first place got ${percent(first_rate)} of ` +
      `the verdicts (${pText(p_value)})`,
    rates.length_bias.rate === null
      ? "Length bias: unknown, as no pair of unequal lengths was decided"
      : `Length bias: the longer answer took ${rateText(rates.length_bias)} of the decided pairs`,
    ...(emptied > 0 ? [`Emptied by the token limit: ${rates.emptied.a} of ${a}, ${rates.emptied.b} of ${b}`] : []),
  ];
}

function scoreLines({ score, interval, criteria, unsupported_claims }: JudgeSummary): string[] {
  const range = interval ? ` (${interval.map(fixed).join(" to ")})` : "";
  if (!criteria && unsupported_claims === undefined) return [`Score: ${fixed(score)} of 1${range}`];
  if (!criteria) return [`Supported: ${fixed(score)}${range}, with ${unsupported_claims} unsupported claims`];
  const each = Object.entries(criteria).map(([name, value]) => `${name} ${fixed(value)}`);
  return [`Score: ${fixed(score)} of 5${range}${each.length > 1 ? `; ${each.join(", ")}` : ""}`];
}

/** `sides` names the two sides of a comparison. Intervals are at 95%. */
export function judgeText(
  title: string,
  summary: JudgeSummary,
  sides: readonly [string, string] = ["the model", "the reference"],
): string {
  const errors = Object.entries(summary.errors);
  const failed = sum(errors.map(([, count]) => count));
  const lines = [
    ...(summary.win_rates ? winLines(summary.win_rates, sides) : scoreLines(summary)),
    ...(failed > 0 ? [`No verdict on ${failed}: ${errors.map(([kind, count]) => `${count} ${kind}`).join(", ")}`] : []),
    usageText(summary.usage),
  ];
  const heading = `${title}, judged by ${summary.judge} on ${summary.total - failed} of ${summary.total}:`;
  return [oneLine(heading), ...lines.map((line) => `  ${oneLine(line)}`)].join("\n");
}

/** What a judge said of one answer: its outcome, and a line for each reason. */
export function verdictLines(verdict: JudgeResult): { outcome: string; reasons: string[] } {
  const line = (head: string, reason: string | null | undefined) => (reason ? `${head}: ${reason}` : head);
  if (verdict.error) return { outcome: "no verdict", reasons: [verdict.error.message] };
  if ("winner" in verdict) {
    const names = { a: "win", b: "loss", tie: "tie" };
    const reasons = verdict.orders.map(({ winner, reason }, i) => line(`As ${"AB"[i]}, a ${names[winner]}`, reason));
    return { outcome: `a ${names[verdict.winner!]} against the reference`, reasons };
  }
  if ("among" in verdict)
    return { outcome: `${fixed(verdict.score)} of 1`, reasons: verdict.reason ? [verdict.reason] : [] };
  if ("criteria" in verdict) {
    const each = Object.entries(verdict.criteria);
    const reasons = each.map(([name, { score, reason }]) => line(`${name} ${fixed(score)}`, reason));
    return { outcome: `${fixed(verdict.score)} of 5`, reasons };
  }
  const unsupported = verdict.claims.filter(({ supported }) => !supported);
  return {
    outcome: `${verdict.claims.length - unsupported.length} of ${verdict.claims.length} claims supported`,
    reasons: unsupported.map(({ claim, reason }) => line(`Unsupported, "${claim}"`, reason)),
  };
}

/** Whether a judge gave a verdict and did not say why. */
export function lacksReason(verdict: JudgeResult): boolean {
  if (verdict.error) return false;
  if ("winner" in verdict) return verdict.orders.some(({ reason }) => !reason);
  if ("among" in verdict) return !verdict.reason && verdict.among > 1;
  return ("criteria" in verdict ? Object.values(verdict.criteria) : verdict.claims).some(({ reason }) => !reason);
}

/** What each judge said of one answer, for a page. */
export function verdictsOf(judgements: Record<string, JudgeResult> | undefined): Verdict[] | undefined {
  return (
    judgements &&
    Object.entries(judgements).map(([term, verdict]) => {
      const { outcome, reasons } = verdictLines(verdict);
      return { headline: `${term}: ${outcome}`, reasons: clipped(reasons.join("\n")) };
    })
  );
}

/** A paragraph for each judge of an evaluation, and one for its endpoint. */
export function callsText(name: string, { judges = {}, usage }: Pick<Summary, "judges" | "usage">): string[] {
  return [
    ...Object.entries(judges).map(([term, summary]) => judgeText(`${name}: ${term}`, summary)),
    ...(usage ? [`Endpoint: ${usageText(usage)}`] : []),
  ];
}
