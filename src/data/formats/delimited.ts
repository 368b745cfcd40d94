/** CSV and TSV, as spreadsheets save them and people type them. Every cell is text. */
import { stat } from "node:fs/promises";
import { CsvError, parse } from "csv-parse/sync";
import { InputError, oneLine } from "../../support/errors.js";
import { readTextPieces } from "../../support/files.js";
import { nameAt } from "../columns.js";
import type { DataFile, FileRow } from "./format.js";
import { findHeader, type Header } from "./header.js";
import { checkRowCount, MAX_CELL_CHARACTERS } from "./limits.js";

interface Line {
  cells: string[];
  origin: string;
}

const MAX_ROW_CHARACTERS = 16 * MAX_CELL_CHARACTERS;

const QUOTE_ADVICE = 'Put the whole cell in quotes, and write each quote inside it as "".';
const TEXT_AFTER_QUOTE = `text follows a closing quote, or a quote is not closed. ${QUOTE_ADVICE}`;
const CAUSES: Readonly<Record<string, string>> = {
  CSV_QUOTE_NOT_CLOSED: `a quote is never closed. ${QUOTE_ADVICE}`,
  CSV_INVALID_CLOSING_QUOTE: TEXT_AFTER_QUOTE,
  CSV_NON_TRIMABLE_CHAR_AFTER_CLOSING_QUOTE: TEXT_AFTER_QUOTE,
  INVALID_OPENING_QUOTE: `a quote stands inside an unquoted cell. ${QUOTE_ADVICE}`,
  CSV_MAX_RECORD_SIZE: `the row is over the limit of ${MAX_ROW_CHARACTERS} characters. Shorten it, or close its quote.`,
};

/** A file with LF line ends. As bytes it takes half the memory, so only its start, where the header is, is also text. */
interface Table {
  start: string;
  bytes: Buffer;
}

async function readTable(path: string): Promise<Table> {
  let bytes: Buffer | undefined;
  let [start, size, endsInCr] = ["", 0, false];
  for await (const piece of readTextPieces(path)) {
    const text = (endsInCr ? piece.replace(/^\n/, "") : piece).replace(/\r\n?/g, "\n");
    endsInCr = piece.endsWith("\r");
    if (start.length < MAX_CELL_CHARACTERS) start += text;
    bytes ??= Buffer.alloc((await stat(path)).size);
    // A pipe has no size, and a file may grow.
    if (size + Buffer.byteLength(text) > bytes.length)
      bytes = Buffer.concat([bytes], 2 * (size + Buffer.byteLength(text)));
    size += bytes.write(text, size);
  }
  return { start, bytes: bytes!.subarray(0, size) };
}

function hasQuotedCell(table: Buffer, delimiter: string): boolean {
  const mark = Buffer.from(delimiter);
  for (let at = table.indexOf('"'); at >= 0; at = table.indexOf('"', at + 1)) {
    let start = at;
    while (table[start - 1] === 0x20 && delimiter !== " ") start--;
    if (start === 0 || table[start - 1] === 0x0a || table.subarray(start - mark.length, start).equals(mark))
      return true;
  }
  return false;
}

/** The header and the rows below it, without those that are empty. Each is named by the line that it starts on. */
function parseLines({ start, bytes }: Table, { index, delimiter }: Header, name: string): Line[] {
  const above = start.split("\n", index).reduce((length, line) => length + Buffer.byteLength(line) + 1, 0);
  const table = bytes.subarray(above);
  const header = start.split("\n", index + 1)[index]!;
  const lines: Line[] = [];
  let number = index + 1;
  const collect = (cells: string[]) => {
    if (cells.some((cell) => cell.trim() !== "")) lines.push({ cells, origin: `${name} line ${number}` });
    checkRowCount(lines.length - 1, name);
    number += cells.join("").split("\n").length;
    return null;
  };
  try {
    parse(table, {
      delimiter,
      record_delimiter: "\n",
      // Where no cell starts with a quote, nothing is quoted, and one like 5" is plain text.
      quote: hasQuotedCell(table, delimiter) ? '"' : null,
      trim: header.includes(`${delimiter} `) || header.includes(` ${delimiter}`),
      relax_column_count: true,
      max_record_size: MAX_ROW_CHARACTERS,
      on_record: collect,
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw new InputError(`${name} line ${number}: ${CAUSES[error.code] ?? oneLine(error.message)}`);
  }
  return lines;
}

function filledWidth(cells: readonly string[]): number {
  return cells.findLastIndex((cell) => cell.trim() !== "") + 1;
}

/** A column with no name, such as the index that pandas writes, is called by its place. */
function columnNames({ cells, origin }: Line): string[] {
  const names = new Set<string>();
  for (const [i, cell] of cells.slice(0, filledWidth(cells)).entries()) {
    const name = cell.trim() || nameAt(i + 1);
    if (names.has(name)) throw new InputError(`${origin}: two columns are named ${JSON.stringify(name)}. Rename one.`);
    names.add(name);
  }
  return [...names];
}

/** Tab-separated files are seldom quoted, so two stray quotes are likelier than a cell whose lines are whole rows. */
function holdsRows(cell: string, columns: number): boolean {
  const [breaks, pieces] = [cell.split("\n").length - 1, cell.split(/[\t\n]/)];
  return (
    breaks > 0 &&
    columns > 1 &&
    pieces.length === breaks * columns + 1 &&
    pieces.every((piece) => /[\p{L}\d]/u.test(piece))
  );
}

/**
 * Every row must fill the named columns and no others. Empty cells may follow if the header or every row has them:
 * in one row alone, they are the sign of an unquoted delimiter that has shifted its cells.
 */
function checkShape(lines: readonly Line[], header: Line, names: readonly string[], delimiter: string): void {
  const even = lines.every(({ cells }) => cells.length === lines[0]!.cells.length);
  for (const { cells, origin } of lines) {
    const padded = (even || cells.length === header.cells.length) && filledWidth(cells) <= names.length;
    if (cells.length < names.length || (cells.length > names.length && !padded)) {
      const advice =
        cells.length < names.length
          ? "Add the missing cells, quote a cell that has a line break, or remove the line."
          : `Quote each cell that holds ${JSON.stringify(delimiter)}, and name every column.`;
      const count = cells.length === 1 ? "1 cell" : `${cells.length} cells`;
      throw new InputError(
        `${origin}: ${count}, but the ${header.origin === lines[0]!.origin ? "first row has" : "header names"} ${names.length}. ${advice}`,
      );
    }
    if (delimiter === "\t" && cells.some((cell) => holdsRows(cell, names.length))) {
      throw new InputError(`${origin}: a quote that opens here takes in the rows below it. ${QUOTE_ADVICE}`);
    }
    if (names.every((name, i) => name === (cells[i]!.trim() || nameAt(i + 1)))) {
      throw new InputError(`${origin}: the header is repeated. Remove the line.`);
    }
  }
  const last = lines.at(-1);
  if (last && /^(?:grand )?totals?:?$/i.test(last.cells[0]!.trim())) {
    throw new InputError(`${last.origin}: this looks like a row of totals. Remove it, or move it up if it is data.`);
  }
}

const amount = (digits: string) => new RegExp(String.raw`^[-−+(\p{Sc}\s]{0,4}(?:${digits})[)%\p{Sc}\s]{0,4}$`, "u");
/** 1.234 and 1,234: each is a thousand times more in some countries than in others. */
const TWO_READINGS = amount(String.raw`[1-9]\d{0,2}[.,]\d{3}`);
/** 3,5 and 1.234,5 and 1.234.567. */
const CONTINENTAL = amount(String.raw`(?:\d+|\d{1,3}(?:[.\s]\d{3}){1,9}),\d+(?:[eE][-+]?\d+)?|\d{1,3}(?:\.\d{3}){2,9}`);

/** Spreadsheets write semicolons where the comma is the decimal mark. In other files, a column must show that it is. */
function doubtfulTest(lines: readonly Line[], column: number, delimiter: string): (cell: string) => boolean {
  const shows = (cell: string) => CONTINENTAL.test(cell) && !TWO_READINGS.test(cell);
  if (delimiter !== ";" && !lines.some(({ cells }) => shows(cells[column]!))) return () => false;
  // Between commas, a quoted "3,5" is more likely a list.
  return (cell) => TWO_READINGS.test(cell) || (delimiter !== "," && CONTINENTAL.test(cell));
}

async function readLines(file: DataFile): Promise<{ found: Header; lines: Line[] }> {
  const table = await readTable(file.path);
  const found = findHeader(table.start, file);
  return { found, lines: parseLines(table, found, file.name) };
}

export async function read(file: DataFile): Promise<FileRow[]> {
  const { found, lines } = await readLines(file);
  if (lines.length === 0) return [];
  const header = found.isMissing
    ? { ...lines[0]!, cells: lines[0]!.cells.map((_, i) => nameAt(i + 1)) }
    : lines.shift()!;
  const names = columnNames(header);
  checkShape(lines, header, names, found.delimiter);
  const isDoubtful = names.map((_, i) => doubtfulTest(lines, i, found.delimiter));
  return lines.map(({ cells, origin }) => {
    const row = Object.fromEntries(names.map((name, i) => [name, cells[i]]));
    const doubtful = names.filter((_, i) => isDoubtful[i]!(cells[i]!));
    return doubtful.length > 0 ? { row, origin, doubtful } : { row, origin };
  });
}
