/** Matches the problems of several evaluations. */
import { InputError } from "../../support/errors.js";
import type { Sample } from "../../tasks/sample.js";

/**
 * What tells a problem from others: its question and answer. An id is only a row number, which another file or
 * order changes. Repeats of a problem are numbered, so that they pair up in order.
 */
function identitiesOf(problems: readonly Pick<Sample, "question" | "answer">[]): string[] {
  const seen = new Map<string, number>();
  return problems.map(({ question, answer }) => {
    const key = `${question}\0${answer}`;
    const repeat = seen.get(key) ?? 0;
    seen.set(key, repeat + 1);
    return repeat === 0 ? key : `${key}\0${repeat}`;
  });
}

/** For each problem that every run has, in the first run's order, its sample in each run. */
export function pairProblems(runs: readonly (readonly Sample[])[]): Sample[][] {
  const indexes = runs.map((run) => new Map(identitiesOf(run).map((key, i) => [key, run[i]!])));
  const shared = [...indexes[0]!.keys()].filter((key) => indexes.every((index) => index.has(key)));
  if (shared.length === 0) {
    throw new InputError("The evaluations have no problem in common. Evaluate them all on the same data.");
  }
  return shared.map((key) => indexes.map((index) => index.get(key)!));
}
