/** Reads a source as problems: a task's data set, data in a task's own format, or the usual rows. */
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { BUILT_IN_TOOLS } from "../agents/settings.js";
import type { FileRow } from "../data/formats/format.js";
import { parseDatasetName } from "../data/hub-dataset.js";
import type { Problem, Split } from "../data/problem.js";
import type { Standing } from "../data/review-terms.js";
import {
  type DataSource,
  describeSource,
  type LoadOptions as RowOptions,
  readPairs,
  readProblems,
  readRows,
} from "../data/sources.js";
import { standingsOf } from "../data/verdicts.js";
import { InputError } from "../support/errors.js";
import { command } from "../support/wording.js";
import { askedOf, readAs } from "./kinds.js";
import { solutionAsSteps } from "./maths/worked-solution.js";
import { verdictKeys } from "./review-keys.js";
import { ownSettings, TASK_KINDS, TASKS, type TaskKind, type TaskSections } from "./table.js";

export interface LoadOptions extends RowOptions {
  /** The tasks' own settings, for data in their formats. */
  sections?: TaskSections;
}

const DATASETS = new Map(TASK_KINDS.flatMap((kind) => Object.entries(TASKS[kind].datasets ?? {})));

/** A built-in data set has a test split of its own. */
export function isBuiltInData(source: DataSource): boolean {
  return typeof source === "string" && DATASETS.has(source);
}

/** Whether `text` names a built-in or hub data set, and is no path. A file of that name in `folder` wins over the hub. */
export function isDataName(text: string, folder: string): boolean {
  return isBuiltInData(text) || (parseDatasetName(text) !== undefined && !existsSync(resolve(folder, text)));
}

async function problemsIn(source: DataSource, split: Split, options: LoadOptions): Promise<Problem[]> {
  const path = typeof source === "string" && !isBuiltInData(source) && existsSync(source) ? source : undefined;
  let read: Promise<FileRow[]> | undefined;
  const rows = () => {
    read ??= readRows(source, split, options, DATASETS);
    return read;
  };
  const use = { tools: false, environment: false, ...options.use, builtIn: BUILT_IN_TOOLS };
  const pairs = options.pairs && readPairs(await rows(), split, { ...options, use });
  if (pairs) return pairs;
  for (const kind of TASK_KINDS) {
    const problems = await TASKS[kind].format?.read(path, rows, ownSettings(kind, options.sections));
    if (problems) return problems.map((problem) => ({ ...problem, format: kind }));
  }
  const problems = readProblems(await rows(), split, { ...options, use });
  for (const kind of TASK_KINDS) TASKS[kind].survey?.(problems);
  return problems;
}

/** A problem as it is read where no task is chosen: by the task of its format, or else as maths. */
export function readByDefault(problem: Problem): Problem {
  if (problem.format) return readAs(problem.format as TaskKind, problem);
  return { ...readAs("math", problem), solution: solutionAsSteps(problem) };
}

export type Flaw =
  NonNullable<Problem["unusable"]>["kind"] | "empty_question" | "missing_answer" | Exclude<Standing, "approved">;

export interface Source {
  /** One for every row, with its answer as it is written. */
  problems: Problem[];
  /** What makes a problem unusable. Answers are required only of a source that has any. */
  flawOf(problem: Problem): Flaw | undefined;
}

export async function readSource(source: DataSource, split: Split, options: LoadOptions): Promise<Source> {
  const problems = await problemsIn(source, split, options);
  if (problems.length === 0)
    throw new InputError(`${describeSource(source, split, options)} has no rows. Add some problems.`);
  const hasAnswers = problems.some(({ answer }) => answer !== null);
  for (const [i, problem] of problems.entries()) {
    const { id, earlier, answer, turns } = problem;
    if (!earlier || answer !== null || turns) continue;
    // Among answered conversations, one that ends with a question is cut short. Without any, each is a prompt.
    problems[i] = hasAnswers
      ? { ...earlier.at(-1)!, id, earlier: earlier.slice(0, -1) }
      : { ...problem, earlier: undefined };
  }
  const file = typeof source === "string" && !isBuiltInData(source) ? source : undefined;
  const standings = await standingsOf(problems, file, (problem) => verdictKeys(problem, options.columns));
  const flawOf = ({ id, question, answer, turns, unusable }: Problem): Flaw | undefined => {
    if (unusable) return unusable.kind;
    const standing = standings.get(id) ?? "approved";
    if (standing !== "approved") return standing;
    if (question === "") return "empty_question";
    // A conversation that ends with a call has no answer, and still has something to teach.
    return hasAnswers && answer === null && !turns ? "missing_answer" : undefined;
  };
  return { problems, flawOf };
}

/** Every problem of a source as `read` has it, in order. Nothing is dropped: an unusable row is an InputError. */
export function wholeSource({ problems: written, flawOf }: Source, read: (problem: Problem) => Problem): Problem[] {
  const problems = written.map((problem) => read(problem));
  const flawed = problems.find(flawOf);
  if (!flawed) return problems.flatMap(askedOf);
  if (flawed.unusable?.kind === "unreadable") throw new InputError(flawed.unusable.message);
  const flaw = flawOf(flawed);
  if (flaw === "unwanted")
    throw new InputError(`${flawed.origin}: its reply is marked as unwanted, so it is no answer. Remove the row.`);
  if (flaw !== "empty_question" && flaw !== "missing_answer")
    throw new InputError(`${flawed.origin} is not approved. Give the file that ${command("review")} exports.`);
  const field = flaw === "empty_question" ? "question" : "answer";
  throw new InputError(`${flawed.origin}: the ${field} is empty or missing. Fill it in, or remove the row.`);
}

export async function loadProblems(source: DataSource, split: Split, options: LoadOptions = {}): Promise<Problem[]> {
  return wholeSource(await readSource(source, split, options), readByDefault);
}
