/** The file formats, by extension. A reader is loaded when it is first used. */
import { stat } from "node:fs/promises";
import { extname } from "node:path";
import type { DataFile, FileRow, Reader } from "./format.js";
import { checkBytes, checkCells, checkRowCount, makeRoomFor } from "./limits.js";

const json = () => import("./json.js");
const delimited = () => import("./delimited.js");

const FORMATS = new Map<string, () => Promise<{ read: Reader }>>([
  [".jsonl", json],
  [".ndjson", json],
  [".json", json],
  [".csv", delimited],
  [".tsv", delimited],
  [".parquet", () => import("./parquet.js")],
]);

export const EXTENSIONS = [...FORMATS.keys()].join(", ");

export function isDataFile(name: string): boolean {
  return FORMATS.has(extname(name).toLowerCase());
}

/** The rows of the files that make up `source`, in order. Each file's name must pass `isDataFile`. */
export async function readDataFiles(files: readonly DataFile[], source: string): Promise<FileRow[]> {
  let rows: FileRow[] = [];
  let size = 0;
  for (const file of files) {
    const { read } = await FORMATS.get(extname(file.name).toLowerCase())!();
    makeRoomFor(size + ((await stat(file.path).catch(() => undefined))?.size ?? 0));
    const more = await read(file);
    rows = rows.concat(more);
    size += checkCells(more);
    checkRowCount(rows.length, source);
    checkBytes(size, `${source}, once decoded,`);
  }
  return rows;
}
