/** Sorts problems into groups: by difficulty, by step count, or by a column of the data. */
import { InputError } from "../../support/errors.js";
import { groupBy } from "../../support/groups.js";
import type { Sample } from "../../tasks/sample.js";

export const LEVELS = ["easy", "medium", "hard"] as const;
export type Level = (typeof LEVELS)[number];

export const LEVEL_NAMES: Record<Level, string> = {
  easy: "easy (1-2 steps)",
  medium: "medium (3-4)",
  hard: "hard (5+)",
};

/** The steps of the reference solution. Null without one. */
export function referenceSteps({ solution }: Sample): number | null {
  // Every line but the final answer is a step.
  return solution ? solution.split("\n").length - 1 : null;
}

export function levelOf(sample: Sample): Level | null {
  const steps = referenceSteps(sample);
  if (steps === null) return null;
  return steps <= 2 ? "easy" : steps <= 4 ? "medium" : "hard";
}

const MOST_GROUPS = 1000;
const NO_VALUE = "(none)";

/** Groups by a column's value, in natural order. The name may be in any letter case. */
export function groupByColumn<T>(items: readonly T[], name: string, sampleOf: (item: T) => Sample): [string, T[]][] {
  const names = [...new Set(items.flatMap((item) => Object.keys(sampleOf(item).columns ?? {})))];
  const key = names.includes(name) ? name : names.find((each) => each.trim().toLowerCase() === name.toLowerCase());
  if (key === undefined) {
    const advice =
      names.length > 0
        ? `Choose from ${JSON.stringify(names.slice(0, 12))}`
        : "If the data has it, give that file with --data";
    throw new InputError(`The samples have no column ${JSON.stringify(name)}. ${advice}.`);
  }
  const { compare } = new Intl.Collator("en", { numeric: true });
  const groups = groupBy(items, (item) => String(sampleOf(item).columns?.[key] ?? "").trim() || NO_VALUE);
  if (groups.size > MOST_GROUPS) {
    throw new InputError(
      `The column ${JSON.stringify(key)} has ${groups.size} different values, over the limit of ${MOST_GROUPS}. Choose one that groups the problems.`,
    );
  }
  return [...groups].sort(([a], [b]) => compare(a, b));
}
