/**
 * The tree-structured Parzen estimator (Bergstra, Bardenet, Bengio and Kégl, 2011), with one kernel over all the keys
 * as in BOHB (Falkner, Klein and Hutter, 2018). It fits one density to the best points and one to the rest, draws
 * candidates from the first, and takes the one where their ratio is highest. Only the order of the scores matters.
 *
 * It is written here because the nearest npm package, `hyperparameters`, has only grid and random search.
 */
import { sum } from "../support/numbers.js";
import { randomStream, type StreamKey } from "../support/random.js";
import { type Dimension, type Point, randomCoordinate, type Space, shareOf, valueAt, valueCount } from "./space.js";

const GOOD_SHARE = 0.1;
const MOST_GOOD = 25;
const CANDIDATES = 24;
/** A kernel's standard deviation, as a share of the range, after one trial. It narrows as trials are added. */
const WIDTH = 0.5;

/** The spread of a kernel over one dimension. Coordinates are a choice's index, or a share of a range. */
interface Kernel {
  draw(centre: number, random: () => number): number;
  /** Relative to the uniform density. */
  density(centre: number, at: number): number;
}

/** A Gaussian whose tails are folded back into [0, 1], so the ends of a range lose no mass. */
function rangeKernel(width: number): Kernel {
  const bell = (distance: number) => Math.exp(-0.5 * (distance / width) ** 2) / (width * Math.sqrt(2 * Math.PI));
  return {
    draw(centre, random) {
      const normal = Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
      return 1 - Math.abs((Math.abs(centre + width * normal) % 2) - 1);
    },
    density: (centre, at) => bell(at - centre) + bell(at + centre) + bell(2 - at - centre),
  };
}

/** Keeps the choice, but for a chance `stray` of any. */
function choiceKernel(count: number, stray: number): Kernel {
  return {
    draw: (centre, random) => (random() < stray ? Math.floor(random() * count) : centre),
    density: (centre, at) => stray + (at === centre ? (1 - stray) * count : 0),
  };
}

function kernelOf(dimension: Dimension, trials: number): Kernel {
  const width = WIDTH / Math.sqrt(trials);
  const count = valueCount(dimension);
  return "choices" in dimension
    ? choiceKernel(count, Math.min(1, 3 * width))
    : rangeKernel(Math.max(width, 0.4 / count));
}

/**
 * The next point to try, or nothing if every candidate has been tried. `ranked` has the points with a score, best first.
 * `others` failed or are under way, and count as bad ones, which keeps trials that run at once apart.
 */
export function suggest(
  space: Space,
  ranked: readonly Point[],
  others: readonly Point[],
  key: StreamKey,
): Point | undefined {
  const random = randomStream(key);
  const kernels = space.map((dimension) => kernelOf(dimension, ranked.length));
  const placed = (point: Point) => space.map((each, i) => ("choices" in each ? point[i]! : shareOf(each, point[i]!)));
  const tried = [...ranked, ...others];
  const bad = tried.map(placed);
  const good = bad.splice(0, Math.min(MOST_GOOD, Math.ceil(GOOD_SHARE * ranked.length)));

  /** Each mixture also has one uniform part, which keeps the search exploring. */
  const density = (centres: Point[], at: Point) =>
    1 + sum(centres.map((centre) => kernels.reduce((p, kernel, i) => p * kernel.density(centre[i]!, at[i]!), 1)));
  const ratioAt = (at: Point) => density(good, at) / density(bad, at);
  const draw = (): Point => {
    const centre = good[Math.floor(random() * (good.length + 1))];
    return space.map((dimension, i) => {
      if (!centre) return randomCoordinate(dimension, random);
      const drawn = kernels[i]!.draw(centre[i]!, random);
      return "choices" in dimension ? drawn : valueAt(dimension, drawn);
    });
  };

  const seen = new Set(tried.map(String));
  return Array.from({ length: CANDIDATES }, draw)
    .filter((point) => !seen.has(String(point)))
    .map((point) => ({ point, ratio: ratioAt(placed(point)) }))
    .sort((a, b) => b.ratio - a.ratio)[0]?.point;
}
