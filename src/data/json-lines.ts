import { readFile, stat } from "node:fs/promises";
import { InputError, messageOf } from "../support/errors.js";
import { formatBytes } from "../support/numbers.js";
import type { Row, SourceRow } from "./problem.js";

const LARGEST_FILE = 256 * 2 ** 20;

async function readText(path: string): Promise<string> {
  let bytes: Buffer;
  try {
    const { size } = await stat(path);
    if (size > LARGEST_FILE)
      throw new Error(`it has ${formatBytes(size)}, and the limit is ${formatBytes(LARGEST_FILE)}`);
    bytes = await readFile(path);
  } catch (error) {
    throw new InputError(`Cannot read ${path}: ${messageOf(error)}. Check the path and the file.`);
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new InputError(`${path} is not UTF-8 text. Save it as UTF-8.`);
  }
}

function parseRow(line: string, origin: string): Row {
  const advice = "Write one JSON object on each line.";
  let value: unknown;
  try {
    value = JSON.parse(line);
  } catch (error) {
    throw new InputError(`${origin}: not valid JSON (${messageOf(error).replace(/\p{Cc}/gu, " ")}). ${advice}`);
  }
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw new InputError(`${origin}: not a JSON object. ${advice}`);
  }
  return value as Row;
}

/** The objects of a JSON Lines file. A byte-order mark, any line ending and blank lines change nothing. */
export async function readJsonLines(path: string): Promise<SourceRow[]> {
  return (await readText(path)).split(/\r\n?|\n/).flatMap((text, index) => {
    const line = text.trim();
    const origin = `${path} line ${index + 1}`;
    return line === "" ? [] : { row: parseRow(line, origin), origin };
  });
}
