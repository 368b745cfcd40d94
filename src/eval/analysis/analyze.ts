/** Why an evaluation's answers are wrong, and on which problems. It needs no model. */

import { allMessages, type EpisodeStats, episodeStats } from "../../chat/transcript.js";
import { groupBy } from "../../support/groups.js";
import { known, meanOfKnown, sum } from "../../support/numbers.js";
import type { Interval } from "../../support/statistics.js";
import { wilsonInterval } from "../../support/statistics.js";
import { option } from "../../support/wording.js";
import type { Sample } from "../../tasks/sample.js";
import { type Cause, type Diagnosis, diagnoser, ERROR_CATEGORIES, type ErrorCategory, isMath } from "./diagnose.js";
import { groupByColumn, LEVELS, type Level, levelOf, referenceSteps, usualColumns } from "./groups.js";

/** A count for each category that the task has: all four in maths, and otherwise `format` alone. */
export type ErrorCounts = Partial<Record<ErrorCategory, number>>;

/** How a set of problems went. Shares run from 0 to 1, and are null for no problems or no reference answers. */
export interface GroupScore {
  total: number;
  correct: number | null;
  accuracy: number | null;
  /** The 95% Wilson interval. */
  accuracy_interval: Interval | null;
  mean_reward: number | null;
  errors: ErrorCounts;
  /** The wrong answers whose category cannot be told. */
  unclassified: number;
}

/** The fall in accuracy from one level to a harder one. */
export interface Drop {
  from: Level;
  to: Level;
  /** The easier level's accuracy less the harder one's. */
  drop: number;
  /** Its 95% interval, by Newcombe's method. */
  interval: Interval;
  /** `drop` as a share of the easier level's accuracy. Null if that is 0. */
  rate: number | null;
}

/** The content of `analysis.json`. */
export interface AnalysisSummary extends GroupScore {
  /** The wrong answers by what was found. */
  causes: Partial<Record<Cause, number>>;
  /** By the reference solution's steps: 1–2, 3–4, and 5 or more. Null without reference solutions. */
  difficulty: Record<Level, GroupScore> | null;
  drops: Drop[];
  by_steps: (GroupScore & { steps: number })[];
  /** For each column that was asked for, or else for `level`, `difficulty` and `subject` where the data has them. */
  by_column: Record<string, (GroupScore & { value: string })[]>;
  /** With tools or an environment: how episodes went, each tool's calls, and the scores by how many calls were made. */
  episodes?: EpisodeStats & {
    tools: { name: string; calls: number; errors: number }[];
    by_calls: (GroupScore & { calls: number })[];
  };
  /** What could not be told, and why. */
  notes: string[];
}

export interface Analysis extends AnalysisSummary {
  /** One for each wrong answer, in the order of the samples. */
  diagnoses: Diagnosis[];
}

interface Case {
  sample: Sample;
  diagnosis: Diagnosis | null;
}

export function categoriesOf(samples: readonly Sample[]): readonly ErrorCategory[] {
  return samples.some(isMath) ? ERROR_CATEGORIES : ["format"];
}

function scoreOf(cases: readonly Case[], categories: readonly ErrorCategory[]): GroupScore {
  const graded = known(cases.map(({ sample }) => sample.correct));
  const correct = graded.length > 0 || cases.length === 0 ? sum(graded) : null;
  const count = (category: ErrorCategory | null) =>
    cases.filter(({ diagnosis }) => diagnosis?.category === category).length;
  return {
    total: cases.length,
    correct,
    accuracy: meanOfKnown(graded),
    accuracy_interval: graded.length > 0 ? wilsonInterval(correct!, graded.length) : null,
    mean_reward: meanOfKnown(cases.map(({ sample }) => sample.reward)),
    errors: Object.fromEntries(categories.map((category) => [category, count(category)])),
    unclassified: count(null),
  };
}

const LEVEL_PAIRS = [
  ["easy", "medium"],
  ["medium", "hard"],
  ["easy", "hard"],
] as const;

function dropsOf(difficulty: Record<Level, GroupScore>): Drop[] {
  return LEVEL_PAIRS.flatMap(([from, to]) => {
    const { accuracy: a, accuracy_interval: aRange } = difficulty[from];
    const { accuracy: b, accuracy_interval: bRange } = difficulty[to];
    if (a === null || b === null) return [];
    const drop = a - b;
    const interval: Interval = [
      drop - Math.hypot(a - aRange![0], bRange![1] - b),
      drop + Math.hypot(aRange![1] - a, b - bRange![0]),
    ];
    return { from, to, drop, interval, rate: a === 0 ? null : drop / a };
  });
}

function episodesOf(
  cases: readonly Case[],
  score: (group: readonly Case[]) => GroupScore,
): AnalysisSummary["episodes"] {
  const stats = episodeStats(cases.map(({ sample }) => sample.episode));
  const whole = cases.filter(({ sample }) => sample.episode && sample.episode.ending !== "fault");
  const resultsOf = ({ sample }: Case) => allMessages(sample.episode!).filter(({ role }) => role === "tool");
  const tools = [...groupBy(whole.flatMap(resultsOf), ({ name }) => name || "(unreadable)")].map(([name, results]) => ({
    name,
    calls: results.length,
    errors: results.filter(({ is_error }) => is_error).length,
  }));
  const by_calls = [...groupBy(whole, (each) => resultsOf(each).length)]
    .sort(([a], [b]) => a - b)
    .map(([calls, group]) => ({ calls, ...score(group) }));
  return stats && { ...stats, tools: tools.sort((a, b) => b.calls - a.calls), by_calls };
}

function notesOn(samples: readonly Sample[]): string[] {
  if (samples.every(({ correct }) => correct === null)) {
    return ["The problems have no reference answers, so no answer is wrong and only rewards are broken down."];
  }
  if (!samples.some(isMath)) {
    return [
      `Outside maths, only format errors can be told and there are no steps to count. Name a column with ${option("by")}.`,
    ];
  }
  const notes: string[] = [];
  const lacking = samples.filter(({ solution }) => !solution);
  if (lacking.length > 0) {
    const isUnrecorded = lacking.some(({ solution }) => solution === undefined);
    notes.push(
      `${lacking.length} of ${samples.length} problems have no reference solution${isUnrecorded ? " on record" : ""}, ` +
        "so their difficulty, ignored quantities and reasoning errors cannot be told." +
        (isUnrecorded ? ` Give the data's file with ${option("data")}.` : ""),
    );
  }
  const unlabelled = samples.filter((sample) => sample.solution && referenceSteps(sample) === null);
  if (unlabelled.length > 0) {
    notes.push(
      `${unlabelled.length} of ${samples.length} reference solutions are not lists of arithmetic steps, so only format ` +
        "errors and false equations can be told there.",
    );
  }
  if (samples.every(({ finish_reason }) => finish_reason === null)) {
    notes.push("Stored completions do not say if they were cut off. One that was is judged by its text alone.");
  }
  return notes;
}

/** Analyses the samples of one evaluation. `by` names columns of the data to break the scores down by. */
export function analyzeSamples(samples: readonly Sample[], { by = [] }: { by?: readonly string[] } = {}): Analysis {
  const cases = samples.map((sample) => ({
    sample,
    diagnosis: sample.correct === false ? diagnoser(sample)(sample) : null,
  }));
  const diagnoses = cases.flatMap(({ diagnosis }) => diagnosis ?? []);
  const categories = categoriesOf(samples);
  const score = (group: readonly Case[] = []) => scoreOf(group, categories);
  const levels = groupBy(cases, ({ sample }) => levelOf(sample));
  const difficulty =
    levels.size === 0
      ? null
      : (Object.fromEntries(LEVELS.map((level) => [level, score(levels.get(level))])) as Record<Level, GroupScore>);
  const byColumn = (name: string) =>
    groupByColumn(cases, name, ({ sample }) => sample).map(([value, group]) => ({ value, ...score(group) }));
  const episodes = episodesOf(cases, score);
  return {
    ...score(cases),
    causes: Object.fromEntries(
      Array.from(
        groupBy(diagnoses, ({ cause }) => cause),
        ([cause, { length }]) => [cause, length],
      ),
    ),
    difficulty,
    drops: difficulty ? dropsOf(difficulty) : [],
    by_steps: [...groupBy(cases, ({ sample }) => referenceSteps(sample))]
      .sort(([a], [b]) => a - b)
      .map(([steps, group]) => ({ steps, ...score(group) })),
    by_column: Object.fromEntries((by.length > 0 ? by : usualColumns(samples)).map((name) => [name, byColumn(name)])),
    ...(episodes && { episodes }),
    notes: notesOn(samples),
    diagnoses,
  };
}
