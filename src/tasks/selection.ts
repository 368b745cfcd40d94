/** Which problems a limit keeps. */
import type { Problem } from "../data/problem.js";
import { groupBy } from "../support/groups.js";
import { streamWords } from "../support/random.js";

/**
 * A random sample of `most` problems, in their own order, with its share of each stratum. It follows from the questions
 * alone, and not from a seed or their order, so all models get the same. A smaller one is part of a larger one.
 */
export function fixedSample<T extends Pick<Problem, "question" | "stratum">>(
  problems: readonly T[],
  most?: number | null,
): T[] {
  if (problems.length <= (most ?? Infinity)) return [...problems];
  const drawn = [...groupBy(problems, ({ question }) => question).values()]
    .flatMap((repeats) => repeats.map((problem, i) => ({ problem, lot: streamWords(["sample", problem.question, i]) })))
    .sort((a, b) => a.lot[0] - b.lot[0] || a.lot[1] - b.lot[1]);
  const spread = [...groupBy(drawn, ({ problem }) => problem.stratum ?? "").values()]
    .flatMap((stratum) => stratum.map(({ problem }, i) => ({ problem, place: (i + 0.5) / stratum.length })))
    .sort((a, b) => a.place - b.place);
  const kept = new Set(spread.slice(0, most!).map(({ problem }) => problem));
  return problems.filter((problem) => kept.has(problem));
}

/** Whether `chosen` holds just the problems that some limit keeps. */
export function isFixedSample(chosen: ReadonlyMap<Problem, unknown>, problems: readonly Problem[]): boolean {
  return fixedSample(problems, chosen.size).every((problem) => chosen.has(problem));
}
