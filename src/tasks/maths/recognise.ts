/** Tells maths from other data, for a config that names no task. */
import type { Problem } from "../../data/problem.js";
import { tidy, tokenize } from "./expression/tokens.js";
import { readValue } from "./expression/value.js";
import { parseNumber } from "./number.js";
import { markedIn, splitAtMarker } from "./worked-solution.js";

const LONGEST_ANSWER = 200;
/** Dates, telephone numbers and scores, which would read as sums, and "N/A". */
const NO_SUM = /^\+?\d+(?:[-/. ]\d+){2,}$|^\+?\d+-\d+$|^\+\d{6}|^[a-z]\/[a-z]$/i;
const LATEX =
  /\\(?:[dt]?frac|sqrt|pi|text|mbox|circ|infty|begin\{[pb]matrix\}|left[([]|cup|pm|cdot|times)(?![a-z])|\d,\\!/;

/** Among plain numbers, "1O", "18k" and "1,5" are more likely slips than expressions. */
const MISTYPED = /^-?\d[\d.]*(?:,\d+|[a-z]\d*)$/i;

/** Maths would lose the zeros of a code such as 02100. */
const isPadded = (answer: string) => /^0\d+$/.test(answer);

function isExpression(answer: string): boolean {
  if (answer.length > LONGEST_ANSWER || NO_SUM.test(answer) || !/[-+/^=\d\\]/.test(answer)) return false;
  return readValue(tokenize(tidy(answer))) !== null;
}

/** Whether an answer can hardly be anything but maths: a number, LaTeX, algebra, or working that marks its answer. */
export function isMathAnswer(answer: string): boolean {
  const marked = splitAtMarker(answer);
  if (parseNumber(marked?.after ?? answer) !== null) return !isPadded(answer);
  if (marked !== null && !marked.after.includes("\n")) return true;
  const inSolution = markedIn(answer);
  if (inSolution) return inSolution.value !== null || answer.includes("\\boxed");
  if (LATEX.test(answer) && answer.length <= LONGEST_ANSWER && /^\$?\\text/.test(answer)) return true;
  return (LATEX.test(answer) || /\w\^[\d{]|\d[a-z] ?[-+] ?\d/.test(answer)) && isExpression(answer);
}

/**
 * Why data is maths although not every answer shows it. Among answers that do, "2k", "[2, 7]" and a contest's "042" are
 * maths too.
 */
export function whyMaths(problems: readonly Problem[]): string | undefined {
  const others = problems.filter(({ writtenAnswer }) => writtenAnswer === null || !isMathAnswer(writtenAnswer));
  const isSolved = ({ working }: Problem) =>
    working !== undefined && isMathAnswer(working.text) && markedIn(working.text);
  if (others.length === 0) return undefined;
  const unsolved = others.filter((problem) => !isSolved(problem));
  if (unsolved.length > problems.length / 2) return undefined;
  const answers = unsolved.flatMap(({ writtenAnswer }) => writtenAnswer ?? []);
  if (!answers.every((answer) => (isPadded(answer) ? answer.length <= 3 : isExpression(answer)))) return undefined;
  if (unsolved.length < others.length) return "the solutions mark their answers";
  if (answers.some((answer) => MISTYPED.test(answer)) && !problems.some((each) => LATEX.test(each.writtenAnswer ?? "")))
    return undefined;
  return answers.length > 0 ? "every answer is a number or an expression" : undefined;
}
