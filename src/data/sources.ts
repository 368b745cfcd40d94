import { existsSync } from "node:fs";
import { extname } from "node:path";
import type { Download } from "../support/download.js";
import { InputError } from "../support/errors.js";
import type { FileRow } from "./formats/format.js";
import { EXTENSIONS, isDataFile, readDataFiles } from "./formats/index.js";
import { fetchDataset, parseDatasetName } from "./hub-dataset.js";
import type { Problem, Row, SourceRow, Split } from "./problem.js";
import { type AgentUse, type ColumnSettings, problemOf, USUAL_COLUMNS } from "./row.js";

/** A built-in name, a hub dataset, the path of a file, or the rows themselves. */
export type DataSource = string | readonly Row[];

export interface LoadOptions {
  /** Follows the download of a built-in or hub data set. */
  onProgress?: Download["onProgress"];
  columns?: Partial<ColumnSettings>;
  use?: AgentUse;
}

/** A data set that a task brings with it. */
export type Dataset = (split: Split, onProgress?: Download["onProgress"]) => SourceRow[] | Promise<SourceRow[]>;

export function describeSource(source: DataSource, split: Split): string {
  return typeof source === "string" ? source : `data.${split}`;
}

/** `datasets` are the built-in ones, by name. */
export async function readRows(
  source: DataSource,
  split: Split,
  { onProgress, columns }: LoadOptions,
  datasets: ReadonlyMap<string, Dataset>,
): Promise<FileRow[]> {
  if (typeof source !== "string") return source.map((row, i) => ({ row, origin: `data.${split} row ${i + 1}` }));
  const builtIn = datasets.get(source);
  if (builtIn) return builtIn(split, onProgress);
  const dataset = existsSync(source) ? undefined : parseDatasetName(source, split);
  if (!dataset && !isDataFile(source)) {
    const extension = extname(source).toLowerCase();
    const cause = extension ? `${extension} files are not supported` : "not a data file, and no such built-in data set";
    const names = [...datasets.keys()].join(", ");
    throw new InputError(`${source}: ${cause}. Give a file (${EXTENSIONS}), a hub's owner/name, or one of: ${names}.`);
  }
  // These tell a header from a title above it, and a row from an object that holds rows.
  const known = new Set([...USUAL_COLUMNS, ...Object.values(columns ?? {})].map((name) => name?.toLowerCase()));
  const isColumnName = (name: string) => known.has(name.trim().toLowerCase());
  const files = dataset ? await fetchDataset(dataset, onProgress) : [{ path: source, name: source }];
  return readDataFiles(
    files.map((file) => ({ ...file, isColumnName })),
    source,
  );
}

/** The problem in a row, unless its answer comes from a number that may have a decimal comma. */
export function unambiguousProblem(
  { doubtful = [], ...source }: FileRow,
  id: string,
  { columns, use }: LoadOptions,
): Problem {
  const problem = problemOf(source, id, columns, use);
  for (const name of doubtful) {
    const without = problemOf({ ...source, row: { ...source.row, [name]: "" } }, id, columns, use);
    if (without.answer === problem.answer) continue;
    throw new InputError(
      `${source.origin}: the answer ${JSON.stringify(source.row[name])} is ambiguous in a file that may use decimal ` +
        "commas. Write numbers like 1234 or 1.2340, or save the file with commas between cells and decimal points.",
    );
  }
  return problem;
}
