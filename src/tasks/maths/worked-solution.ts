/** Reads a row's answer and working as maths. */

import type { Problem } from "../../data/problem.js";
import { InputError } from "../../support/errors.js";
import { parseNumber } from "./number.js";

const ANSWER_MARKER = /####|final answer:/gi;
export const CALCULATOR_NOTE = /<<[^<>\n]*>>/g;
const STEP_LABEL = /^(?:step \d+[:.]|\d+[.)](?=\s))/i;

const withoutNotes = (text: string) => text.replace(CALCULATOR_NOTE, "");

function stepsOf(working: string, keepsNotes = false): string[] {
  return (keepsNotes ? working : withoutNotes(working))
    .split("\n")
    .map((line) => line.trim().replace(STEP_LABEL, "").trim())
    .filter((line) => line !== "");
}

/** What comes before and after the last marker of a text. Null if it has none. */
function splitAtMarker(text: string): { before: string; after: string } | null {
  const marker = [...text.matchAll(ANSWER_MARKER)].at(-1);
  if (!marker) return null;
  return { before: text.slice(0, marker.index), after: text.slice(marker.index + marker[0].length).trim() };
}

/** Whether a text is a number, or working that ends in a marked answer. */
export function isMathAnswer(text: string): boolean {
  const marked = splitAtMarker(text);
  return parseNumber(marked?.after ?? text) !== null || (marked !== null && !marked.after.includes("\n"));
}

/** The steps of a worked solution that stands apart from its answer. */
function separateSteps(working: string, answer: string, origin: string): string[] {
  const marked = isMathAnswer(working) ? splitAtMarker(working) : null;
  const reached = marked && parseNumber(marked.after);
  const expected = parseNumber(answer);
  if (reached !== null && expected !== null && reached !== expected) {
    throw new InputError(`${origin}: the solution ends in ${reached}, but the answer is ${answer}. Fix one of them.`);
  }
  return stepsOf(marked?.before ?? working);
}

/**
 * Splits an answer field into the answer, and the worked solution that comes before its last marker. `working`, from
 * another column, is the solution if the field has none or if `prefersWorking`.
 */
export function readMathAnswer(
  field: string | null,
  working: string | null,
  prefersWorking: boolean,
  origin: string,
): Pick<Problem, "answer" | "solution"> {
  const { before, after: written } = splitAtMarker(field ?? "") ?? { before: "", after: field ?? "" };
  if (written === "") return { answer: null, solution: null };
  const answer = String(parseNumber(written) ?? written);
  const own = stepsOf(before);
  const steps = working !== null && (prefersWorking || own.length === 0) ? separateSteps(working, answer, origin) : own;
  // Most fractions have no exact decimal form, so the model is taught them as they are written.
  const taught = written.includes("/") ? written : answer;
  const lines = steps.map((step, i) => `Step ${i + 1}: ${step}`);
  return { answer, solution: steps.length === 0 ? null : [...lines, `Final Answer: ${taught}`].join("\n") };
}

/** A problem's solution with its `<<48/2=24>>` notes put back, from its answer or from `working`, if one has them. */
export function notedSolution({ solution, writtenAnswer }: Problem, working: unknown): string | undefined {
  const ending = solution?.split("\n").at(-1);
  return [writtenAnswer, working]
    .filter((text): text is string => typeof text === "string" && text.includes("<<"))
    .map((text) => stepsOf(splitAtMarker(text)?.before ?? text, true))
    .map((steps) => [...steps.map((step, i) => `Step ${i + 1}: ${step}`), ending].join("\n"))
    .find((noted) => withoutNotes(noted).replace(/\s/g, "") === solution?.replace(/\s/g, ""));
}
