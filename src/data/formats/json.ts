/** JSON and JSON Lines. People save each under the other's extension, so the content decides. */
import { text as textOf } from "node:stream/consumers";
import { type JSONVisitor, printParseErrorCode, visit } from "jsonc-parser";
import { InputError } from "../../support/errors.js";
import { readTextFile, readTextPieces } from "../../support/files.js";
import { isRow, JsonLines, parseJsonLines } from "../json-lines.js";
import { parseJson } from "../json-value.js";
import type { SourceRow } from "../problem.js";
import type { DataFile } from "./format.js";
import { checkCells, checkRowCount } from "./limits.js";

/** A list, or an object that opens on a line of its own. */
const DOCUMENT_START = /^\s*(?:\[|\{[ \t]*[\r\n])/;
/** One object that ends a line and another that starts the next, which no JSON document has. */
const TWO_LINES = /\}[ \t]*[\r\n]\s*\{/;

function isJsonLines(text: string, name: string): boolean {
  if (DOCUMENT_START.test(text)) return false;
  return !/\.json$/i.test(name) || text.trim() === "" || TWO_LINES.test(text);
}

/** `JSON.parse` does not always say where it failed, so a second parser finds the line. */
function parseDocument(text: string, name: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    const refuse = (where: string, cause: string) => {
      return new InputError(`${where}: not valid JSON (${cause}). Fix it, with null for NaN and no trailing commas.`);
    };
    const onError: JSONVisitor["onError"] = (code, offset, length, line) => {
      const near = JSON.stringify(text.slice(offset, offset + Math.min(length, 40)));
      throw refuse(`${name} line ${line + 1}`, `${printParseErrorCode(code)} at ${near}`);
    };
    try {
      visit(text, { onError }, { disallowComments: true });
    } catch (error) {
      // That parser overflows the stack on deep nesting.
      if (!(error instanceof RangeError)) throw error;
    }
    throw refuse(name, "a bracket is not closed, or a character is out of place");
  }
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

/** The items of a file that is one list, parsed a few at a time. Undefined if it is not valid JSON. */
async function readList(pieces: AsyncIterable<string>, name: string): Promise<unknown[] | undefined> {
  const items: unknown[] = [];
  let [rest, depth, isInString, isEscaped, skipped] = ["", 0, false, false, 0];
  const take = (text: string) => {
    const list = parseJson(text)?.value as unknown[] | undefined;
    for (const item of list?.slice(skipped) ?? []) checkRowCount(items.push(item), name);
    return list !== undefined;
  };
  for await (const piece of pieces) {
    let cut = -1;
    for (let at = 0; at < piece.length; at++) {
      const character = piece[at];
      if (isEscaped) isEscaped = false;
      else if (character === '"') isInString = !isInString;
      else if (isInString) isEscaped = character === "\\";
      else if (character === "[" || character === "{") depth++;
      else if (character === "]" || character === "}") depth--;
      else if (character === "," && depth === 1) cut = at;
    }
    if (cut >= 0 && !take(`${rest}${piece.slice(0, cut)}]`)) return undefined;
    // What follows a comma is a list again with any item in front.
    if (cut >= 0) [rest, skipped] = [`[0${piece.slice(cut)}`, 1];
    else rest += piece;
  }
  return take(rest) ? items : undefined;
}

function rowsOfList(list: readonly unknown[], file: DataFile): SourceRow[] {
  checkRowCount(list.length, file.name);
  return list.map((row, i) => {
    const origin = `${file.name} row ${i + 1}`;
    if (!isRow(row)) throw new InputError(`${origin}: not a JSON object. Write a list with an object for each row.`);
    return { row, origin };
  });
}

const linesOf = (text: string) => text.split(/[\r\n]+/).flatMap((line) => line.trim() || []);

/** The texts of the objects at one depth of a document, and under its key `listKey` if that is given. */
function objectTexts(text: string, depth: number, listKey: string | undefined): string[] {
  const texts: string[] = [];
  const starts: (number | undefined)[] = [];
  visit(text, {
    onObjectBegin(offset, _length, _line, _column, pathOf) {
      const path = pathOf();
      starts.push(path.length === depth && (listKey === undefined || path[0] === listKey) ? offset : undefined);
      return path.length < depth;
    },
    onObjectEnd(offset) {
      const start = starts.pop();
      if (start !== undefined) texts.push(linesOf(text.slice(start, offset + 1)).join(""));
    },
  });
  return texts;
}

function rowsWithTexts(text: string, file: DataFile): [SourceRow[], string[]] {
  if (isJsonLines(text, file.name)) return [parseJsonLines(text, file.name), linesOf(text)];
  const document = parseDocument(text, file.name);
  const list = listIn(document, file);
  const rows = rowsOfList(list, file);
  // The second parser recurses, so rows that are nested too deeply are refused first.
  checkCells(rows);
  const listKey = isRow(document) ? Object.keys(document).find((key) => document[key] === list) : undefined;
  const depth = listKey !== undefined ? 2 : list === document ? 1 : 0;
  // Of a key that stands twice, the last counts.
  return [rows, objectTexts(text, depth, listKey).slice(-rows.length)];
}

/** The text of a large file would take as much memory as its rows, so lines and lists are read without keeping it. */
export async function read(file: DataFile): Promise<SourceRow[]> {
  if (file.onText) {
    const [rows, texts] = rowsWithTexts(await readTextFile(file.path), file);
    for (const [i, { row }] of rows.entries()) file.onText(row, texts[i]!);
    return rows;
  }
  const rest = readTextPieces(file.path);
  const start: string = (await rest.next()).value ?? "";
  const pieces = (async function* () {
    yield start;
    yield* rest;
  })();
  if (start.trim() !== "" && isJsonLines(start, file.name)) {
    const lines = new JsonLines(file.name);
    for await (const piece of pieces) lines.push(piece);
    return lines.end();
  }
  const isList = /^\s*\[/.test(start);
  let list = isList ? await readList(pieces, file.name) : undefined;
  if (!list) {
    // A list that is not valid is read again, to find the line of its fault.
    const text = isList ? await readTextFile(file.path) : await textOf(pieces);
    if (isJsonLines(text, file.name)) return parseJsonLines(text, file.name);
    list = listIn(parseDocument(text, file.name), file);
  }
  return rowsOfList(list, file);
}
