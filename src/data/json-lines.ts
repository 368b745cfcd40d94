import { InputError, messageOf, oneLine } from "../support/errors.js";
import { readTextFile } from "../support/files.js";
import { checkRowCount } from "./formats/limits.js";
import type { Row, SourceRow } from "./problem.js";

export function isRow(value: unknown): value is Row {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function parseRow(line: string, origin: string): Row {
  const advice = "Write one JSON object on each line.";
  let value: unknown;
  try {
    value = JSON.parse(line);
  } catch (error) {
    throw new InputError(`${origin}: not valid JSON (${oneLine(messageOf(error))}). ${advice}`);
  }
  if (!isRow(value)) throw new InputError(`${origin}: not a JSON object. ${advice}`);
  return value;
}

/** Reads JSON Lines as their text arrives. Any line ending and blank lines change nothing. */
export class JsonLines {
  readonly #rows: SourceRow[] = [];
  readonly #place: string;
  #number = 0;
  #rest = "";

  constructor(readonly name: string) {
    this.#place = `${name} line `;
  }

  push(text: string): void {
    // A CR at the end may be half of a CRLF.
    const end = Math.max(text.lastIndexOf("\n"), text.slice(0, -1).lastIndexOf("\r")) + 1;
    if (end > 0) {
      this.#read((this.#rest + text.slice(0, end)).split(/\r\n?|\n/).slice(0, -1));
      this.#rest = "";
    }
    this.#rest += text.slice(end);
  }

  end(): SourceRow[] {
    this.#read(this.#rest.split("\r"));
    return this.#rows;
  }

  #read(lines: readonly string[]): void {
    for (const written of lines) {
      this.#number++;
      const line = written.trim();
      if (line === "") continue;
      const origin = this.#place + this.#number;
      checkRowCount(this.#rows.push({ row: parseRow(line, origin), origin }), this.name);
    }
  }
}

/** The objects in the text of the JSON Lines file `name`. */
export function parseJsonLines(text: string, name: string): SourceRow[] {
  const lines = new JsonLines(name);
  lines.push(text);
  return lines.end();
}

export async function readJsonLines(path: string): Promise<SourceRow[]> {
  return parseJsonLines(await readTextFile(path), path);
}
