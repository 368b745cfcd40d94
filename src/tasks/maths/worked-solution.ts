/** Reads a row's answer and working as maths. */

import type { Problem } from "../../data/problem.js";
import { UnusableRow } from "../../data/row.js";
import { readAnswer } from "./answer.js";
import { parseNumber } from "./number.js";
import { ANY_ANSWER, type Answer, readReference } from "./statement.js";

const ANSWER_MARKER = /####|final answer:/gi;
const OWN_MARKER = /\\boxed|\\fbox|<(?:answer|solution)>/i;
const ANY_MARKER = new RegExp(`${ANSWER_MARKER.source}|${OWN_MARKER.source}`, "i");
/** Tags, LaTeX, code, headings and tables, whose lines are not steps. */
const MARKUP = /<\/?[a-z][\w-]*>|\\(?:[a-z]{3}|[[(])|\$\$\D|```|^#{1,3} |^\|.*\|$/im;
export const CALCULATOR_NOTE = /<<[^<>\n]*>>/g;
const STEP_LABEL = /^(?:step \d+[:.]|\d+[.)](?=\s))/i;

export const YES_OR_NO = /^(?:yes|no|true|false)$/i;

const withoutNotes = (text: string) => text.replace(CALCULATOR_NOTE, "");

function stepsOf(working: string, keepsNotes = false): string[] {
  return (keepsNotes ? working : withoutNotes(working))
    .split("\n")
    .map((line) => line.trim().replace(STEP_LABEL, "").trim())
    .filter((line) => line !== "");
}

/** What comes before and after the last marker of a text. Null if it has none. */
export function splitAtMarker(text: string): { before: string; after: string } | null {
  const marker = [...text.matchAll(ANSWER_MARKER)].at(-1);
  if (!marker) return null;
  return { before: text.slice(0, marker.index), after: text.slice(marker.index + marker[0].length).trim() };
}

const beforeMarker = (working: string) => splitAtMarker(working)?.before ?? working;

function labelled(working: string, answer: string): string | null {
  const lines = stepsOf(working).map((step, i) => `Step ${i + 1}: ${step}`);
  return lines.length === 0 ? null : [...lines, `Final Answer: ${answer}`].join("\n");
}

/**
 * A solution in any style as labelled steps, the one form in which problems are reviewed. A stored verdict is found by
 * this text, so a change to it makes verdicts lapse.
 */
export function solutionAsSteps({ writtenAnswer: field, working }: Pick<Problem, "writtenAnswer" | "working">) {
  const split = splitAtMarker(field ?? "");
  const written = split?.after ?? field;
  if (!written) return null;
  const answer = written.includes("/") ? written : String(parseNumber(written) ?? written);
  const own = split && labelled(split.before, answer);
  return working && (working.isNamed || !own) ? labelled(beforeMarker(working.text), answer) : own;
}

/** The answer that a worked solution marks, in any of the ways that a completion may. */
export function markedIn(solution: string): Answer | null {
  return ANY_MARKER.test(solution) ? readAnswer(solution, ANY_ANSWER).strict : null;
}

/** An answer as a problem keeps it: a plain number in its one form, and anything else as it is written. */
function keptForm(written: string): string {
  if (/^[1-9]\d*$/.test(written)) return written;
  if (YES_OR_NO.test(written)) return `\\text{${written}}`;
  const answer = readReference(written);
  return answer?.value?.kind === "formula" && !answer.value.unit && parseNumber(written) !== null
    ? answer.text
    : written;
}

/** An answer field, or a solution, as its answer and the working that comes with it. */
function splitAnswer(field: string): { written: string; working: string | null } {
  const isBoxAlone = /^\$*\\boxed ?\{.*\}[$.]*$/s.test(field) && field.split("\\boxed").length === 2;
  const split = OWN_MARKER.test(field) ? null : splitAtMarker(field);
  if (split && !split.after.includes("\n"))
    return { written: split.after, working: split.before.trim() ? field : null };
  const marked = markedIn(field);
  if (!marked) return { written: field, working: null };
  const isWords = marked.value === null && !/[\\\d]/.test(marked.written);
  return { written: isWords ? `\\text{${marked.written}}` : marked.written, working: isBoxAlone ? null : field };
}

/**
 * What SFT trains on. Working in GSM8K's style, a plain line for each step, gets step labels and the line with the final
 * answer. Any other stays as it is written, and gets that line only if it marks no answer.
 */
function solutionOf(working: string, taught: string): string | null {
  const split = splitAtMarker(working);
  const isGsm8k = !MARKUP.test(withoutNotes(split?.before ?? working)) && (!split || /####[^\n]*$/.test(working));
  if (isGsm8k) return labelled(split?.before ?? working, taught);
  return readAnswer(working, ANY_ANSWER).strict ? working : `${working}\nFinal Answer: ${taught}`;
}

/**
 * The answer and the worked solution of an answer field. `working`, from another column, is the solution if the field
 * has none or if `prefersWorking`. With no field, the answer is the one that `working` marks.
 */
export function readMathAnswer(
  field: string | null,
  working: string | null,
  prefersWorking: boolean,
  origin: string,
): Pick<Problem, "answer" | "solution"> {
  const apart = working !== null && ANY_MARKER.test(working) ? splitAnswer(working) : undefined;
  const own = field === null ? apart : splitAnswer(field);
  if (!own?.written || (field === null && own.written === working)) return { answer: null, solution: null };
  const answer = keptForm(own.written);
  // A "solution" that only repeats the answer works nothing out.
  const isRepeat = working?.replaceAll("$", "") === own.written.replaceAll("$", "");
  const isApart = working !== null && !isRepeat && (prefersWorking || own.working === null);
  const [reached, expected] = apart ? [parseNumber(apart.written), parseNumber(answer)] : [null, null];
  if (isApart && reached !== null && expected !== null && reached !== expected && !/%/.test(apart!.written + answer)) {
    throw new UnusableRow(`${origin}: the solution ends in ${reached}, but the answer is ${answer}. Fix one of them.`);
  }
  const text = isApart ? working : own.working;
  // The model is taught a fraction as it is written.
  return { answer, solution: text && solutionOf(text, /\/|frac/.test(own.written) ? own.written : answer) };
}

/** A problem's solution with its `<<48/2=24>>` notes put back, from its answer or from `working`, if one has them. */
export function notedSolution({ solution, writtenAnswer }: Problem, working: unknown): string | undefined {
  const ending = solution?.split("\n").at(-1);
  return [writtenAnswer, working]
    .filter((text): text is string => typeof text === "string" && text.includes("<<"))
    .map((text) => stepsOf(beforeMarker(text), true))
    .map((steps) => [...steps.map((step, i) => `Step ${i + 1}: ${step}`), ending].join("\n"))
    .find((noted) => withoutNotes(noted).replace(/\s/g, "") === solution?.replace(/\s/g, ""));
}
