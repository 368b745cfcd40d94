/** One form for new problems and references, so that nobody can tell them apart by their layout. */
import { mathSpans } from "../data/math-spans.js";
import type { Problem } from "../data/problem.js";
import { parseNumber } from "../tasks/maths/number.js";

export interface Worked {
  question: string;
  /** A step on each line, with no labels, calculator notes or marked answer. Empty if the problem has none. */
  solution: string;
  answer: string;
}

export function workedOf({ question, solution, answer }: Pick<Problem, "question" | "solution" | "answer">): Worked {
  const lines = solution?.split("\n").slice(0, -1) ?? [];
  let steps = lines.map((line) => line.replace(/^Step \d+: /, "")).join("\n");
  // Each line becomes a step in training, so a formula must stay on one.
  for (const { start, end } of mathSpans(steps))
    steps = steps.slice(0, start) + steps.slice(start, end).replaceAll("\n", " ") + steps.slice(end);
  // Some data sets repeat the answer as the solution.
  return { question, solution: parseNumber(steps) === null ? steps : "", answer: answer ?? "" };
}

export function workedText({ question, solution, answer }: Worked, withSolution: boolean): string {
  return [`Problem: ${question}`, ...(withSolution ? [`Solution:\n${solution}`] : []), `Answer: ${answer}`].join(
    "\n\n",
  );
}
