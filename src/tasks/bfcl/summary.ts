import type { Problem } from "../../data/problem.js";
import type { Summary } from "../../eval/summary.js";
import { groupBy } from "../../support/groups.js";
import { mean } from "../../support/numbers.js";
import { wilsonInterval } from "../../support/statistics.js";
import type { Sample } from "../sample.js";
import { entryOf } from "./entry.js";
import { CATEGORIES, type Category, type Protocol } from "./settings.js";

export interface BfclScore {
  total: number;
  correct: number;
  accuracy: number;
  /** The 95% Wilson interval. */
  accuracy_interval: [low: number, high: number];
}

export interface BfclSummary extends Summary {
  bfcl: Protocol & {
    categories: Partial<Record<Category, BfclScore>>;
    /** The mean of the categories' accuracies, whatever their sizes. */
    mean_accuracy: number;
    /** How many samples have each official error type, the commonest first. */
    error_types: Record<string, number>;
    /** Of a staged run: the score of all problems up to each stage, and whether one was not above the threshold. */
    stages?: { scores: BfclScore[]; threshold: number; stopped: boolean };
  };
}

export interface BfclEvaluation {
  summary: BfclSummary;
  samples: Sample[];
}

export function scoreOf(samples: readonly Sample[]): BfclScore {
  const [total, correct] = [samples.length, samples.filter((sample) => sample.correct).length];
  return { total, correct, accuracy: correct / total, accuracy_interval: wilsonInterval(correct, total) };
}

/** The categories that have samples, in their usual order. */
export function byCategory(samples: readonly Sample[], problems: readonly Problem[]): [Category, Sample[]][] {
  const categories = new Map(problems.map((problem) => [problem.id, entryOf(problem).category]));
  const groups = groupBy(samples, ({ id }) => categories.get(id));
  return CATEGORIES.filter((category) => groups.has(category)).map((category) => [category, groups.get(category)!]);
}

export function breakdownOf(samples: readonly Sample[], problems: readonly Problem[]) {
  const scores = byCategory(samples, problems).map(([category, group]) => [category, scoreOf(group)] as const);
  const errors = [...groupBy(samples, ({ failure }) => failure?.type ?? null)].sort(
    ([, a], [, b]) => b.length - a.length,
  );
  return {
    categories: Object.fromEntries(scores),
    mean_accuracy: mean(scores.map(([, { accuracy }]) => accuracy)),
    error_types: Object.fromEntries(errors.map(([type, { length }]) => [type, length])),
  };
}
