/** Finds and reads BFCL's files, which are JSON Lines whatever their names say. */
import { existsSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { checkRowCount } from "../../data/formats/limits.js";
import { parseJsonLines } from "../../data/json-lines.js";
import type { SourceRow } from "../../data/problem.js";
import { column } from "../../data/row.js";
import { InputError } from "../../support/errors.js";
import { readTextFile } from "../../support/files.js";
import { CATEGORIES, type Category } from "./settings.js";
import { type Dict, readJson, type Value } from "./values.js";

/** A row with its ints and floats apart, its keys in lower case, and its id. */
export interface Line {
  id: string;
  fields: Dict;
  origin: string;
}

export function lineOf(value: Value | undefined, origin: string): Line {
  if (!(value instanceof Map))
    throw new InputError(`${origin}: not a JSON object, or nested too deeply. Write one object on each line.`);
  const fields: Dict = new Map(Array.from(value, ([key, item]) => [String(key).trim().toLowerCase(), item]));
  const id = fields.get("id");
  if (typeof id === "bigint" || (typeof id === "string" && id.trim())) return { id: `${id}`.trim(), fields, origin };
  throw new InputError(`${origin}: "id" is missing. Give each row one, such as "simple_python_0".`);
}

/** The rows of JSON Lines, or of one JSON list. */
export async function readLines(path: string): Promise<Line[]> {
  const text = await readTextFile(path);
  const whole = /^\s*(?:\[|\{[ \t]*[\r\n])/.test(text) ? readJson(text) : undefined;
  if (whole !== undefined)
    return (Array.isArray(whole) ? whole : [whole]).map((row, i) => lineOf(row, `${path} row ${i + 1}`));
  const lines = text.split(/\r\n?|\n/);
  checkRowCount(lines.length, path);
  return lines.flatMap((line, i) => {
    if (line.trim() === "") return [];
    const value = readJson(line.trim());
    // This throws, and says what is wrong with the line.
    if (value === undefined) parseJsonLines("\n".repeat(i) + line, path);
    return lineOf(value, `${path} line ${i + 1}`);
  });
}

/** Lines by their ids, none of which may come twice. */
export function byId<T extends Pick<Line, "id" | "origin">>(lines: readonly T[]): Map<string, T> {
  const found = new Map<string, T>();
  for (const line of lines) {
    const earlier = found.get(line.id);
    if (earlier)
      throw new InputError(`${line.origin}: the id ${JSON.stringify(line.id)} is also at ${earlier.origin}. Keep one.`);
    found.set(line.id, line);
  }
  return found;
}

/** No other data has a list of turns for its question. */
export function isBfclRow(source: SourceRow): boolean {
  const [, question] = Object.entries(source.row).find(([key]) => key.trim().toLowerCase() === "question") ?? [];
  return Array.isArray(question) && Array.isArray(question[0]) && column(source, "function") !== undefined;
}

export const isFolder = (path: string) => existsSync(path) && statSync(path).isDirectory();

/** The category in an official file name with this ending, such as `BFCL_v4_multiple_result.json`. */
export function categoryInName(path: string, ending = ""): string | undefined {
  return new RegExp(`^BFCL_v\\d+_(\\w+)${ending}\\.jsonl?$`, "i").exec(basename(path))?.[1]?.toLowerCase();
}

export function isCategory(name: string | undefined): name is Category {
  return CATEGORIES.includes(name as Category);
}

/** The files of the five categories in a folder, in their order. */
export function categoryFiles(folder: string, ending = "", recursive = false): string[] {
  const names = readdirSync(folder, { recursive, encoding: "utf8" }).sort();
  const paths = CATEGORIES.flatMap((category) => names.filter((name) => categoryInName(name, ending) === category));
  return paths.map((name) => join(folder, name));
}

export function answerFileOf(questionFile: string): string {
  return join(dirname(questionFile), "possible_answer", basename(questionFile));
}

/** Where an evaluation keeps a category's official result file, and its score file. */
export function officialFiles(category: string): [result: string, score: string] {
  return [`result/BFCL_v4_${category}_result.json`, `score/BFCL_v4_${category}_score.json`];
}
