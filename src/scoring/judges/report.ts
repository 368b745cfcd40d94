/** Sums up what judges said of an evaluation's samples. */

import { known, meanOfKnown } from "../../support/numbers.js";
import { meanInterval } from "../../support/statistics.js";
import type { JudgeRecord } from "../rewards/judged.js";
import type { PairResult } from "./pairwise.js";
import type { SupportResult } from "./rag.js";
import type { RankResult } from "./ranking.js";
import type { JudgeError } from "./reply.js";
import type { RubricResult } from "./rubric.js";
import { type WinRates, winRates } from "./win-rates.js";

export type JudgeResult = RubricResult | SupportResult | PairResult | RankResult;

export interface JudgeSummary extends JudgeRecord {
  total: number;
  /** The answers with no verdict, by its cause. They count in no score. */
  errors: Partial<Record<JudgeError["kind"], number>>;
  /** The mean, with its 95% t interval: from 1 to 5 by a rubric, and from 0 to 1 for claims and rankings. */
  score?: number | null;
  interval?: [low: number, high: number] | null;
  criteria?: Record<string, number | null>;
  unsupported_claims?: number;
  win_rates?: WinRates;
}

function scoresOf(verdicts: readonly { score: number | null }[], least: number, most: number) {
  const scores = known(verdicts.map(({ score }) => score));
  const interval = meanInterval(scores);
  return {
    score: meanOfKnown(scores),
    interval: interval && ([Math.max(least, interval[0]), Math.min(most, interval[1])] as [number, number]),
  };
}

function figuresOf(type: JudgeRecord["type"], verdicts: readonly JudgeResult[]): Partial<JudgeSummary> {
  if (type === "pairwise") return { win_rates: winRates(verdicts as PairResult[]) };
  const scored = verdicts.filter(({ error }) => !error);
  if (type === "ranking") return scoresOf(scored as RankResult[], 0, 1);
  if (type === "faithfulness" || type === "context_recall") {
    const results = scored as SupportResult[];
    return { ...scoresOf(results, 0, 1), unsupported_claims: results.flatMap((each) => each.unsupported).length };
  }
  const results = scored as RubricResult[];
  const meanOn = (name: string) => [name, meanOfKnown(results.map(({ criteria }) => criteria[name]?.score))];
  const criteria = Object.fromEntries(Object.keys(results[0]?.criteria ?? {}).map(meanOn));
  return { ...scoresOf(results, 1, 5), criteria };
}

export function summarizeVerdicts(verdicts: readonly JudgeResult[], record: JudgeRecord): JudgeSummary {
  const errors: JudgeSummary["errors"] = {};
  for (const { error } of verdicts) if (error) errors[error.kind] = (errors[error.kind] ?? 0) + 1;
  return { ...record, total: verdicts.length, errors, ...figuresOf(record.type, verdicts) };
}

/** The `judges` of a summary, if the rewards have any. */
export function judgesOf(
  samples: readonly { judgements?: Record<string, JudgeResult> }[],
  records: Record<string, JudgeRecord> | undefined,
) {
  const summaries = Object.entries(records ?? {}).map(([name, record]) => {
    const verdicts = samples.flatMap(({ judgements }) => judgements?.[name] ?? []);
    return [name, summarizeVerdicts(verdicts, record)] as const;
  });
  return records && { judges: Object.fromEntries(summaries) };
}
