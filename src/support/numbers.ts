export function sum(values: Iterable<number>): number {
  let total = 0;
  for (const value of values) total += value;
  return total;
}

/** The mean, or 0 of no values. */
export function mean(values: readonly number[]): number {
  return values.length === 0 ? 0 : sum(values) / values.length;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return mean(sorted.slice(Math.floor((sorted.length - 1) / 2), Math.floor(sorted.length / 2) + 1));
}

/** The values that are there, as numbers. */
export function known(values: readonly (number | boolean | null | undefined)[]): number[] {
  return values.filter((value) => value !== null && value !== undefined).map(Number);
}

/** The mean, or another `average`, of the values that are there. Null if none is. */
export function meanOfKnown(values: Parameters<typeof known>[0], average = mean): number | null {
  const numbers = known(values);
  return numbers.length > 0 ? average(numbers) : null;
}

/** The largest value, or 0 of none. Unlike a spread into `Math.max`, it takes lists of any length. */
export function largest(values: readonly number[]): number {
  return values.reduce((a, b) => Math.max(a, b), values[0] ?? 0);
}

export function roundUp(value: number, multiple: number): number {
  return Math.ceil(value / multiple) * multiple;
}

export function formatBytes(bytes: number): string {
  return bytes >= 2 ** 30 ? `${(bytes / 2 ** 30).toFixed(2)} GiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** A share as people read it, or a dash where it is unknown. */
export function percent(share?: number | null): string {
  return share === null || share === undefined ? "-" : `${(100 * share).toFixed(1)}%`;
}
