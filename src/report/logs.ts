/** Reads the logs that a run appends to. They may be large, and their last line may be half written. */
import { createReadStream, existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { createInterface } from "node:readline";
import { InputError } from "../support/errors.js";
import { unreadable } from "../support/files.js";

/** A file's lines from byte `start`, without outer blanks. */
async function* linesOf(path: string, start = 0): AsyncGenerator<string> {
  const input = createReadStream(path, { start, highWaterMark: 2 ** 14 });
  try {
    for await (const line of createInterface({ input, crlfDelay: Infinity })) yield line.trim();
  } catch (error) {
    throw unreadable(path, error);
  } finally {
    input.destroy();
  }
}

/** The step that a line is of, unless it is only part of a line. */
function parsed<Line>(text: string): Line | undefined {
  try {
    const line = JSON.parse(text);
    return typeof line.stage === "string" && Number.isInteger(line.step) ? line : undefined;
  } catch {
    return undefined;
  }
}

/** Every line of a log, one at a time. A missing log has none. */
export async function* readLog<Line>(path: string): AsyncGenerator<Line> {
  if (!existsSync(path)) return;
  let [number, damaged] = [0, 0];
  for await (const text of linesOf(path)) {
    number++;
    if (text === "") continue;
    if (damaged) throw new InputError(`${path} line ${damaged} is not the record of a step. Remove that line.`);
    const line = parsed<Line>(text);
    if (line) yield line;
    else damaged = number;
  }
}

const TAIL_BYTES = 2 ** 20;

/**
 * The latest `count` lines of a log, or as many as its last MiB holds, after up to `count` that are spread evenly over
 * the whole. The time does not grow with the log.
 */
export async function sampleLog<Line>(path: string, count: number): Promise<Line[]> {
  if (!existsSync(path)) return [];
  const { size } = await stat(path);
  const tail: string[] = [];
  for await (const text of linesOf(path, Math.max(0, size - TAIL_BYTES))) if (text) tail.push(text);
  const latest = tail.slice(-count);
  const isAll = size <= TAIL_BYTES && tail.length <= count;
  const spread: string[] = [];
  for (let i = 0; i < count && !isAll; i++) {
    for await (const text of linesOf(path, Math.floor((size * i) / count))) {
      if (!parsed(text)) continue;
      spread.push(text);
      break;
    }
  }
  const texts = new Set([...spread.filter((text) => !latest.includes(text)), ...latest]);
  return [...texts].flatMap((text) => parsed<Line>(text) ?? []);
}
