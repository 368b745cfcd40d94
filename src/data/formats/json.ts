/** JSON and JSON Lines. People save each under the other's extension, so the content decides. */
import { InputError } from "../../support/errors.js";
import { readJsonFile, readTextFile } from "../../support/files.js";
import { isRow, parseJsonLines } from "../json-lines.js";
import type { SourceRow } from "../problem.js";
import type { DataFile } from "./format.js";
import { checkRowCount } from "./limits.js";

/** A list, or an object that opens on a line of its own. */
const DOCUMENT_START = /^\s*(?:\[|\{[ \t]*[\r\n])/;
/** One object that ends a line and another that starts the next, which no JSON document has. */
const TWO_LINES = /\}[ \t]*[\r\n]\s*\{/;

function isJsonLines(text: string, name: string): boolean {
  if (DOCUMENT_START.test(text)) return false;
  return !/\.json$/i.test(name) || text.trim() === "" || TWO_LINES.test(text);
}

/** The document itself, or the one list of objects in it. An object with no such list is a single row. */
function listIn(document: unknown, { name, isColumnName }: DataFile): unknown[] {
  if (!isRow(document)) return Array.isArray(document) ? document : [document];
  const keys = Object.keys(document).filter((key) => {
    const value = document[key];
    return Array.isArray(value) && value.some(isRow) && !isColumnName(key);
  });
  if (keys.length > 1) {
    const found = JSON.stringify(keys.slice(0, 12));
    throw new InputError(`${name} holds several lists of rows: ${found}. Save each in a file of its own.`);
  }
  return keys[0] === undefined ? [document] : (document[keys[0]] as unknown[]);
}

export async function read(file: DataFile): Promise<SourceRow[]> {
  const text = await readTextFile(file.path);
  if (isJsonLines(text, file.name)) return parseJsonLines(text, file.name);
  const list = listIn(await readJsonFile(file.path), file);
  checkRowCount(list.length, file.name);
  return list.map((row, i) => {
    const origin = `${file.name} row ${i + 1}`;
    if (!isRow(row)) throw new InputError(`${origin}: not a JSON object. Write a list with an object for each row.`);
    return { row, origin };
  });
}
