/** The kinds of problem that can be written. */
import type { Problem } from "../data/problem.js";

export interface Style {
  /** Follows "Write a new". */
  description: string;
  /** Follows "The answer is". */
  answers: string;
  fits(answer: number): boolean;
  topics: readonly string[];
  /** The default limit of a problem with its solution, and of an independent solution. */
  maxNewTokens: number;
  /** Whether every equation of a solution is plain arithmetic, which can be checked. */
  isArithmetic: boolean;
}

export const STYLES = {
  gsm8k: {
    description: "grade-school maths word problem that takes two to eight steps of arithmetic",
    answers: "a whole number",
    fits: Number.isSafeInteger,
    topics: ["money", "time", "rates", "fractions", "percentages", "ratios", "ages", "measures", "counting"],
    maxNewTokens: 512,
    isArithmetic: true,
  },
  aime: {
    description: "problem as hard as those of the American Invitational Mathematics Examination, with LaTeX in $…$",
    answers: "an integer from 0 to 999",
    fits: (answer) => Number.isInteger(answer) && answer >= 0 && answer <= 999,
    topics: ["algebra", "geometry", "number theory", "combinatorics", "probability"],
    maxNewTokens: 3072,
    isArithmetic: false,
  },
} satisfies Record<string, Style>;

export type StyleName = keyof typeof STYLES;
export const STYLE_NAMES = Object.keys(STYLES) as StyleName[];

/** A command, or a formula that begins with a letter, as no price does. */
const TEX = /\\[a-z(]|\$[a-z]/i;

/** AIME where every answer fits it and most questions have TeX. */
export function styleOf(references: readonly Problem[]): StyleName {
  const withTex = references.filter(({ question }) => TEX.test(question)).length;
  const allFit = references.every(({ answer }) => STYLES.aime.fits(Number(answer)));
  return allFit && 2 * withTex >= references.length ? "aime" : "gsm8k";
}
