/** Tells maths from other data, for a config that names no task. */
import type { Problem } from "../../data/problem.js";
import type { Claim } from "../definition.js";
import { tidy, tokenize } from "./expression/tokens.js";
import { readValue } from "./expression/value.js";
import { parseNumber } from "./number.js";
import { markedIn, splitAtMarker, YES_OR_NO } from "./worked-solution.js";

const LONGEST_ANSWER = 200;
/** Dates, telephone numbers and scores, which would read as sums, and "N/A". */
const NO_SUM = /^\+?\d+(?:[-/. ]\d+){2,}$|^\+?\d+-\d+$|^\+\d{6}|^[a-z]\/[a-z]$/i;
const LATEX =
  /\\(?:[dt]?frac|sqrt|pi|text|mbox|circ|infty|begin\{[pb]matrix\}|left[([]|cup|pm|cdot|times)(?![a-z])|\d,\\!/;

const IN_TEXT = /\\(?:boxed|math[a-z]{2}|\()|\$[a-z\\][^$\n]{0,80}\$/;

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

/** Where this share of the rows has LaTeX, the data is a collection of maths, in which some rows have no value. */
const LEAST_LATEX = 0.1;
/** With more replies than this that mark no answer, the rows are logs of all sorts. */
const MOST_UNMARKED = 0.25;

const hasLatex = ({ question, writtenAnswer, working }: Problem) =>
  [question, writtenAnswer, working?.text].some((text) => text && (LATEX.test(text) || IN_TEXT.test(text)));

/**
 * Why data is maths although not every answer shows it. Among answers that do, "2k", "[2, 7]" and a contest's "042" are
 * maths too. Among LaTeX, so are "B" and "Yes", and any other words, such as "proof", are odd.
 */
export function whyMaths(problems: readonly Problem[]): Claim | undefined {
  const others = problems.filter(({ writtenAnswer }) => writtenAnswer === null || !isMathAnswer(writtenAnswer));
  const isSolved = ({ working }: Problem) =>
    working !== undefined && isMathAnswer(working.text) && markedIn(working.text);
  if (others.length === 0) return undefined;
  const unsolved = others.filter((problem) => !isSolved(problem));
  if (unsolved.length > problems.length / 2) return undefined;
  const isValue = ({ writtenAnswer: answer }: Problem) =>
    answer === null || (isPadded(answer) ? answer.length <= 3 : isExpression(answer));
  const isCollection = problems.filter(hasLatex).length >= LEAST_LATEX * problems.length;
  const isNamed = ({ writtenAnswer }: Problem) =>
    /^\(?[A-Z]\)?$/.test(writtenAnswer!) || YES_OR_NO.test(writtenAnswer!);
  // Notation that is not worked out is matched as it is written, where a solution bears it out.
  const isNotation = (problem: Problem) => /[\\\d]/.test(problem.writtenAnswer!) && isSolved(problem);
  if (!isCollection && !unsolved.every(isValue)) return undefined;
  const odd = others.filter((problem) => !isValue(problem) && !isNamed(problem) && !isNotation(problem));
  if (odd.filter(({ isReply }) => isReply).length > MOST_UNMARKED * problems.length) return undefined;
  if (odd.length > problems.length / 2) return undefined;
  if (odd.length > 0) return { reason: "most answers are numbers or expressions", odd };
  if (unsolved.length < others.length) return { reason: "the solutions mark their answers" };
  const answers = unsolved.flatMap(({ writtenAnswer }) => writtenAnswer ?? []);
  if (answers.some((answer) => MISTYPED.test(answer)) && !problems.some((each) => LATEX.test(each.writtenAnswer ?? "")))
    return undefined;
  return answers.length > 0 ? { reason: "every answer is a number or an expression" } : undefined;
}
