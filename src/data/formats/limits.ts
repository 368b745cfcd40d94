/** How much data one source may hold. All of it is kept in memory. */
import { setFlagsFromString } from "node:v8";
import { InputError } from "../../support/errors.js";
import { formatBytes } from "../../support/numbers.js";
import type { SourceRow } from "../problem.js";

const MAX_BYTES = 256 * 2 ** 20;
const LARGE_BYTES = 16 * 2 ** 20;
const MAX_ROWS = 1_000_000;
export const MAX_CELL_CHARACTERS = 1_000_000;
const MAX_DEPTH = 64;

const ADVICE = "Save a part of the data, and give that file.";

/** `what` is the subject of the message, such as a file's name. */
export function checkBytes(bytes: number, what: string): void {
  if (bytes <= MAX_BYTES) return;
  throw new InputError(`${what} has ${formatBytes(bytes)}, over the limit of ${formatBytes(MAX_BYTES)}. ${ADVICE}`);
}

/**
 * V8 lets its heap grow to four times what is in use before it collects. Rows stay for the whole run, so with many of
 * them it is told to collect sooner.
 */
export function makeRoomFor(bytes: number): void {
  if (bytes > LARGE_BYTES) setFlagsFromString("--heap-growing-percent=10");
}

export function checkRowCount(count: number, name: string): void {
  if (count > MAX_ROWS) throw new InputError(`${name} is over the limit of ${MAX_ROWS} rows. ${ADVICE}`);
}

/** The characters of text in a value, with one for each other thing in it. Infinite if it is nested too deeply. */
function sizeOf(value: unknown, depth = 0): number {
  if (typeof value === "string") return value.length;
  if (typeof value !== "object" || value === null) return 1;
  if (depth === MAX_DEPTH) return Number.POSITIVE_INFINITY;
  return Object.values(value).reduce((sum: number, item) => sum + sizeOf(item, depth + 1), 1);
}

/** Checks each cell, and gives their total size, which in a compressed file can far exceed the file's. */
export function checkCells(rows: readonly SourceRow[]): number {
  let total = 0;
  for (const { row, origin } of rows) {
    for (const [column, value] of Object.entries(row)) {
      const size = sizeOf(value);
      if (size > MAX_CELL_CHARACTERS) {
        const limit = Number.isFinite(size) ? `${MAX_CELL_CHARACTERS} characters` : `${MAX_DEPTH} levels of nesting`;
        throw new InputError(`${origin}: ${JSON.stringify(column)} is over the limit of ${limit}. Shorten it.`);
      }
      total += size;
    }
  }
  return total;
}
