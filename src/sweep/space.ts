/** A search space and its points. Nothing here knows what the keys mean. */
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { InputError } from "../support/errors.js";
import { randomStream, type StreamKey } from "../support/random.js";
import { validated } from "../support/validate.js";
import { RANGE_KINDS, rangeSettings } from "./settings.js";

export type Choices = { key: string; isLog: boolean; choices: readonly unknown[] };
export type Range = { key: string; isLog: boolean; isInteger: boolean; least: number; most: number };
export type Dimension = Choices | Range;
export type Space = readonly Dimension[];
/** For each dimension, the index of its choice or the value in its range. */
export type Point = readonly number[];

/** A value is rounded to the fewest digits that still tell this many in its range apart. */
const RESOLUTION = 2000;

/** The ends of a range on its own scale. Each whole number owns the stretch that rounds to it. */
function scaledEnds({ least, most, isLog, isInteger }: Range): [number, number] {
  const margin = isInteger ? 0.5 : 0;
  return isLog ? [Math.log(least - margin), Math.log(most + margin)] : [least - margin, most + margin];
}

/** Where a value lies in its range, from 0 to 1. */
export function shareOf(range: Range, value: number): number {
  const [low, high] = scaledEnds(range);
  return ((range.isLog ? Math.log(value) : value) - low) / (high - low);
}

/** The value at `share` of a range, rounded to read well in a config. */
export function valueAt(range: Range, share: number): number {
  const [low, high] = scaledEnds(range);
  const exact = range.isLog ? Math.exp(low + share * (high - low)) : low + share * (high - low);
  const width = (high - low) * (range.isLog ? exact : 1);
  const exponent = range.isInteger ? 0 : Math.floor(Math.log10(width / RESOLUTION));
  const rounded = Number(`${Math.round(exact / 10 ** exponent)}e${exponent}`);
  return Math.min(range.most, Math.max(range.least, rounded));
}

function evenlySpaced(range: Range, count: number): number[] {
  const [first, last] = [shareOf(range, range.least), shareOf(range, range.most)];
  const inner = (i: number) => valueAt(range, first + ((i + 1) * (last - first)) / (count - 1));
  return [...new Set([range.least, ...Array.from({ length: count - 2 }, (_, i) => inner(i)), range.most])];
}

function dimensionOf(key: string, written: unknown, where: string): Dimension {
  const refuse = (fault: string) => new InputError(`${where}: space.${key} ${fault}.`);
  if (Array.isArray(written)) {
    if (written.length === 0) throw refuse("has no choices. Add some");
    if (written.length > RESOLUTION) throw refuse(`has over ${RESOLUTION} choices. Give a range`);
    const repeat = written.findIndex((one, i) => written.findIndex((other) => isDeepStrictEqual(one, other)) < i);
    if (repeat >= 0) throw refuse(`has the choice ${JSON.stringify(written[repeat])} twice. Remove one`);
    return { key, isLog: false, choices: written };
  }
  if (![...RANGE_KINDS, "points"].some((name) => name in Object(written))) {
    throw refuse(
      `must be a list of choices, or a range such as { "log": [1e-5, 1e-3] }, with ${RANGE_KINDS.join(", ")}. ` +
        "A key inside a section is written with a dot",
    );
  }
  const settings = validated(z.object({ [key]: rangeSettings }), { [key]: written }, `${where}, in space`)[key]!;
  const kind = RANGE_KINDS.find((each) => settings[each])!;
  const [least, most] = settings[kind]!;
  const range = { key, least, most, isLog: kind.startsWith("log"), isInteger: kind.endsWith("integer") };
  return settings.points ? { key, isLog: range.isLog, choices: evenlySpaced(range, settings.points) } : range;
}

/** The keys are sorted, so their order in a file changes no point. */
export function parseSpace(written: Record<string, unknown>, where: string): Space {
  return Object.keys(written)
    .sort()
    .map((key) => dimensionOf(key, written[key], where));
}

/** How many values a dimension has: infinitely many, for a range of real numbers. */
export function valueCount(dimension: Dimension): number {
  if ("choices" in dimension) return dimension.choices.length;
  return dimension.isInteger ? dimension.most - dimension.least + 1 : Infinity;
}

export function pointCount(space: Space): number {
  return space.reduce((count, dimension) => count * valueCount(dimension), 1);
}

/** Every way to take one number from each list. The last list changes fastest. */
export function combinations(lists: readonly (readonly number[])[]): Point[] {
  return lists.reduce<Point[]>((points, list) => points.flatMap((point) => list.map((each) => [...point, each])), [[]]);
}

/** Every point of a finite space. */
export function gridPoints(space: Space): Point[] {
  return combinations(
    space.map((each) => Array.from({ length: valueCount(each) }, (_, i) => i + ("least" in each ? each.least : 0))),
  );
}

export function randomCoordinate(dimension: Dimension, random: () => number): number {
  return "choices" in dimension ? Math.floor(random() * dimension.choices.length) : valueAt(dimension, random());
}

/** `count` distinct points, none of them `taken`. The space must have so many. A smaller count gives a prefix. */
export function randomPoints(space: Space, count: number, key: StreamKey, taken: readonly Point[] = []): Point[] {
  const random = randomStream(key);
  const seen = new Set(taken.map(String));
  const points: Point[] = [];
  while (points.length < count) {
    const point = space.map((dimension) => randomCoordinate(dimension, random));
    if (!seen.has(String(point))) points.push(point);
    seen.add(String(point));
  }
  return points;
}

/** Each key's value at a point. */
export function settingsAt(space: Space, point: Point): Record<string, unknown> {
  return Object.fromEntries(space.map((each, i) => [each.key, "choices" in each ? each.choices[point[i]!] : point[i]]));
}
