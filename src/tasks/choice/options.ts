/** Finds a row's options, and which of them its answer names. */
import { parseJson } from "../../data/json-value.js";
import type { Problem } from "../../data/problem.js";
import { column } from "../../data/row.js";

export const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
export const OPTION_COLUMNS = ["choices", "options", "endings", "question.choices"];

export interface Options {
  texts: string[];
  /** What the data calls them, where it does. The model always sees letters. */
  labels?: string[];
  /** What an answer that is a whole number means in this data, where its rows together tell. */
  numbers?: "text" | "from 0" | "from 1";
}

const isText = (value: unknown) => ["string", "number", "bigint", "boolean"].includes(typeof value);
const field = (value: unknown, key: string): unknown => Reflect.get(Object(value), key);

/** A list of texts or of `{ label, text }`, ARC's `{ label: [], text: [] }`, or `{ A: …, B: … }`. */
function listed(cell: unknown): { texts: unknown[]; labels?: unknown[] } | undefined {
  if (typeof cell !== "object" || cell === null) return undefined;
  if (Array.isArray(cell)) {
    if (cell.every(isText)) return { texts: cell };
    return { texts: cell.map((item) => field(item, "text")), labels: cell.map((item) => field(item, "label")) };
  }
  const [texts, labels] = [field(cell, "text"), field(cell, "label")];
  if (Array.isArray(texts)) return { texts, labels: Array.isArray(labels) ? labels : undefined };
  const entries = Object.entries(cell).filter(([, text]) => text !== null);
  if (!entries.every(([label]) => /^[a-z\d]$/i.test(label))) return undefined;
  return { texts: entries.map(([, text]) => text), labels: entries.map(([label]) => label) };
}

/** How columns of options are named: what comes before each one's label, and those labels. */
const COLUMN_SETS = [
  ...["", "option_", "choice_", "option ", "answer"].map((prefix) => ({ prefix, labels: [...LETTERS] })),
  ...["option", "option_", "choice", "choice_", "sol"].map((prefix) => ({ prefix, labels: [..."123456789"] })),
];

/** The values of the columns A, B, C and so on. Columns a and b alone are more likely the numbers of a sum. */
function inColumns(problem: Problem): ReturnType<typeof listed> {
  for (const { prefix, labels } of COLUMN_SETS) {
    const texts: unknown[] = [];
    for (const label of labels) {
      const cell = column(problem, prefix + label);
      if (!isText(cell) || cell === "") break;
      texts.push(cell);
    }
    if (texts.length > 1 && (prefix !== "" || /^[a-z]$/i.test(problem.writtenAnswer ?? ""))) return { texts };
  }
  return undefined;
}

export function optionsOf(problem: Problem): Options | undefined {
  const cell = OPTION_COLUMNS.map((name) => column(problem, name)).find(Boolean);
  const found = listed(typeof cell === "string" ? parseJson(cell)?.value : cell) ?? inColumns(problem);
  if (!found?.texts.every(isText) || found.texts.length < 2 || found.texts.length > LETTERS.length) return undefined;
  const texts = found.texts.map((text) => String(text).trim());
  const bare = texts.map((text, i) => text.replace(new RegExp(`^\\(?${LETTERS[i]}[.):] ?(?=.)`), ""));
  return {
    texts: bare.every((text, i) => text !== texts[i]) ? bare : texts,
    labels: found.labels?.every(isText) ? found.labels.map((label) => String(label).trim()) : undefined,
    numbers: (problem.detail as Partial<Options> | undefined)?.numbers,
  };
}

/** A text without its letter case, spacing and full stop. */
export const plain = (text: string) => text.normalize().toLowerCase().replace(/\s+/g, " ").trim().replace(/\.$/, "");

/** The place of the option that a problem's answer names, or why it names none. */
export function answerAmong({ texts, labels, numbers }: Options, problem: Problem): number | string {
  const answer = problem.writtenAnswer ?? "";
  const name = /^\(?(\w)[.)]?$/.exec(answer)?.[1]?.toUpperCase() ?? answer;
  const byLabel = (labels ?? [...LETTERS.slice(0, texts.length)]).findIndex((label) => label.toUpperCase() === name);
  if (byLabel >= 0) return byLabel;
  const byText = texts.includes(answer) ? texts.indexOf(answer) : texts.map(plain).indexOf(plain(answer));
  const place = /^\d+$/.test(answer) && numbers !== "text" ? Number(answer) - Number(numbers === "from 1") : -1;
  const index = place < texts.length ? place : -1;
  if (index >= 0 && numbers) return index;
  if (index < 0 && byText < 0)
    return `is not the letter, the index (counted from 0) or the text of one of its ${texts.length} options`;
  if (index < 0 || byText < 0 || index === byText) return Math.max(index, byText);
  // In MMLU the options are texts and the answer is a number, which is an index even if it spells an option.
  const isNumber = Object.values(problem.row).some((cell) => typeof cell !== "string" && String(cell) === answer);
  return isNumber ? index : "may be an option's index or its text, so write it as a letter";
}

/** How many rows are looked at to tell whether a source has options. */
const SAMPLE = 20;

export const haveOptions = (problems: readonly Problem[]) => problems.slice(0, SAMPLE).some(optionsOf);

/**
 * Settles what the answers that are whole numbers mean. They are the options' texts if nearly all spell one and some are
 * no index. Otherwise they count from 1 if none is 0 and some name the last option that way.
 */
export function surveyNumbers(problems: readonly Problem[]): void {
  if (!haveOptions(problems)) return;
  const rows = problems.flatMap((problem) => {
    const options = /^\d+$/.test(problem.writtenAnswer ?? "") ? optionsOf(problem) : undefined;
    return options && !options.labels ? { problem, options, answer: Number(problem.writtenAnswer) } : [];
  });
  const spelt = rows.filter(({ problem, options }) => options.texts.includes(problem.writtenAnswer!));
  const areTexts = spelt.length >= 0.9 * rows.length;
  const isPastEnd = rows.some(({ options, answer }) => answer >= options.texts.length);
  if (areTexts && !isPastEnd) return;
  const isFromOne =
    isPastEnd && rows.length > 1 && rows.every(({ options, answer }) => answer > 0 && answer <= options.texts.length);
  const numbers = areTexts ? "text" : isFromOne ? "from 1" : "from 0";
  for (const { problem } of rows) problem.detail = { numbers };
}
