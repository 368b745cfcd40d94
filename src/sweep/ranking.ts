/** Ranks a sweep's trials, and says whether the winner stands out from noise. */
import { formatDifference, formatP, isShare, type Metric } from "../eval/analysis/compare.js";
import type { RankedTrial } from "../report/page/sweep-data.js";
import { formatScore } from "../report/scores.js";
import { asJson } from "../run/config/trees.js";
import { usualTraining } from "../run/default-stages.js";
import { pairedTest, SIGNIFICANCE, varianceOf } from "../support/statistics.js";
import { formatDuration } from "../support/time.js";
import { type Stage, stagesWith } from "../train/stages.js";
import type { SweepFolder } from "./folder.js";
import { type Plan, valueText } from "./plan.js";
import { bestWithin, meanScore, onCommonProblems, ranked, statusOf, type TrialRecord } from "./records.js";
import { settingsAt } from "./space.js";

/** The winner is tested against so many of the next best. */
const RIVALS = 10;

export interface BestTrial {
  trial: number;
  score: number;
  settings: Record<string, unknown>;
  /** The path of its config, and the stages that repeat the trial with it. */
  config: string;
  stages: Stage[];
  /** Whether the config alone would run other stages. */
  needs_stages: boolean;
  /** Its first seed's run, which `--resume` can test and export with no more training. */
  run: string;
  /** The next best trials that it cannot be told from. */
  within_noise: number[];
}

/** The content of `ranking.json`. */
export interface SweepResults {
  format_version: 1;
  dir: string;
  method: Plan["settings"]["method"];
  metric: Metric;
  keys: string[];
  seeds: readonly number[];
  planned_trials: number;
  /** Those that have begun, best first. */
  trials: RankedTrial[];
  /** Null until a trial has finished. */
  best: BestTrial | null;
  conclusion: string;
}

function noteOf({ error, is_stopped, checks }: TrialRecord): string | null {
  return error ?? (is_stopped ? `at step ${checks.at(-1)!.step} of ${checks.at(-1)!.steps}` : null);
}

export function rankedTrial(plan: Plan, record: TrialRecord, rank: number | null = null): RankedTrial {
  const { trial, point, checks, measure, results, seconds } = record;
  const status = statusOf(record, plan.seeds);
  const scores = results.map(({ score }) => score);
  const reached = status === "stopped" && measure!.name !== "loss" ? bestWithin(record, 1)! : null;
  return {
    rank: status === "finished" ? rank : null,
    trial,
    status,
    note: noteOf(record),
    settings: asJson(settingsAt(plan.space, point)),
    score: status === "finished" ? meanScore(record) : reached,
    deviation: status === "finished" && scores.length > 1 ? Math.sqrt(varianceOf(scores)) : null,
    scores,
    chosen_steps: results.map(({ chosen_step }) => chosen_step),
    measure: measure?.name ?? null,
    checks,
    seconds,
  };
}

/** The p-value of `compare`'s test, over the problems that every run has a score for, and over the seeds. */
function pValue(a: TrialRecord, b: TrialRecord): number | null {
  const runs = [...a.results, ...b.results].map(({ problem_scores }) => problem_scores);
  const known = [...runs[0]!.keys()].filter((i) => runs.every((run) => run[i] !== null));
  const side = ({ results }: TrialRecord) => results.map(({ problem_scores }) => known.map((i) => problem_scores[i]!));
  return known.length > 0 ? pairedTest(side(a), side(b)).p_value : null;
}

function judged([best, ...rest]: TrialRecord[], metric: Metric, seeds: number) {
  if (!best) return { within_noise: [], conclusion: "No trial has finished." };
  const opening = `Trial ${best.trial} is best, with validation ${metric} ${formatScore(metric, meanScore(best))}.`;
  if (!rest[0]) return { within_noise: [], conclusion: `${opening} No other has finished.` };
  const tests = rest.slice(0, RIVALS).map((rival) => ({ trial: rival.trial, p: pValue(rival, best) }));
  const within_noise = tests.filter(({ p }) => p === null || p >= SIGNIFICANCE).map(({ trial }) => trial);
  const { p } = tests[0]!;
  const gap =
    formatDifference(metric, meanScore(best) - meanScore(rest[0])).slice(1) + (isShare(metric) ? " points" : "");
  const chance = p === null ? "" : ` (p ${p < 0.001 ? "" : "= "}${formatP(p)})`;
  const isTie = meanScore(best) - meanScore(rest[0]) < 1e-12;
  const lead = isTie ? `It ties with trial ${rest[0].trial}` : `It leads trial ${rest[0].trial} by ${gap}${chance}`;
  const verdict =
    within_noise.length > 0
      ? `, and is within noise of trial${within_noise.length > 1 ? "s" : ""} ${within_noise.join(", ")}. More ` +
        "validation problems or seeds may tell them apart."
      : `, which is more than noise${seeds > 1 ? "" : " over the problems. One seed does not show how runs vary"}.`;
  return { within_noise, conclusion: `${opening} ${lead}${verdict}` };
}

function leftOutText({ leftOut, isComparable }: ReturnType<typeof onCommonProblems>): string {
  if (!isComparable)
    return " No problem has a score in every trial, so mend the faults or rewards before trusting this.";
  const problems = `${leftOut} problem${leftOut > 1 ? "s" : ""}`;
  return leftOut > 0 ? ` Scores leave out ${problems} on which some trial met a fault or a failed reward.` : "";
}

/** The pipeline without the training that the sweep left out. Evaluating SFT also evaluates the base. */
function stagesToRepeat({ stages }: Plan): Stage[] {
  if (stages[0] !== "grpo") return stagesWith(stages);
  return stagesWith(["sft", "grpo"]).filter((stage) => stage !== "sft");
}

export function rankingOf(folder: SweepFolder, records: readonly TrialRecord[]): SweepResults {
  const { plan, metric } = folder;
  const { seeds, dir } = plan;
  const common = onCommonProblems(records, seeds);
  const order = ranked(common.records, seeds);
  const trials = order.map((record, i) => rankedTrial(plan, record, i + 1));
  const finished = order.filter((record) => statusOf(record, seeds) === "finished");
  const { within_noise, conclusion } = judged(finished, metric, seeds.length);
  const top = trials.find(({ rank }) => rank === 1);
  const best = top && {
    trial: top.trial,
    score: top.score!,
    settings: top.settings,
    config: folder.path("best.json"),
    stages: stagesToRepeat(plan),
    needs_stages:
      plan.stages.join() !== usualTraining(plan.config(plan.variations[0]!)).join() || plan.stages[0] === "grpo",
    run: folder.runDir(top.trial, seeds[0]!),
    within_noise,
  };
  return {
    format_version: 1,
    dir,
    method: plan.settings.method,
    metric,
    keys: plan.space.map(({ key }) => key),
    seeds,
    planned_trials: plan.search.trials,
    trials,
    best: best ?? null,
    conclusion: conclusion + leftOutText(common),
  };
}

/** The ranked table for people, under a heading row. A stopped trial shows its best check. */
export function rankingRows({ trials, keys, metric, seeds }: SweepResults): string[][] {
  const score = (value: number | null) => (value === null ? "-" : formatScore(metric, value));
  const spread = (...cells: string[]) => (seeds.length > 1 ? cells : []);
  const clipped = (text: string) => (text.length > 60 ? `${text.slice(0, 59)}…` : text);
  return [
    ["rank", "trial", metric, ...spread("std. dev.", "by seed"), ...keys, "time", "status"],
    ...trials.map((each) => [
      String(each.rank ?? "-"),
      String(each.trial),
      score(each.score),
      ...spread(score(each.deviation), each.scores.map(score).join(" ") || "-"),
      ...keys.map((key) => clipped(valueText(each.settings[key]))),
      formatDuration(each.seconds),
      each.status === "stopped" ? `stopped ${each.note}` : each.status,
    ]),
  ];
}

/** Such as `12 trials: 8 finished, 3 stopped, 1 not begun`. */
export function describeCounts({ trials, planned_trials }: SweepResults): string {
  const waiting = planned_trials - trials.filter(({ trial }) => trial <= planned_trials).length;
  const statuses = [...trials.map(({ status }) => status), ...Array<string>(waiting).fill("not begun")];
  const counts = [...new Set(statuses)].map(
    (status) => `${statuses.filter((each) => each === status).length} ${status}`,
  );
  return `${statuses.length} trial${statuses.length === 1 ? "" : "s"}: ${counts.join(", ")}`;
}
