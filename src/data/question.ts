/** What a row without messages asks: its question, with the columns that go with it. */
import type { Message } from "../engine/text/message.js";
import { BESIDE_QUESTION, type Cells, NAMES } from "./columns.js";
import type { Problem } from "./problem.js";
import { columnsIn, renderTemplate } from "./prompt.js";
import { type AgentUse, missingColumn, rowText, textOf, UnusableRow } from "./row.js";

export interface Asking {
  use?: AgentUse;
  /** The columns that its template names are part of the prompt. */
  prompt?: { template: string };
}

/** A value up to this long may stand in the question by chance. */
const SHORT_TEXT = 20;

export const shownBy = ({ prompt }: Asking) => (prompt ? columnsIn(prompt.template) : []);

/** Whether columns may be sent that nobody has named. An environment may keep secrets in its own. */
const mayGuess = ({ settings }: Cells, { use }: Asking) => !settings.question && !use?.environment;

/** The texts of those of `names` that add something to `question`. */
function textsBeside(cells: Cells, names: readonly string[], question: string): { name: string; text: string }[] {
  return cells.free(names).flatMap((name) => {
    const text = typeof cells.peek(name) === "string" ? textOf(cells.read(name)) : null;
    const isNew = text !== null && text !== question && !(text.length > SHORT_TEXT && question.includes(text));
    return isNew ? { name, text } : [];
  });
}

/** `name` is that of the question's column, if the row has one. */
export function questionOf(
  cells: Cells,
  name: string | undefined,
  asking: Asking,
): Pick<Problem, "question" | "joined" | "isUnasked"> {
  const { source } = cells;
  const value = cells.read(name) ?? "";
  if (asking.use?.environment && textOf(value) === null) return { question: rowText(source), isUnasked: true };
  if (name === undefined) {
    const shown = shownBy(asking);
    if (shown.length > 0 && !shown.includes("question"))
      return { question: renderTemplate(asking.prompt!.template, { ...source, question: "" }) };
    const advice =
      "Set data.columns.question to the column that the model is asked (in a file with no header, to its position, " +
      "such as 1), or name columns in prompt.template.";
    throw missingColumn(source, "question", advice);
  }
  if (typeof value !== "string" && !Number.isFinite(value))
    throw new UnusableRow(`${source.origin}: "${name}" is neither text nor a number. Write it as a string.`);
  const question = textOf(value) ?? "";
  // A context may be what the tools are there to find.
  if (question === "" || !mayGuess(cells, asking) || (asking.use?.tools && name !== "instruction")) return { question };
  const before = textsBeside(cells, BESIDE_QUESTION.before, question);
  const after = textsBeside(cells, BESIDE_QUESTION.after, question);
  if (before.length + after.length === 0) return { question };
  return {
    question: [...before, { text: question }, ...after].map(({ text }) => text).join("\n\n"),
    joined: { columns: [...before, ...after].map((each) => each.name), question },
  };
}

/** Those of `names` that the row has, and that neither the settings nor the template has placed. */
function unplaced(cells: Cells, names: readonly string[], asking: Asking): string[] {
  return mayGuess(cells, asking) ? cells.free(names).filter((name) => !shownBy(asking).includes(name)) : [];
}

/** The system message that a row has in a column, or none. */
export function systemOf(cells: Cells, asking: Asking): Message[] {
  const [name] = unplaced(cells, NAMES.system.flat(), asking);
  const content = name && typeof cells.peek(name) === "string" && textOf(cells.read(name));
  return content ? [{ role: "system", content }] : [];
}

const isPair = (pair: unknown) =>
  Array.isArray(pair) && pair.length === 2 && pair.every((text) => typeof text === "string");

/** The messages that Alpaca's layout has in columns: `system`, and `history` as pairs of a question and its reply. */
export function historyOf(cells: Cells, asking: Asking): Message[] {
  const [name] = unplaced(cells, ["history"], asking);
  const pairs = name && cells.peek(name);
  const texts = Array.isArray(pairs) && pairs.every(isPair) ? (cells.read(name) as string[][]).flat() : [];
  const turns = texts.map((content, i): Message => ({ role: i % 2 ? "assistant" : "user", content }));
  return [...systemOf(cells, asking), ...turns];
}
