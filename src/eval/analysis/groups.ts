/** Sorts problems into groups: by difficulty, by step count, or by a column of the data. */
import { InputError } from "../../support/errors.js";
import { groupBy } from "../../support/groups.js";
import { option } from "../../support/wording.js";
import type { Sample } from "../../tasks/sample.js";

export const LEVELS = ["easy", "medium", "hard"] as const;
export type Level = (typeof LEVELS)[number];

export const LEVEL_NAMES: Record<Level, string> = {
  easy: "easy (1-2 steps)",
  medium: "medium (3-4)",
  hard: "hard (5+)",
};

/** The steps of the reference solution. Null without one, and for one whose lines are not labelled as steps. */
export function referenceSteps({ solution }: Pick<Sample, "solution">): number | null {
  return solution?.match(/^Step \d+: /gm)?.length ?? null;
}

export function levelOf(sample: Sample): Level | null {
  const steps = referenceSteps(sample);
  if (steps === null) return null;
  return steps <= 2 ? "easy" : steps <= 4 ? "medium" : "hard";
}

/** Columns by which data sets such as MATH and MMLU sort their problems. */
const SORTING_COLUMN = /^(?:level|difficulty|subject)$/i;
const MOST_USUAL_GROUPS = 60;

/** The columns that scores are broken down by when none is asked for. */
export function usualColumns(samples: readonly Sample[]): string[] {
  const names = new Set(samples.flatMap(({ columns }) => Object.keys(columns ?? {})));
  return [...names].filter((name) => {
    const size = SORTING_COLUMN.test(name.trim()) ? new Set(samples.map(({ columns }) => columns?.[name])).size : 0;
    return size > 1 && size <= MOST_USUAL_GROUPS;
  });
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
        : `If the data has it, give that file with ${option("data")}`;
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
