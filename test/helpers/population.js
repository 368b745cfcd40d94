/** GRPO's choice of prompts on problems with known solve rates. Run this file for the figures in docs/training.md. */
import { fileURLToPath } from "node:url";
import { largest, mean } from "#dist/support/numbers.js";
import { randomStream } from "#dist/support/random.js";
import { Records } from "#dist/train/prompt-choice.js";
import { batchAt } from "#dist/train/schedule.js";

/** A draw from Beta(a, b), by Jöhnk's method. */
export function beta(a, b, random) {
  for (;;) {
    const [x, y] = [random() ** (1 / a), random() ** (1 / b)];
    if (x + y <= 1 && x + y > 0) return x / (x + y);
  }
}

/** Takes 100 steps of 4 prompts × 8. Before that, SFT has sampled 4 replies to each of `sampled` problems. */
export function simulate({ shape, isAdaptive, sampled = 0, size = 7373, seed }) {
  const random = randomStream([seed, "population"]);
  const problems = Array.from({ length: size }, (_, i) => ({ id: `p${i}`, rate: beta(...shape, random) }));
  const attempt = ({ id, rate }, step, tries) => {
    return { step, id, tries, right: Array.from({ length: tries }, random).filter((value) => value < rate).length };
  };
  const records = new Records(problems.slice(0, sampled).map((problem) => attempt(problem, 0, 4)));
  for (let step = 1; step <= 100; step++) {
    const batch = isAdaptive
      ? records.draw(problems, { count: 4, step, groupSize: 8, exploration: 0.1, key: [seed, step] })
      : batchAt(problems, 4, step - 1, [seed]);
    records.add(batch.map((problem) => attempt(problem, step, 8)));
  }
  const groups = records.outcomes.slice(sampled);
  const draws = new Map();
  for (const { id } of groups) draws.set(id, (draws.get(id) ?? 0) + 1);
  const tied = mean(groups.map(({ right, tries }) => Number(right === 0 || right === tries)));
  return { tied, distinct: draws.size, mostDraws: largest([...draws.values()]) };
}

/** Most problems are seldom solved, or else most are solved nearly always or nearly never. */
export const SHAPES = { weak: [0.25, 2.9], strong: [0.4, 0.3] };

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [name, shape] of Object.entries(SHAPES)) {
    for (const way of [{ isAdaptive: false }, { isAdaptive: true }, { isAdaptive: true, sampled: 600 }]) {
      const runs = Array.from({ length: 10 }, (_, seed) => simulate({ shape, seed, ...way }));
      console.log(
        name,
        way,
        ...Object.keys(runs[0]).map((key) => `${key} ${mean(runs.map((run) => run[key])).toFixed(3)}`),
      );
    }
  }
}
