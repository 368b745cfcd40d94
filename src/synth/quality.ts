/** How good a set of problems is, by a judge and by a person, and whether it passes the gates. */
import { z } from "zod";
import { DIMENSIONS, type Dimension, STATUSES, type Standing, type Verdict } from "../data/review-terms.js";
import { known, mean, meanOfKnown } from "../support/numbers.js";
import { wilsonInterval } from "../support/statistics.js";

export const PASS = 3.5;
const EXCELLENT = 4.5;
const GATES = { mean_score: 4, pass_rate: 0.8, win_rate: 0.45, human_approval: 0.9 };

/** A row's `judge` column. */
export const judgement = z.object({
  /** The problem's key when it was judged. */
  key: z.string(),
  /** Null if a reply of the judge could not be read. */
  scores: z.record(z.enum(DIMENSIONS), z.number().min(1).max(5)).nullable(),
  reasons: z.partialRecord(z.enum(DIMENSIONS), z.string()),
  /** The reference that it was set against, and how the new problem fared. Null if a reply could not be read. */
  reference: z.string(),
  outcome: z.enum(["win", "loss", "tie"]).nullable(),
});
export type Judgement = z.output<typeof judgement>;

export interface Rated {
  topic: string | null;
  judge: Judgement | null;
  verdict: Verdict | null;
}

export interface Gate {
  name: keyof typeof GATES;
  /** Null, as is `passed`, while nothing is judged or reviewed. */
  value: number | null;
  least: number;
  passed: boolean | null;
  /** How many problems the value stands on. */
  of: number;
}

export interface Quality {
  problems: number;
  judge: {
    scored: number;
    /** Problems whose scores, or whose comparison, could not be read. They count in no rate. */
    errors: { scores: number; comparisons: number };
    dimensions: Record<Dimension, number | null>;
    mean_score: number | null;
    pass_rate: number | null;
    excellent_rate: number | null;
    compared: number;
    win_rate: number | null;
    /** The 95% Wilson interval. */
    win_interval: [number, number] | null;
    loss_rate: number | null;
    tie_rate: number | null;
  };
  review: Record<Standing, number> & { approval_rate: number | null; dimensions: Record<Dimension, number | null> };
  /** Between the judge's pass and the person's approval, on the problems that have both. */
  agreement: {
    problems: number;
    rate: number | null;
    /** Cohen's kappa. Null where chance alone would agree on all. */
    kappa: number | null;
    /** The judge's score less the person's: its mean, and the mean of its size. */
    dimensions: Record<Dimension, { bias: number | null; gap: number | null }>;
  };
  topics: { topic: string; problems: number; mean_score: number | null; approved: number }[];
  gates: Gate[];
}

export function meanScore(judge: Judgement | null): number | null {
  return judge?.scores ? mean(Object.values(judge.scores)) : null;
}

/** A mean of scores may miss its bound by a float's rounding. */
export const reaches = (value: number, bound: number): boolean => value >= bound - 1e-9;

export const standingOf = ({ verdict }: Pick<Rated, "verdict">): Standing => verdict?.status ?? "unreviewed";

function byDimension<T>(of: (dimension: Dimension) => T): Record<Dimension, T> {
  return Object.fromEntries(DIMENSIONS.map((dimension) => [dimension, of(dimension)])) as Record<Dimension, T>;
}

function judgeQuality(rated: readonly Rated[]): Quality["judge"] {
  const judged = rated.flatMap(({ judge }) => judge ?? []);
  const means = known(judged.map(meanScore));
  const outcomes = judged.flatMap(({ outcome }) => outcome ?? []);
  const rateOf = (outcome: string) => meanOfKnown(outcomes.map((each) => each === outcome));
  const wins = outcomes.filter((outcome) => outcome === "win").length;
  return {
    scored: means.length,
    errors: { scores: judged.length - means.length, comparisons: judged.length - outcomes.length },
    dimensions: byDimension((dimension) => meanOfKnown(judged.map(({ scores }) => scores?.[dimension]))),
    mean_score: meanOfKnown(means),
    pass_rate: meanOfKnown(means.map((score) => reaches(score, PASS))),
    excellent_rate: meanOfKnown(means.map((score) => reaches(score, EXCELLENT))),
    compared: outcomes.length,
    win_rate: rateOf("win"),
    win_interval: outcomes.length > 0 ? wilsonInterval(wins, outcomes.length) : null,
    loss_rate: rateOf("loss"),
    tie_rate: rateOf("tie"),
  };
}

function agreementOf(decided: readonly Rated[]): Quality["agreement"] {
  const both = decided.filter(({ judge }) => judge?.scores);
  const passes = both.map(({ judge }) => Number(reaches(meanScore(judge)!, PASS)));
  const approvals = both.map((each) => Number(standingOf(each) === "approved"));
  const rate = meanOfKnown(passes.map((pass, i) => pass === approvals[i]));
  const [p, q] = [mean(passes), mean(approvals)];
  const chance = p * q + (1 - p) * (1 - q);
  return {
    problems: both.length,
    rate,
    kappa: rate === null || chance === 1 ? null : (rate - chance) / (1 - chance),
    dimensions: byDimension((dimension) => {
      const differences = both.flatMap(({ judge, verdict }) => {
        const own = verdict!.scores[dimension];
        return own === undefined ? [] : judge!.scores![dimension] - own;
      });
      return { bias: meanOfKnown(differences), gap: meanOfKnown(differences.map(Math.abs)) };
    }),
  };
}

function topicsOf(rated: readonly Rated[]): Quality["topics"] {
  const groups = new Map<string, Rated[]>();
  for (const each of rated) {
    if (each.topic !== null && !groups.get(each.topic)?.push(each)) groups.set(each.topic, [each]);
  }
  return Array.from(groups, ([topic, group]) => ({
    topic,
    problems: group.length,
    mean_score: meanOfKnown(group.map(({ judge }) => meanScore(judge))),
    approved: group.filter((each) => standingOf(each) === "approved").length,
  })).sort((a, b) => b.problems - a.problems);
}

export function qualityOf(rated: readonly Rated[]): Quality {
  const judge = judgeQuality(rated);
  const decided = rated.filter((each) => standingOf(each) !== "unreviewed");
  const counts = STATUSES.map((status) => [status, decided.filter((each) => standingOf(each) === status).length]);
  const review = {
    ...(Object.fromEntries(counts) as Record<Standing, number>),
    unreviewed: rated.length - decided.length,
    approval_rate: meanOfKnown(decided.map((each) => standingOf(each) === "approved")),
    dimensions: byDimension((dimension) => meanOfKnown(decided.map(({ verdict }) => verdict!.scores[dimension]))),
  };
  const gate = (name: Gate["name"], value: number | null, of: number): Gate => {
    return { name, value, least: GATES[name], passed: value === null ? null : reaches(value, GATES[name]), of };
  };
  return {
    problems: rated.length,
    judge,
    review,
    agreement: agreementOf(decided),
    topics: topicsOf(rated),
    gates: [
      gate("mean_score", judge.mean_score, judge.scored),
      gate("pass_rate", judge.pass_rate, judge.scored),
      gate("win_rate", judge.win_rate, judge.compared),
      gate("human_approval", review.approval_rate, decided.length),
    ],
  };
}
