import { messageText } from "../chat/transcript.js";
import type { Problem } from "../data/problem.js";
import { type PromptSettings, renderTemplate, unsentColumnNotes } from "../data/prompt.js";
import { type DataReport, type Finding, summarizeFindings } from "../data/report.js";
import { rowText } from "../data/row.js";
import type { DataSettings } from "../data/settings.js";
import { describeSource } from "../data/sources.js";
import { InputError } from "../support/errors.js";
import { streamWords } from "../support/random.js";
import { readAs, type TaskChoice, taskOfAnswers } from "./kinds.js";
import { isBuiltInData, type LoadOptions, readSource, type Source } from "./load.js";
import { TASKS, type TaskKind } from "./table.js";

export interface PreparedData {
  /** In a seeded random order. A smaller `max_samples` gives a prefix of it. */
  train: Problem[];
  validation: Problem[];
  test: Problem[];
  task: TaskChoice;
  report: DataReport;
}

export interface PrepareOptions extends LoadOptions {
  /** Decides which problems `max_samples` keeps. The validation and test splits do not depend on it. */
  seed: number;
  /** Problems are the same if the model sees the same text. Without this, that text is the question. */
  prompt?: PromptSettings;
  /** How answers are read: as maths by default. "auto" goes by the answers themselves. */
  task?: TaskChoice | "auto";
}

const MOST_VALIDATION = 100;
const MOST_TEST = 1000;

/** Usable, distinct problems, by their text in any letter case and spacing. */
type Distinct = Map<string, Problem>;

const usualIdentity = ({ tools = [], answer }: Problem) => ({
  parts: tools.map((tool) => (typeof tool === "string" ? tool : tool.name)),
  outcome: answer,
});

function distinctOf({ problems, flawOf }: Source, name: string, kind: TaskKind, options: PrepareOptions) {
  const { identity = usualIdentity } = TASKS[kind];
  const distinct: Distinct = new Map();
  const found: [Finding, Problem][] = [];
  for (const problem of problems.map((each) => readAs(kind, each))) {
    const shown = options.prompt ? renderTemplate(options.prompt.template, problem) : problem.question;
    const earlierTurns = problem.history?.map((message) => `${message.role}: ${messageText(message)}`) ?? [];
    const { parts, outcome } = identity(problem);
    // An environment may make different episodes of one question, by any column.
    const text = options.use?.environment
      ? rowText(problem)
      : [...earlierTurns, shown, ...parts].join("\n").normalize().toLowerCase().replace(/\s+/g, " ");
    const earlier = distinct.get(text);
    const finding =
      flawOf(problem) ?? (earlier && (identity(earlier).outcome === outcome ? "duplicate" : "conflicting_duplicate"));
    if (finding) found.push([finding, problem]);
    else distinct.set(text, problem);
  }
  if (distinct.size === 0) {
    throw new InputError(`${name} has no usable row. ${summarizeFindings(found).notes.join(" ")}`);
  }
  return { distinct, found, rows: problems.length };
}

/** A random order that depends on each problem's text alone, so reordering the file moves nothing between splits. */
function inRandomOrder(entries: Iterable<[string, Problem]>, stream: string | number): [string, Problem][] {
  return Array.from(entries, (entry) => ({ entry, rank: streamWords(["data", stream, entry[0]]) }))
    .sort((a, b) => a.rank[0] - b.rank[0] || a.rank[1] - b.rank[1])
    .map(({ entry }) => entry);
}

function aTenth(count: number, most: number): number {
  return Math.min(most, Math.max(1, Math.floor(count / 10)));
}

/**
 * An environment's rows have no answer by which a row of units or a second header would be found out. Such a row has
 * text where all the others have numbers.
 */
function oddFirstRowNotes([first, ...others]: readonly Problem[]): string[] {
  const isNumber = (cell: unknown) => /^[-+]?[$€£]?[\d.,]*\d%?$/.test(String(cell).trim());
  const isOdd = ([name, cell]: [string, unknown]) =>
    typeof cell === "string" && cell.trim() !== "" && !isNumber(cell) && others.every(({ row }) => isNumber(row[name]));
  const odd = first && others.length > 1 && Object.entries(first.row).find(isOdd);
  if (!odd) return [];
  return [
    `${first.origin} has text in ${JSON.stringify(odd[0])}, where every other row has a number. If it holds units or ` +
      "headings, remove it.",
  ];
}

/** Reads and checks the data, and makes three disjoint splits, none of them empty. */
export async function prepareData(data: DataSettings, options: PrepareOptions): Promise<PreparedData> {
  const name = describeSource(data.train, "train");
  const testSource = data.test ?? (isBuiltInData(data.train) ? data.train : null);
  const load = { ...options, columns: data.columns };
  const trainRows = await readSource(data.train, "train", load);
  const testRows = testSource === null ? undefined : await readSource(testSource, "test", load);
  const { task: given = { kind: "math" } } = options;
  const task =
    given === "auto" ? taskOfAnswers([...trainRows.problems, ...(testRows?.problems ?? [])], options.use) : given;
  const training = distinctOf(trainRows, name, task.kind, options);
  const testing = testRows && distinctOf(testRows, describeSource(testSource!, "test"), task.kind, options);

  const found = [...training.found, ...(testing?.found ?? [])];
  for (const [text, problem] of training.distinct) {
    if (!testing?.distinct.has(text)) continue;
    found.push(["overlap", problem]);
    training.distinct.delete(text);
  }
  if (training.distinct.size === 0) {
    throw new InputError(`Every problem of ${name} is in the test data too. Leave data.test out to have it split off.`);
  }

  const pool = inRandomOrder(training.distinct, "split");
  const take = (count: number) => pool.splice(0, count).map(([, problem]) => problem);
  const test = testing ? [...testing.distinct.values()] : take(aTenth(pool.length, MOST_TEST));
  const validation = take(data.validation_samples ?? aTenth(pool.length, MOST_VALIDATION));
  if (pool.length === 0) {
    throw new InputError(
      `${name} has too few usable problems (${training.distinct.size}): none is left to train on after the held-out ` +
        `ones. Add rows${data.validation_samples === null ? "" : ", or lower data.validation_samples"}.`,
    );
  }
  const train = inRandomOrder(pool, options.seed)
    .slice(0, data.max_samples ?? undefined)
    .map(([, problem]) => problem);

  for (const problem of train) if (problem.solution === null && !problem.turns) found.push(["no_solution", problem]);
  const { findings, notes } = summarizeFindings(found);
  if (options.prompt) notes.push(...unsentColumnNotes(options.prompt.template, train));
  if (options.use?.environment)
    notes.push(...oddFirstRowNotes(trainRows.problems), ...oddFirstRowNotes(testRows?.problems ?? []));
  if (!testing) notes.push(`No data.test is given, so the test split (${test.length}) is taken from ${name}.`);
  const report = {
    rows_read: { train: training.rows, test: testing?.rows ?? 0 },
    problems: { train: train.length, validation: validation.length, test: test.length },
    findings,
    notes,
  };
  return { train, validation, test, task, report };
}
