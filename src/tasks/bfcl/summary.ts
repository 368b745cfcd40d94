/** What BFCL adds to an evaluation's summary, and how that is shown. */
import type { Problem } from "../../data/problem.js";
import { groupBy } from "../../support/groups.js";
import { mean, percent } from "../../support/numbers.js";
import { wilsonInterval } from "../../support/statistics.js";
import type { BenchmarkView } from "../exam.js";
import { isUnscored, type Sample } from "../sample.js";
import { entryOf } from "./entry.js";
import { CATEGORIES, type Category, type Protocol } from "./settings.js";

export interface BfclScore {
  /** The problems that got a reply. */
  total: number;
  correct: number;
  accuracy: number;
  /** The 95% Wilson interval. */
  accuracy_interval: [low: number, high: number];
}

export interface BfclScores extends Protocol {
  categories: Partial<Record<Category, BfclScore>>;
  /** The mean of the categories' accuracies, whatever their sizes. */
  mean_accuracy: number;
  /** How many samples have each official error type, the commonest first. */
  error_types: Record<string, number>;
  /** Of a staged run: the score of all problems up to each stage, and whether one was not above the threshold. */
  stages?: { scores: BfclScore[]; threshold: number; stopped: boolean };
}

export function scoreOf(all: readonly Sample[]): BfclScore {
  const samples = all.filter((sample) => !isUnscored(sample));
  const [total, correct] = [samples.length, samples.filter((sample) => sample.correct).length];
  return { total, correct, accuracy: correct / total, accuracy_interval: wilsonInterval(correct, total) };
}

/** The categories that have samples with a reply, in their usual order. */
export function byCategory(samples: readonly Sample[], problems: readonly Problem[]): [Category, Sample[]][] {
  const categories = new Map(problems.map((problem) => [problem.id, entryOf(problem).category]));
  const groups = groupBy(samples, (sample) => (isUnscored(sample) ? null : categories.get(sample.id)));
  return CATEGORIES.filter((category) => groups.has(category)).map((category) => [category, groups.get(category)!]);
}

export function bfclScores(samples: readonly Sample[], problems: readonly Problem[], protocol: Protocol): BfclScores {
  const scores = byCategory(samples, problems).map(([category, group]) => [category, scoreOf(group)] as const);
  const errors = [...groupBy(samples, ({ failure }) => failure?.type ?? null)].sort(
    ([, a], [, b]) => b.length - a.length,
  );
  return {
    ...protocol,
    categories: Object.fromEntries(scores),
    mean_accuracy: mean(scores.map(([, { accuracy }]) => accuracy)),
    error_types: Object.fromEntries(errors.map(([type, { length }]) => [type, length])),
  };
}

function scoreRow([name, { accuracy, accuracy_interval, correct, total }]: [string, BfclScore]): string[] {
  return [name, percent(accuracy), accuracy_interval.map(percent).join(" to "), `${correct} of ${total}`];
}

export function bfclView({
  mode,
  tool_form,
  categories,
  mean_accuracy,
  error_types,
  stages,
}: BfclScores): BenchmarkView {
  const scores = Object.entries(categories).map(scoreRow);
  const overall = scores.length > 1 ? [["their mean", percent(mean_accuracy), "", ""]] : [];
  const errors = Object.entries(error_types).map(([type, count]) => [type, String(count)]);
  const last = stages?.stopped ? stages.scores.at(-1) : undefined;
  return {
    title: `BFCL in ${mode} mode${tool_form === "openai" ? ", in the openai form" : ""}:`,
    tables: [
      [["category", "accuracy", "95% interval", "right"], ...scores, ...overall],
      ...(errors.length > 0 ? [[["error type", "problems"], ...errors]] : []),
    ],
    notes: last
      ? [
          `Stopped after ${last.total} problems, as ${percent(last.accuracy)} is not above the threshold of ${percent(stages!.threshold)}.`,
        ]
      : [],
    hasFailed: stages?.stopped,
  };
}
