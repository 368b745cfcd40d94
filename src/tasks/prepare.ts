import { orUnusable } from "../data/layouts.js";
import type { Problem } from "../data/problem.js";
import { type PromptSettings, renderTemplate } from "../data/prompt.js";
import { type DataReport, Findings } from "../data/report.js";
import { rowText } from "../data/row.js";
import type { DataSettings } from "../data/settings.js";
import { type DataSource, describeSource } from "../data/sources.js";
import { type Group, type Identity, rowsOf, Splitter, spoken } from "../data/splits.js";
import { joinedNotes, Unread } from "../data/unread.js";
import { InputError } from "../support/errors.js";
import { askedOf, chooseTask, readAs, type TaskChoice } from "./kinds.js";
import { isBuiltInData, type LoadOptions, readSource, type Source } from "./load.js";
import { TASKS, type TaskKind } from "./table.js";

export interface PreparedData {
  /** In a seeded random order. A smaller `max_samples` gives a prefix of it. */
  train: Problem[];
  validation: Problem[];
  test: Problem[];
  /** The rows that SFT trains and validates on, where they are not the problems above: whole conversations. */
  taught?: Record<"train" | "validation", Problem[]>;
  /** Of a source of preference pairs: every pair of each split, also where several have one prompt. */
  pairs?: Record<"train" | "validation" | "test", Problem[]>;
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
  /** Which of a conversation's turns are problems: all by default. */
  turns?: "all" | "last";
  /** For pairs beside a run's other data: the problems of that which are held out. No split has their prompts. */
  heldOut?: readonly Problem[];
}

type Sources = DataSettings & { train: DataSource };

const MOST_VALIDATION = 100;
const MOST_TEST = 1000;
/** Any blanks but a single space, which would be replaced by itself. */
const SPACING = /\s{2,}|[^\S ]/g;

const usualIdentity = ({ tools = [], answer }: Problem) => ({
  parts: tools.map((tool) => (typeof tool === "string" ? tool : tool.name)),
  outcome: answer,
});

/** Problems are the same if the model is shown the same, in any letter case and spacing. */
function identityOf(kind: TaskKind, { prompt, use }: PrepareOptions): Identity {
  const { identity = usualIdentity } = TASKS[kind];
  return {
    prompt(problem) {
      // An environment may make different episodes of one question, by any column.
      if (use?.environment) return rowText(problem);
      const question = prompt ? renderTemplate(prompt.template, problem) : problem.question;
      const shown = [...spoken(problem.history), question, ...identity(problem).parts];
      return shown.join("\n").normalize().toLowerCase().replace(SPACING, " ");
    },
    outcome: (problem) => identity(problem).outcome,
  };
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

/** Reads the sources, chooses the task, and groups each source's usable rows by their prompt. */
async function readGroups(data: Sources, options: PrepareOptions, findings: Findings) {
  const testSource = data.test ?? (isBuiltInData(data.train) ? data.train : null);
  const unread = new Unread();
  const load = { ...options, columns: data.columns, onUnread: unread.add };
  const sources = [await readSource(data.train, "train", load)];
  if (testSource !== null) sources.push(await readSource(testSource, "test", load));
  if (options.turns === "last")
    for (const { problems } of sources)
      for (const problem of problems) if (problem.earlier) problem.earlier = undefined;
  const { task: given = { kind: "math" }, prompt, use } = options;
  const { task, odd } =
    given === "auto"
      ? chooseTask(
          sources.flatMap(({ problems }) => problems),
          use,
        )
      : { task: given, odd: undefined };
  const read = (problem: Problem) => orUnusable(problem, problem.id, () => readAs(task.kind, problem));
  const splitter = new Splitter(identityOf(task.kind, options), options.seed, findings);

  const groupsOf = ({ problems, flawOf }: Source, name: string) => {
    const usable: Problem[] = [];
    for (const [i, written] of problems.entries()) {
      // In place, so that a large source is never held twice.
      const isOdd = odd?.has(written);
      const problem = read(written);
      problems[i] = isOdd && written.isReply ? { ...written, earlier: problem.earlier, isUngraded: true } : problem;
      const flaw = flawOf(problems[i]) ?? (isOdd && !written.isReply ? "odd_answer" : undefined);
      if (flaw) findings.add(flaw, problems[i]);
      else usable.push(problems[i]);
    }
    if (usable.length > 0) return splitter.grouped(usable);
    throw new InputError(`${name} has no usable row. ${findings.summary().notes.join(" ")}`);
  };
  const training = groupsOf(sources[0]!, describeSource(data.train, "train", options));
  const testing = sources[1] && groupsOf(sources[1], describeSource(testSource!, "test"));
  const notes = use?.environment
    ? sources.flatMap(({ problems }) => oddFirstRowNotes(problems))
    : prompt
      ? [...joinedNotes(prompt.template, sources[0]!.problems), ...unread.notes(prompt.template, read)]
      : [];
  const rows_read = { train: sources[0]!.problems.length, test: sources[1]?.problems.length ?? 0 };
  return { task, splitter, training, testing, notes, rows_read };
}

/** Reads and checks the data, and makes three disjoint splits, none of them empty. */
export async function prepareData(data: Sources, options: PrepareOptions): Promise<PreparedData> {
  const name = describeSource(data.train, "train", options);
  const section = options.heldOut ? "dpo" : "data";
  const findings = new Findings();
  const { task, splitter, training, testing, notes, rows_read } = await readGroups(data, options, findings);

  const isHeldOut = splitter.askedIn(options.heldOut ?? []);
  for (const group of training.values()) {
    if (!testing?.has(group.place) && !isHeldOut(group.first)) continue;
    for (const row of rowsOf(group)) findings.add("overlap", row);
    training.delete(group.place);
  }
  if (training.size === 0) {
    const advice = options.heldOut ? "Add pairs with other prompts" : "Leave data.test out to have it split off";
    throw new InputError(`Every problem of ${name} is in the test data too. ${advice}.`);
  }

  const { open: pool, kept } = splitter.pool([...training.values()]);
  const usable = pool.length + kept.length;
  const test = testing ? [...testing.values()] : pool.splice(0, aTenth(pool.length, MOST_TEST));
  const validation = pool.splice(0, data.validation_samples ?? aTenth(pool.length, MOST_VALIDATION));
  const chosen = pool
    .concat(kept)
    .sort((a, b) => a.order - b.order)
    .slice(0, data.max_samples ?? undefined);
  const taught = {
    train: splitter.trainedRows(chosen, [...validation, ...test]),
    validation: validation.flatMap(rowsOf),
  };
  if (validation.length === 0 || taught.train.length === 0) {
    throw new InputError(
      `${name} has too few usable problems (${usable}): none is left to train on after the held-out ` +
        `ones. Add rows${data.validation_samples === null ? "" : `, or lower ${section}.validation_samples`}.`,
    );
  }
  const asked = (rows: Problem[], groups: readonly Group[], isAsked: (problem: Problem) => boolean) => {
    const isPlain = rows.length === groups.length && rows.every((row) => !row.earlier && splitter.isTestable(row));
    if (isPlain) return rows;
    const all = splitter.distinct(rows.flatMap(askedOf));
    return all.some(isAsked) ? all.filter(isAsked) : all;
  };
  const isTestable = (problem: Problem) => splitter.isTestable(problem);
  const splits = {
    train: asked(taught.train, chosen, ({ isUngraded }) => !isUngraded),
    validation: asked(taught.validation, validation, isTestable),
    test: asked(test.flatMap(rowsOf), test, isTestable),
  };

  for (const row of taught.train)
    if (row.isUngraded) findings.add("ungraded", row);
    else if (row.solution === null && !row.turns && !row.earlier) findings.add("no_solution", row);
  const worked =
    !TASKS[task.kind].read &&
    taught.train.find(({ working, solution, turns }) => working && !turns && working.text !== solution);
  if (worked)
    notes.push(
      `The ${task.kind} task trains on the answer, and not on the solution or reply beside it (${worked.origin}).`,
    );
  const isCommon = (problem: Problem) => splitter.isCommon(problem);
  const [common, seen] = [splits.train.find(isCommon), splits.validation.find(isCommon) ?? splits.test.find(isCommon)];
  if (seen)
    notes.push(
      `Nearly all rows have the prompt of ${seen.origin}, so only replies are held out, and the scores say nothing of ` +
        "new prompts. Add rows with other prompts.",
    );
  else if (common) notes.push(`Many rows share a prompt of ${common.origin}, so it is trained and never tested.`);
  if (!testing && !options.heldOut)
    notes.push(`No data.test is given, so the test split (${splits.test.length}) is taken from ${name}.`);
  const summary = findings.summary();
  const problems = { train: splits.train.length, validation: splits.validation.length, test: splits.test.length };
  const report = { rows_read, problems, findings: summary.findings, notes: [...summary.notes, ...notes] };
  const isWhole = splits.train === taught.train && splits.validation === taught.validation;
  const pairs = options.pairs && { ...taught, test: test.flatMap(rowsOf).filter(({ sides }) => sides) };
  return { ...splits, ...(!isWhole && { taught }), ...(pairs && { pairs }), task, report };
}
