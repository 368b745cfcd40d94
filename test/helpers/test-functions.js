/** Standard functions to minimise, and a search of them with no model. */

import { sum } from "#dist/support/numbers.js";
import { searchOf } from "#dist/sweep/search.js";
import { parseSpace } from "#dist/sweep/space.js";

const HARTMANN = {
  heights: [1, 1.2, 3, 3.2],
  widths: [
    [10, 3, 17, 3.5, 1.7, 8],
    [0.05, 10, 17, 0.1, 8, 14],
    [3, 3.5, 1.7, 10, 17, 8],
    [17, 8, 0.05, 10, 0.1, 14],
  ],
  centres: [
    [1312, 1696, 5569, 124, 8283, 5886],
    [2329, 4135, 8307, 3736, 1004, 9991],
    [2348, 1451, 3522, 2883, 3047, 6650],
    [4047, 8828, 8732, 5743, 1091, 381],
  ],
};

function hartmann(x) {
  const { heights, widths, centres } = HARTMANN;
  const distance = (i) => sum(x.map((each, j) => widths[i][j] * (each - centres[i][j] / 1e4) ** 2));
  return -sum(heights.map((height, i) => height * Math.exp(-distance(i))));
}

function branin([x, y]) {
  const { PI, cos } = Math;
  return (y - (5.1 * x * x) / (4 * PI * PI) + (5 * x) / PI - 6) ** 2 + 10 * (1 - 1 / (8 * PI)) * cos(x) + 10;
}

const box = (count, least, most) => Array(count).fill({ uniform: [least, most] });

/** `f` is least at `at`. A choice is given to it by its index. */
export const TEST_FUNCTIONS = {
  Branin: { f: branin, space: [...box(1, -5, 10), ...box(1, 0, 15)], at: [Math.PI, 2.275], least: 0.397887 },
  "Hartmann 6": {
    f: hartmann,
    space: box(6, 0, 1),
    at: [0.20169, 0.150011, 0.476874, 0.275332, 0.311652, 0.6573],
    least: -3.32237,
  },
  "Rosenbrock 4": {
    f: (x) => sum(x.slice(1).map((next, i) => 100 * (next - x[i] ** 2) ** 2 + (1 - x[i]) ** 2)),
    space: box(4, -5, 10),
    at: [1, 1, 1, 1],
    least: 0,
  },
  Mixed: {
    f: ([rate, size, a, b]) => (Math.log10(rate) + 4) ** 2 + ((size - 12) / 8) ** 2 + [1, 0, 2, 0.5][a] + [1, 2, 0][b],
    space: [{ log: [1e-7, 1e-2] }, { integer: [1, 32] }, [..."abcd"], [..."xyz"]],
    at: [1e-4, 12, 1, 2],
    least: 0,
  },
};

/** Every point that a search tries, best first, with its distance above the minimum. */
export function searched({ f, space, least }, method, trials, search_seed) {
  const settings = { method, trials, search_seed, startup_trials: null };
  const search = searchOf(parseSpace({ ...space }, "test"), settings, "test");
  const tried = [];
  for (let trial = 1; trial <= search.trials; trial++) {
    const ranked = tried.map(({ point }) => point);
    const point = search.pointOf(trial, ranked, []);
    tried.push({ point, regret: f(point) - least });
    tried.sort((a, b) => a.regret - b.regret);
  }
  return tried;
}
