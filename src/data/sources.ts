import { existsSync } from "node:fs";
import { extname, resolve } from "node:path";
import type { Download } from "../support/download.js";
import { InputError } from "../support/errors.js";
import { categoryFiles, isBfclRow, isFolder } from "../tasks/bfcl/files.js";
import { arithmeticRows } from "../tasks/maths/arithmetic.js";
import { gsm8kRows } from "../tasks/maths/gsm8k.js";
import type { FileRow } from "./formats/format.js";
import { EXTENSIONS, isDataFile, readDataFiles } from "./formats/index.js";
import { fetchDataset, parseDatasetName } from "./hub-dataset.js";
import type { Problem, Row, SourceRow, Split } from "./problem.js";
import type { Standing } from "./review-terms.js";
import { type AgentUse, type ColumnSettings, problemOf, USUAL_COLUMNS } from "./row.js";
import { standingsOf } from "./verdicts.js";

/** A built-in name, a hub dataset, the path of a file, or the rows themselves. */
export type DataSource = string | readonly Row[];

export interface LoadOptions {
  /** Follows the download of a built-in or hub data set. */
  onProgress?: Download["onProgress"];
  columns?: Partial<ColumnSettings>;
  use?: AgentUse;
}

const BUILT_IN = new Map<
  string,
  (split: Split, onProgress?: Download["onProgress"]) => SourceRow[] | Promise<SourceRow[]>
>([
  ["gsm8k", gsm8kRows],
  ["arithmetic", arithmeticRows],
]);

/** Whether `text` names a built-in or hub data set, and is no path. A file of that name in `folder` wins over the hub. */
export function isDataName(text: string, folder: string): boolean {
  return isBuiltInData(text) || (parseDatasetName(text) !== undefined && !existsSync(resolve(folder, text)));
}

/** A built-in data set has a test split of its own. */
export function isBuiltInData(source: DataSource): boolean {
  return typeof source === "string" && BUILT_IN.has(source);
}

export function describeSource(source: DataSource, split: Split): string {
  return typeof source === "string" ? source : `data.${split}`;
}

async function readRows(source: DataSource, split: Split, { onProgress, columns }: LoadOptions): Promise<FileRow[]> {
  if (typeof source !== "string") return source.map((row, i) => ({ row, origin: `data.${split} row ${i + 1}` }));
  const builtIn = BUILT_IN.get(source);
  if (builtIn) return builtIn(split, onProgress);
  const dataset = existsSync(source) ? undefined : parseDatasetName(source, split);
  if (!dataset && !isDataFile(source)) {
    const extension = extname(source).toLowerCase();
    const cause = extension ? `${extension} files are not supported` : "not a data file, and no such built-in data set";
    const names = [...BUILT_IN.keys()].join(", ");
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
function unambiguousProblem({ doubtful = [], ...source }: FileRow, id: string, { columns, use }: LoadOptions): Problem {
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

async function readProblems(source: DataSource, split: Split, options: LoadOptions): Promise<Problem[]> {
  const asBfcl = async (found: string | SourceRow[]) =>
    (await import("../tasks/bfcl/problems.js")).readBfcl(
      found,
      options.use?.bfcl ?? { mode: "tool", tool_form: "bfcl" },
    );
  const path = typeof source === "string" && !isBuiltInData(source) && existsSync(source) ? source : undefined;
  if (path && isFolder(path) && categoryFiles(path).length > 0) return asBfcl(path);
  const rows = await readRows(source, split, options);
  // A JSON file is read again, with its answers, and with 5 apart from 5.0.
  if (rows[0] && isBfclRow(rows[0])) return asBfcl(path && /\.(jsonl?|ndjson)$/i.test(path) ? path : rows);
  return rows.map((row, i) => unambiguousProblem(row, `${split}-${i + 1}`, options));
}

export type Flaw = "empty_question" | "missing_answer" | Exclude<Standing, "approved">;

/** A problem for every row, and what makes one unusable. Answers are required only of a source that has any. */
export async function readSource(source: DataSource, split: Split, options: LoadOptions) {
  const problems = await readProblems(source, split, options);
  if (problems.length === 0) throw new InputError(`${describeSource(source, split)} has no rows. Add some problems.`);
  const hasAnswers = problems.some(({ answer }) => answer !== null);
  const standings = await standingsOf(
    problems,
    typeof source === "string" && !isBuiltInData(source) ? source : undefined,
  );
  const flawOf = ({ id, question, answer, turns }: Problem): Flaw | undefined => {
    const standing = standings.get(id) ?? "approved";
    if (standing !== "approved") return standing;
    if (question === "") return "empty_question";
    // A conversation that ends with a call has no answer, and still has something to teach.
    return hasAnswers && answer === null && !turns ? "missing_answer" : undefined;
  };
  return { problems, flawOf };
}

/** Every row of a source as a problem, in order. Nothing is dropped: an unusable row is an InputError. */
export async function loadProblems(source: DataSource, split: Split, options: LoadOptions = {}): Promise<Problem[]> {
  const { problems, flawOf } = await readSource(source, split, options);
  const flawed = problems.find(flawOf);
  if (!flawed) return problems;
  const flaw = flawOf(flawed);
  if (flaw !== "empty_question" && flaw !== "missing_answer")
    throw new InputError(`${flawed.origin} is not approved. Give the file that rl-train review FILE --export writes.`);
  const field = flaw === "empty_question" ? "question" : "answer";
  throw new InputError(`${flawed.origin}: the ${field} is empty or missing. Fill it in, or remove the row.`);
}
