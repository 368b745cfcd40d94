/** What a point of a chart says, to the mouse and to the keyboard. */
import type { Point } from "./data.js";

export interface Reading {
  /** What the point is of, such as its steps. */
  title: string;
  text: string;
}

export function pointReading(label: string, point: Point, format: (value: number) => string): Reading {
  const { x, y, low = y, high = y, steps: [first, last] = [x, x] } = point;
  if (first === last) return { title: `Step ${first}`, text: `${label}: ${format(y)}` };
  return {
    title: `Steps ${first} to ${last}`,
    text: `${label}: mean ${format(y)}, from ${format(low)} to ${format(high)}`,
  };
}

/** A place that the keys stop at, with the points of every series that share its title. */
export interface Stop {
  title: string;
  x: number;
  texts: string[];
  points: { datasetIndex: number; index: number }[];
}

/** From left to right. A series with no readings is passed over, and a bar's place is its index. */
export function stopsOf(series: readonly { readings?: readonly Reading[]; data: readonly unknown[] }[]): Stop[] {
  const stops = new Map<string, Stop>();
  for (const [datasetIndex, { readings = [], data }] of series.entries()) {
    for (const [index, { title, text }] of readings.entries()) {
      const stop = stops.get(title) ?? { title, x: (data[index] as Point | null)?.x ?? index, texts: [], points: [] };
      stop.texts.push(text);
      stop.points.push({ datasetIndex, index });
      stops.set(title, stop);
    }
  }
  return [...stops.values()].sort((a, b) => a.x - b.x);
}

const KEY_MOVES: Record<string, number> = {
  ArrowLeft: -1,
  ArrowUp: -1,
  ArrowRight: 1,
  ArrowDown: 1,
  PageUp: -10,
  PageDown: 10,
  Home: -Infinity,
  End: Infinity,
};

export const isMoveKey = (key: string) => Object.hasOwn(KEY_MOVES, key);

/** Where `key` leads. With no key, `from` again, or what is nearest to it now. The first stop of all is the last one. */
export function stopAfter(stops: readonly Stop[], from: Stop | undefined, key = ""): Stop | undefined {
  const distances = stops.map(({ title, x }, i) => (!from ? -i : title === from.title ? -1 : Math.abs(x - from.x)));
  const index = distances.indexOf(Math.min(...distances)) + (KEY_MOVES[key] ?? 0);
  return stops[Math.max(0, Math.min(index, stops.length - 1))];
}
