import { InputError, messageOf } from "../support/errors.js";
import { oneLine, readTextFile } from "../support/files.js";
import type { Row, SourceRow } from "./problem.js";

function parseRow(line: string, origin: string): Row {
  const advice = "Write one JSON object on each line.";
  let value: unknown;
  try {
    value = JSON.parse(line);
  } catch (error) {
    throw new InputError(`${origin}: not valid JSON (${oneLine(messageOf(error))}). ${advice}`);
  }
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw new InputError(`${origin}: not a JSON object. ${advice}`);
  }
  return value as Row;
}

/** The objects of a JSON Lines file. A byte-order mark, any line ending and blank lines change nothing. */
export async function readJsonLines(path: string): Promise<SourceRow[]> {
  return (await readTextFile(path)).split(/\r\n?|\n/).flatMap((text, index) => {
    const line = text.trim();
    const origin = `${path} line ${index + 1}`;
    return line === "" ? [] : { row: parseRow(line, origin), origin };
  });
}
