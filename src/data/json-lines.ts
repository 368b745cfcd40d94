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

/** The objects in the text of the JSON Lines file `name`. Any line ending and blank lines change nothing. */
export function parseJsonLines(text: string, name: string): SourceRow[] {
  const rows: SourceRow[] = [];
  let number = 0;
  for (const [written] of text.matchAll(/[^\r\n]*(?:\r\n?|\n|$)/g)) {
    number++;
    const line = written.trim();
    if (line === "") continue;
    const origin = `${name} line ${number}`;
    checkRowCount(rows.push({ row: parseRow(line, origin), origin }), name);
  }
  return rows;
}

export async function readJsonLines(path: string): Promise<SourceRow[]> {
  return parseJsonLines(await readTextFile(path), path);
}
