/** A row's values, by the names that people give its columns. */
import { InputError } from "../support/errors.js";
import { parseJson, plainJson } from "./json-value.js";
import type { Row, SourceRow } from "./problem.js";

/** What the config has that changes how rows are read. */
export interface AgentUse {
  tools: boolean;
  /** An environment or a rollout: the user's code is given each row, and may write its own prompt. */
  environment: boolean;
  /** The tools that need no settings, so that a row may name one although the config has none. */
  builtIn?: readonly string[];
}

/** A row that is of no use, whatever the settings. Others in its file may be. */
export class UnusableRow extends InputError {}

function keyOf(row: object, name: string, origin: string): string | undefined {
  if (Object.hasOwn(row, name)) return name;
  const wanted = name.toLowerCase();
  const keys = Object.keys(row).filter((key) => key.trim().toLowerCase() === wanted);
  if (keys.length > 1) throw new InputError(`${origin}: "${keys.join('" and "')}" both name the ${name}. Keep one.`);
  return keys[0];
}

function valueAt(within: unknown, path: string, origin: string): unknown {
  // A CSV file can hold a nested value only as JSON text.
  const value = typeof within === "string" && /^\s*[[{]/.test(within) ? parseJson(within)?.value : within;
  if (typeof value !== "object" || value === null) return undefined;
  const whole = keyOf(value, path, origin);
  if (whole !== undefined) return (value as Row)[whole];
  const dot = path.indexOf(".");
  const first = dot < 0 ? undefined : keyOf(value, path.slice(0, dot), origin);
  return first === undefined ? undefined : valueAt((value as Row)[first], path.slice(dot + 1), origin);
}

/** The value of a column, or at a dotted path such as `choices.text.0`, in any letter case. Undefined if there is none. */
export function column({ row, origin }: SourceRow, name: string): unknown {
  return valueAt(row, name, origin);
}

/** A row as JSON, whatever the order of its columns. */
export function rowText({ row }: SourceRow): string {
  return JSON.stringify(plainJson(Object.fromEntries(Object.entries(row).sort(([a], [b]) => (a < b ? -1 : 1)))));
}

export function columnsFound({ row }: SourceRow): string {
  return JSON.stringify(Object.keys(row).slice(0, 12));
}

export function missingColumn(source: SourceRow, name: string, advice: string): UnusableRow {
  return new UnusableRow(`${source.origin}: no "${name}" field among ${columnsFound(source)}. ${advice}`);
}

export const tidy = (text: string) => text.replaceAll("\r\n", "\n").trim();

/** What a spreadsheet shows where a formula has failed. */
const FORMULA_ERROR = /^(?:#(?:N\/A|NAME\?|(?:REF|VALUE|DIV\/0|NUM|NULL|SPILL|CALC|ERROR)!)|Err:5\d\d)$/;

/** A value as trimmed text with LF line ends, and a JSON value as its JSON. Null if it is empty or absent. */
export function textOf(value: unknown): string | null {
  if (value === null || value === undefined) return null;
  const text = tidy(typeof value === "object" ? JSON.stringify(value) : String(value));
  return text === "" || FORMULA_ERROR.test(text) ? null : text;
}
