import { InputError } from "../support/errors.js";
import { parseNumber } from "./number.js";
import type { Problem, SourceRow } from "./problem.js";

/** The value of a column, whatever the letter case of its name; undefined if the row has none. */
export function column({ row, origin }: SourceRow, name: string): unknown {
  if (Object.hasOwn(row, name)) return row[name];
  const keys = Object.keys(row).filter((key) => key.trim().toLowerCase() === name.toLowerCase());
  if (keys.length > 1) throw new InputError(`${origin}: "${keys.join('" and "')}" both name the ${name}. Keep one.`);
  return keys[0] === undefined ? undefined : row[keys[0]];
}

export function missingColumn({ row, origin }: SourceRow, name: string, advice: string): InputError {
  const found = Object.keys(row).slice(0, 12);
  return new InputError(`${origin}: no "${name}" field among ${JSON.stringify(found)}. ${advice}`);
}

/** A column as trimmed text with LF line ends. It is empty if the value is null or absent. */
function textColumn(source: SourceRow, name: string): string {
  const value = column(source, name) ?? "";
  if (typeof value !== "string" && !Number.isFinite(value)) {
    throw new InputError(`${source.origin}: "${name}" is neither text nor a number. Write it as a string.`);
  }
  return String(value).replaceAll("\r\n", "\n").trim();
}

const ANSWER_MARKER = /####|final answer:/gi;
const CALCULATOR_NOTE = /<<[^<>\n]*>>/g;
const STEP_LABEL = /^(?:step \d+[:.]|\d+[.)](?=\s))/i;

function stepsOf(working: string): string[] {
  return working
    .replace(CALCULATOR_NOTE, "")
    .split("\n")
    .map((line) => line.trim().replace(STEP_LABEL, "").trim())
    .filter((line) => line !== "");
}

/** Splits an answer field into the answer, and the worked solution that comes before its last marker. */
function readAnswerField(text: string): Pick<Problem, "answer" | "solution"> {
  const marker = [...text.matchAll(ANSWER_MARKER)].at(-1);
  const written = marker ? text.slice(marker.index + marker[0].length).trim() : text;
  if (written === "") return { answer: null, solution: null };
  const answer = String(parseNumber(written) ?? written);
  const steps = stepsOf(text.slice(0, marker?.index ?? 0)).map((step, i) => `Step ${i + 1}: ${step}`);
  // Most fractions have no exact decimal form, so the model is taught them as they are written.
  const taught = written.includes("/") ? written : answer;
  return { answer, solution: steps.length === 0 ? null : [...steps, `Final Answer: ${taught}`].join("\n") };
}

/** The problem in a row. Its question may be empty and its answer null: the caller decides what to do with those. */
export function problemOf(source: SourceRow, id: string): Problem {
  if (column(source, "question") === undefined) {
    throw missingColumn(source, "question", 'Write each row as {"question": "…", "answer": "…"}.');
  }
  return { id, question: textColumn(source, "question"), ...readAnswerField(textColumn(source, "answer")), ...source };
}
