import { extname } from "node:path";
import type { Download } from "../support/download.js";
import { InputError } from "../support/errors.js";
import { arithmeticRows } from "./arithmetic.js";
import { gsm8kRows } from "./gsm8k.js";
import { readJsonLines } from "./json-lines.js";
import type { Problem, Row, SourceRow, Split } from "./problem.js";
import { problemOf } from "./row.js";

/** A built-in name, the path of a file, or the rows themselves. */
export type DataSource = string | readonly Row[];

export interface LoadOptions {
  /** Follows the download of a built-in data set. */
  onProgress?: Download["onProgress"];
}

const BUILT_IN = new Map<
  string,
  (split: Split, onProgress?: Download["onProgress"]) => SourceRow[] | Promise<SourceRow[]>
>([
  ["gsm8k", gsm8kRows],
  ["arithmetic", arithmeticRows],
]);

const FORMATS = new Map<string, (path: string) => Promise<SourceRow[]>>([
  [".jsonl", readJsonLines],
  [".ndjson", readJsonLines],
]);

/** A built-in name is not a path, and must not be resolved as one. */
export function isBuiltInData(source: DataSource): boolean {
  return typeof source === "string" && BUILT_IN.has(source);
}

export function describeSource(source: DataSource, split: Split): string {
  return typeof source === "string" ? source : `data.${split}`;
}

async function readRows(source: DataSource, split: Split, { onProgress }: LoadOptions): Promise<SourceRow[]> {
  if (typeof source !== "string") return source.map((row, i) => ({ row, origin: `data.${split} row ${i + 1}` }));
  const builtIn = BUILT_IN.get(source);
  if (builtIn) return builtIn(split, onProgress);
  const extension = extname(source).toLowerCase();
  const read = FORMATS.get(extension);
  if (read) return read(source);
  const cause = extension ? `${extension} files are not supported` : "no such built-in data set";
  const choices = `Use a ${[...FORMATS.keys()].join(" or ")} file, or one of: ${[...BUILT_IN.keys()].join(", ")}.`;
  throw new InputError(`${source}: ${cause}. ${choices}`);
}

export type Flaw = "empty_question" | "missing_answer";

/** A problem for every row, and what makes one unusable. Answers are required only of a source that has any. */
export async function readSource(source: DataSource, split: Split, options: LoadOptions) {
  const problems = (await readRows(source, split, options)).map((row, i) => problemOf(row, `${split}-${i + 1}`));
  if (problems.length === 0) throw new InputError(`${describeSource(source, split)} has no rows. Add some problems.`);
  const hasAnswers = problems.some(({ answer }) => answer !== null);
  const flawOf = ({ question, answer }: Problem): Flaw | undefined => {
    if (question === "") return "empty_question";
    return hasAnswers && answer === null ? "missing_answer" : undefined;
  };
  return { problems, flawOf };
}

/** Every row of a source as a problem, in order. Nothing is dropped: an unusable row is an InputError. */
export async function loadProblems(source: DataSource, split: Split, options: LoadOptions = {}): Promise<Problem[]> {
  const { problems, flawOf } = await readSource(source, split, options);
  const flawed = problems.find(flawOf);
  if (!flawed) return problems;
  const field = flawOf(flawed) === "empty_question" ? "question" : "answer";
  throw new InputError(`${flawed.origin}: the ${field} is empty or missing. Fill it in, or remove the row.`);
}
