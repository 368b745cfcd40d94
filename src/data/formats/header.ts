/** Finds the header of a CSV or TSV file, and with it the delimiter. */
import type { DataFile } from "./format.js";

const DELIMITERS = [",", ";", "\t", "|"];
/** From the rarest in text to the most common. */
const IN_TEXT = "\t|;,";
/** How far down a header is looked for. */
const MOST_LINES = 30;
const MOST_CELLS = 10_000;

export interface Header {
  /** The number of lines above it. */
  index: number;
  delimiter: string;
  /** The line is no header, but the first row. */
  isMissing?: boolean;
}

interface Candidate extends Header {
  filled: number;
  known: number;
}

/** The split of a line that gives the most known names, and then the most cells. A tie goes to the first delimiter. */
function bestSplit(line: string, index: number, delimiters: string[], file: DataFile): Candidate {
  const splits = delimiters.map((delimiter) => {
    const cells = line.split(delimiter, MOST_CELLS).map((cell) => cell.replaceAll('"', "").trim());
    const filled = cells.filter((cell) => /[^,;|\s]/.test(cell));
    return { index, delimiter, filled: filled.length, known: filled.filter(file.isColumnName).length };
  });
  return splits.sort((a, b) => b.known - a.known || b.filled - a.filled)[0]!;
}

/** With no header to go by, the delimiter is the one that most lines have. A tie goes to the one that text has least. */
function firstRow(lines: readonly string[], least: number, delimiters: string[]): Header {
  const linesWith = (delimiter: string) => lines.slice(least).filter((line) => line.includes(delimiter)).length;
  const [delimiter] = delimiters.toSorted(
    (a, b) => linesWith(b) - linesWith(a) || IN_TEXT.indexOf(a) - IN_TEXT.indexOf(b),
  );
  const index =
    linesWith(delimiter!) > 0 ? lines.findIndex((line, i) => i >= least && line.includes(delimiter!)) : least;
  return { index, delimiter: delimiter!, isMissing: true };
}

/**
 * The header is the line with the most known column names, unless the lines above it are wide enough to be rows. One
 * such line may be a title with a comma, if two names are known. Failing that, it is the first line with several cells.
 */
export function findHeader(text: string, file: DataFile): Header {
  const lines = text.split("\n", MOST_LINES);
  const declared = /^"?sep=([^"\w])"?[,;\t]*$/i.exec(lines[0]!)?.[1];
  const usual = /\.tsv$/i.test(file.name) ? "\t" : ",";
  const delimiters = declared ? [declared] : [...new Set([usual, ...DELIMITERS])];
  const candidates = lines
    .map((line, index) => bestSplit(line, index, delimiters, file))
    .slice(declared ? 1 : 0)
    .filter(({ filled }) => filled > 0);
  const standsOut = ({ index, filled, known }: Candidate) => {
    const rowsAbove = candidates.filter((it) => it.index < index && it.filled >= Math.max(2, filled));
    return rowsAbove.length < Math.min(2, known);
  };
  const [named] = candidates.filter(standsOut).sort((a, b) => b.known - a.known);
  const first = candidates.find(({ filled }) => filled > 1) ?? candidates[0] ?? { index: 0, delimiter: usual };
  return named ?? (file.hasPositions ? firstRow(lines, first.index, delimiters) : first);
}
