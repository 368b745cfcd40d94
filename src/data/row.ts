/** Reads the three forms of a row: question and answer, prompt and completion, or chat messages. */
import { isToolTurn } from "../engine/text/message.js";
import { InputError } from "../support/errors.js";
import { conversationOf, messageListIn, plainJson } from "./conversation.js";
import type { Problem, SourceRow } from "./problem.js";
import { isHeldTool, isPlainlyTools, toolsIn } from "./row-tools.js";
import type { ColumnSettings } from "./settings.js";

export type { ColumnSettings };

/** What the config has that changes how rows are read. */
export interface AgentUse {
  tools: boolean;
  environment: boolean;
  /** The tools that need no settings, so that a row may name one although the config has none. */
  builtIn?: readonly string[];
}

/** The value of a column, whatever the letter case of its name; undefined if the row has none. */
export function column({ row, origin }: SourceRow, name: string): unknown {
  if (Object.hasOwn(row, name)) return row[name];
  const keys = Object.keys(row).filter((key) => key.trim().toLowerCase() === name.toLowerCase());
  if (keys.length > 1) throw new InputError(`${origin}: "${keys.join('" and "')}" both name the ${name}. Keep one.`);
  return keys[0] === undefined ? undefined : row[keys[0]];
}

/** A row as JSON, whatever the order of its columns. */
export function rowText({ row }: SourceRow): string {
  return JSON.stringify(plainJson(Object.fromEntries(Object.entries(row).sort(([a], [b]) => (a < b ? -1 : 1)))));
}

export function columnsFound({ row }: SourceRow): string {
  return JSON.stringify(Object.keys(row).slice(0, 12));
}

export function missingColumn(source: SourceRow, name: string, advice: string): InputError {
  return new InputError(`${source.origin}: no "${name}" field among ${columnsFound(source)}. ${advice}`);
}

/** The usual names. Those of the second list count only in a row that has none of the first. */
const QUESTION_NAMES = [
  ["question", "prompt", "messages"],
  ["problem", "instruction", "input", "text"],
];
const ANSWER_NAMES = [
  ["answer", "completion"],
  ["response", "output", "target", "label"],
];
export const USUAL_COLUMNS: readonly string[] = [...QUESTION_NAMES.flat(), ...ANSWER_NAMES.flat(), "solution"];

/** The column that the settings name for `key`, or else the only one with a usual name and no other job. */
function findColumn(
  source: SourceRow,
  columns: Partial<ColumnSettings>,
  key: keyof ColumnSettings,
  usual: readonly string[][],
): string | undefined {
  const has = (name: string) => column(source, name) !== undefined;
  const named = columns[key];
  if (named && !has(named)) throw missingColumn(source, named, `Set data.columns.${key} to one of those.`);
  if (named) return named;
  const taken = Object.values(columns).map((name) => name?.toLowerCase());
  const found = usual.map((names) => names.filter((name) => !taken.includes(name) && has(name)));
  const [name, other] = found.find((names) => names.length > 0) ?? [];
  if (other === undefined) return name;
  const keys = other === "messages" ? "data.columns.question or data.columns.messages" : `data.columns.${key}`;
  const both =
    key === "question" && other !== "messages"
      ? `, and to send both, prompt.template to "{{${name}}}\\n\\n{{${other}}}"`
      : "";
  throw new InputError(
    `${source.origin}: "${name}" and "${other}" could both be the ${key}, among ${columnsFound(source)}. Set ${keys}${both}.`,
  );
}

const tidy = (text: string) => text.replaceAll("\r\n", "\n").trim();

/** A value as trimmed text with LF line ends, and a JSON value as its JSON. Null if it is empty or absent. */
function textOf(value: unknown): string | null {
  if (value === null || value === undefined) return null;
  return tidy(typeof value === "object" ? JSON.stringify(value) : String(value)) || null;
}

type Asked = Pick<Problem, "question" | "history" | "turns" | "isUnasked"> & { reply?: string };

function readQuestion(source: SourceRow, columns: Partial<ColumnSettings>, isPlayed: boolean): Asked {
  const name = findColumn(source, columns, columns.messages ? "messages" : "question", QUESTION_NAMES);
  if (isPlayed && (name === undefined || textOf(column(source, name)) === null))
    return { question: rowText(source), isUnasked: true };
  if (name === undefined) {
    throw missingColumn(source, "question", "Set data.columns.question to the column that the model is asked.");
  }
  const value = column(source, name) ?? "";
  const isChat =
    Boolean(columns.messages) || (name === "messages" && !columns.question) || messageListIn(value) !== undefined;
  if (isChat && value !== "") {
    const { question, ...rest } = conversationOf(value, `${source.origin}: "${name}"`, isPlayed);
    return { question: tidy(question), ...rest };
  }
  if (typeof value === "string" || Number.isFinite(value)) return { question: tidy(String(value)) };
  throw new InputError(`${source.origin}: "${name}" is neither text nor a number. Write it as a string.`);
}

/** The row's tools, and the row with only their names in place of any code, so that it can be stored and sent. */
function readTools(
  source: SourceRow,
  named: string | null | undefined,
  isExpected: boolean,
  builtIn: readonly string[] = [],
): Pick<Problem, "tools" | "row"> {
  const cell = column(source, named ?? "tools");
  const isTools = isExpected || Boolean(named) || isPlainlyTools(cell, builtIn);
  const tools = isTools ? toolsIn(cell, `${source.origin}: "${named ?? "tools"}"`) : undefined;
  if (!tools) return { row: source.row };
  if (!tools.some(isHeldTool)) return { row: source.row, tools };
  const names = tools.map((tool) => (isHeldTool(tool) ? tool.name : tool));
  const entries = Object.entries(source.row).map(([name, value]) => [name, value === cell ? names : value]);
  return { row: Object.fromEntries(entries), tools };
}

/**
 * The problem in a row, with its answer as it is written, for a task to read. Its question may be empty
 * and its answer null: the caller decides what to do with those.
 */
export function problemOf(
  source: SourceRow,
  id: string,
  columns: Partial<ColumnSettings> = {},
  use?: AgentUse,
): Problem {
  const { reply, ...asked } = readQuestion(source, columns, use?.environment ?? false);
  const showsTools = [...(asked.history ?? []), ...(asked.turns ?? [])].some(isToolTurn);
  const cell = (key: keyof ColumnSettings, usual: readonly string[][]) => {
    const name = findColumn(source, columns, key, usual);
    return name === undefined ? undefined : column(source, name);
  };
  // Beside a question or a reply, a column such as "target" is more likely to be meant for a reward.
  const isPlain = reply !== undefined || column(source, "question") !== undefined;
  const given = cell("answer", isPlain ? ANSWER_NAMES.slice(0, 1) : ANSWER_NAMES);
  const replies = messageListIn(given);
  const answer = textOf(replies?.length === 1 ? replies[0]!.content : given);
  const writtenAnswer = answer ?? textOf(reply);
  const working = textOf(cell("solution", [["solution"]])) ?? (answer === null ? null : textOf(reply));
  return {
    id,
    ...asked,
    answer: writtenAnswer,
    writtenAnswer,
    ...(working !== null && { working: { text: working, isNamed: Boolean(columns.solution) } }),
    solution: writtenAnswer,
    ...source,
    ...readTools(source, columns.tools, use?.tools || showsTools, use?.builtIn),
  };
}
