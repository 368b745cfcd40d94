/** What a sweep keeps of each trial, and what follows from it: its status, its rank, and when it should stop. */
import type { SweepCheck, TrialStatus } from "../report/page/sweep-data.js";
import { largest, mean, median } from "../support/numbers.js";
import type { StoppingSettings } from "./settings.js";
import type { Point } from "./space.js";

export interface SeedResult {
  seed: number;
  /** `eval.metric` of the kept adapter on the validation problems, and on each of them. Null marks a fault, or a reward that failed. */
  score: number;
  problem_scores: (number | null)[];
  chosen_step: number;
}

/** The content of `trials/trial-N.json`. */
export interface TrialRecord {
  trial: number;
  point: Point;
  /** The validation checks of the first seed's last stage. */
  checks: SweepCheck[];
  /** What they measure. Checks are compared only with those of the same measure. */
  measure?: { name: string; conditions: string };
  results: SeedResult[];
  is_stopped?: true;
  error?: string;
  /** How often training began with no checkpoint, check, result or orderly end since: the times that its process died. */
  deaths: number;
  /** The steps of its newest checkpoints when it was last taken up. */
  checkpoints?: string;
  seconds: number;
}

export function statusOf(record: TrialRecord, seeds: readonly number[]): TrialStatus {
  if (record.error !== undefined) return "failed";
  if (record.is_stopped) return "stopped";
  return record.results.length >= seeds.length ? "finished" : "unfinished";
}

export const meanScore = ({ results }: TrialRecord) => mean(results.map(({ score }) => score));

/**
 * A run's score leaves out its faults and failed rewards, so one that breaks down on the hard problems would gain by it.
 * Finished trials are therefore scored on the problems that all of them have a score for, if there are any.
 */
export function onCommonProblems(all: readonly TrialRecord[], seeds: readonly number[]) {
  const isFinished = (record: TrialRecord) => statusOf(record, seeds) === "finished";
  const runs = all.filter(isFinished).flatMap(({ results }) => results.map(({ problem_scores }) => problem_scores));
  const isCommon = runs[0]?.map((_, i) => runs.every((run) => run[i] !== null)) ?? [];
  const leftOut = isCommon.filter((each) => !each).length;
  if (leftOut === 0 || leftOut === isCommon.length) return { records: all, leftOut, isComparable: leftOut === 0 };
  const rescored = (result: SeedResult) => {
    const problem_scores = result.problem_scores.filter((_, i) => isCommon[i]) as number[];
    return { ...result, score: mean(problem_scores), problem_scores };
  };
  const records = all.map((each) => (isFinished(each) ? { ...each, results: each.results.map(rescored) } : each));
  return { records, leftOut, isComparable: true };
}

const progressOf = (check: SweepCheck | undefined) => (check ? check.step / check.steps : 0);

/** The best check within `progress` of the stage, signed so that higher is better. Nothing, if there was none. */
export function bestWithin({ checks, measure }: TrialRecord, progress: number): number | undefined {
  const sign = measure?.name === "loss" ? -1 : 1;
  const values = checks.filter((check) => progressOf(check) <= progress).map(({ value }) => sign * value);
  return values.length > 0 ? largest(values) : undefined;
}

/**
 * The median rule: whether a trial's best check so far is below the median of what the others had reached by then.
 * Trials may differ in length, so they are compared at the same share of their steps.
 */
export function shouldStop(record: TrialRecord, all: readonly TrialRecord[], settings: StoppingSettings): boolean {
  const progress = progressOf(record.checks.at(-1));
  if (!settings.enabled || progress < settings.min_progress || progress === 1) return false;
  const rivals = all
    .filter(
      ({ trial, measure }) => trial !== record.trial && JSON.stringify(measure) === JSON.stringify(record.measure),
    )
    .filter(({ checks }) => progressOf(checks.at(-1)) >= progress)
    .flatMap((other) => bestWithin(other, progress) ?? []);
  return rivals.length >= settings.min_trials && bestWithin(record, progress)! < median(rivals);
}

const STATUS_ORDER: TrialStatus[] = ["finished", "stopped", "unfinished", "failed"];

/** Finished trials by their mean score, then stopped ones by how far and how high they got. A tie goes to the earlier. */
export function ranked(records: readonly TrialRecord[], seeds: readonly number[]): TrialRecord[] {
  const costsOf = (record: TrialRecord) => {
    const status = statusOf(record, seeds);
    const merits = {
      finished: [meanScore(record)],
      stopped: [progressOf(record.checks.at(-1)), bestWithin(record, 1) ?? 0],
      unfinished: [],
      failed: [],
    }[status];
    // Means of the same scores in another order are a tie.
    return [STATUS_ORDER.indexOf(status), ...merits.map((merit) => -merit.toPrecision(12)), record.trial];
  };
  return records
    .map((record) => ({ record, costs: costsOf(record) }))
    .sort((a, b) => a.costs.map((cost, i) => cost - b.costs[i]!).find(Boolean) ?? 0)
    .map(({ record }) => record);
}
