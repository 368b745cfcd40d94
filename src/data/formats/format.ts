import type { Row, SourceRow } from "../problem.js";

export interface DataFile {
  path: string;
  /** What messages and origins call the file. */
  name: string;
  /** Whether a problem can be read from a column of this name. It tells a header from a title. */
  isColumnName: (name: string) => boolean;
  /** Whether columns are given by their positions, so that the file may have no header. */
  hasPositions?: boolean;
  /** Hears of each row of a JSON file with its own text, on one line. Parsing rounds numbers and reorders keys. */
  onText?: (row: Row, text: string) => void;
}

export interface FileRow extends SourceRow {
  /** The columns whose cell is a number that may be written with a decimal comma. */
  doubtful?: string[];
}

export type Reader = (file: DataFile) => Promise<FileRow[]>;
