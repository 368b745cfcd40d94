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

/** The values of the columns A, B, C and so on. Columns a and b alone are more likely the numbers of a sum. */
function inColumns(problem: Problem): ReturnType<typeof listed> {
  for (const prefix of ["", "option_", "choice_"]) {
    const texts: unknown[] = [];
    for (const letter of LETTERS) {
      const cell = column(problem, prefix + letter);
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
  };
}

/** A text without its letter case, spacing and full stop. */
export const plain = (text: string) => text.normalize().toLowerCase().replace(/\s+/g, " ").trim().replace(/\.$/, "");

/** The place of the option that a problem's answer names, or why it names none. */
export function answerAmong({ texts, labels }: Options, problem: Problem): number | string {
  const answer = problem.writtenAnswer ?? "";
  const name = /^\(?(\w)[.)]?$/.exec(answer)?.[1]?.toUpperCase() ?? answer;
  const byLabel = (labels ?? [...LETTERS.slice(0, texts.length)]).findIndex((label) => label.toUpperCase() === name);
  if (byLabel >= 0) return byLabel;
  const byText = texts.includes(answer) ? texts.indexOf(answer) : texts.map(plain).indexOf(plain(answer));
  const index = /^\d+$/.test(answer) && Number(answer) < texts.length ? Number(answer) : -1;
  if (index < 0 && byText < 0)
    return `is not the letter, the index (counted from 0) or the text of one of its ${texts.length} options`;
  if (index < 0 || byText < 0 || index === byText) return Math.max(index, byText);
  // In MMLU the options are texts and the answer is a number, which is an index even if it spells an option.
  const isNumber = Object.values(problem.row).some((cell) => typeof cell !== "string" && String(cell) === answer);
  return isNumber ? index : "may be an option's index or its text, so write it as a letter";
}
