/** Chooses each trial's point. No point is tried twice. */
import { InputError } from "../support/errors.js";
import { MOST_TRIALS, type SweepSettings } from "./settings.js";
import { gridPoints, type Point, pointCount, randomPoints, type Space, valueCount } from "./space.js";
import { suggest } from "./tpe.js";

const DEFAULT_TRIALS = 20;
const DEFAULT_STARTUP = 8;

export interface Search {
  trials: number;
  /** The points of the first trials, which depend on no result: all of them, but for TPE. */
  planned: Point[];
  /** `ranked` has the points with a score, best first, and `others` every other point that has been taken. */
  pointOf(trial: number, ranked: readonly Point[], others: readonly Point[]): Point;
}

type Settings = Pick<SweepSettings, "method" | "trials" | "startup_trials" | "search_seed">;

function checkedGrid(space: Space, where: string): Point[] {
  const endless = space.find((dimension) => valueCount(dimension) === Infinity);
  if (endless) throw new InputError(`${where}: a grid needs "points" in the range of ${endless.key}. Add it.`);
  if (pointCount(space) > MOST_TRIALS) {
    throw new InputError(
      `${where}: the grid has ${pointCount(space)} points, over the limit of ${MOST_TRIALS}. Give fewer values, or ` +
        "another method.",
    );
  }
  return gridPoints(space);
}

export function searchOf(space: Space, settings: Settings, where: string): Search {
  const { method, search_seed: seed } = settings;
  const trials = Math.min(pointCount(space), method === "grid" ? Infinity : (settings.trials ?? DEFAULT_TRIALS));
  const startup = method === "tpe" ? Math.min(trials, settings.startup_trials ?? DEFAULT_STARTUP) : trials;
  const planned = method === "grid" ? checkedGrid(space, where) : randomPoints(space, startup, [seed, "sweep"]);
  const pointOf = (trial: number, ranked: readonly Point[], others: readonly Point[]) => {
    const own = planned[trial - 1];
    const taken = [...ranked, ...others];
    if (own && !taken.some((point) => String(point) === String(own))) return own;
    // A job array may start many trials before two have a score to compare.
    const suggested = ranked.length > 1 ? suggest(space, ranked, others, [seed, "tpe", trial]) : undefined;
    return suggested ?? randomPoints(space, 1, [seed, "sweep", trial], taken)[0]!;
  };
  return { trials, planned, pointOf };
}
