/** Reads the logs that a run appends to. They may be large, and their last line may be half written. */
import { createReadStream, existsSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { createInterface } from "node:readline";
import { InputError } from "../support/errors.js";
import { unreadable } from "../support/files.js";

/** A file's lines, without outer blanks. */
async function* linesOf(path: string): AsyncGenerator<string> {
  const input = createReadStream(path, { highWaterMark: 2 ** 14 });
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

/** The latest `count` of `total` places, after up to `count` that are spread evenly over the rest. */
export function sampledPlaces(total: number, count: number): number[] {
  const rest = Math.max(0, total - count);
  const spread = Math.min(count, rest);
  return [
    ...Array.from({ length: spread }, (_, i) => Math.floor((rest * i) / spread)),
    ...Array.from({ length: total - rest }, (_, i) => rest + i),
  ];
}

type Span = [start: number, end: number];

async function textAt(file: FileHandle, [start, end]: Span): Promise<string> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(end - start), 0, end - start, start);
  return buffer.toString("utf8", 0, bytesRead);
}

/** Counts the lines of a growing log and reads some of them. After the first time it scans only what was added. */
export class LogSampler<Line> {
  /** Each whole line that is not blank, with its line end. */
  #spans: Span[] = [];
  #lastText = "";

  constructor(readonly path: string) {}

  /** The lines at `sampledPlaces`, numbered from 1. A missing log has none. */
  async sample(count: number): Promise<{ total: number; lines: { number: number; line: Line }[] }> {
    if (!existsSync(this.path)) return { total: 0, lines: [] };
    try {
      const file = await open(this.path);
      return await this.#sample(file, count).finally(() => file.close());
    } catch (error) {
      throw unreadable(this.path, error);
    }
  }

  async #sample(file: FileHandle, count: number) {
    const lineAt = async (span: Span) => parsed<Line>((await textAt(file, span)).trim());
    const unended = await this.#scan(file);
    const spans = (await lineAt(unended)) ? [...this.#spans, unended] : this.#spans;
    const lines = [];
    for (const place of sampledPlaces(spans.length, count)) {
      const line = await lineAt(spans[place]!);
      if (line) lines.push({ number: place + 1, line });
    }
    return { total: spans.length, lines };
  }

  /** Gives what follows the last line end. */
  async #scan(file: FileHandle): Promise<Span> {
    const lastText = () => textAt(file, this.#spans.at(-1) ?? [0, 0]);
    // A run that resumes drops the lines after its checkpoint.
    if ((await lastText()) !== this.#lastText) this.#spans = [];
    let start = this.#spans.at(-1)?.[1] ?? 0;
    let offset = start;
    for await (const chunk of file.createReadStream({ start, autoClose: false, highWaterMark: 2 ** 20 })) {
      for (let at = chunk.indexOf(10); at >= 0; at = chunk.indexOf(10, at + 1)) {
        const end = offset + at + 1;
        if (end - start > "\r\n".length) this.#spans.push([start, end]);
        start = end;
      }
      offset += chunk.length;
    }
    this.#lastText = await lastText();
    return [start, offset];
  }
}
