import type { Problem } from "../../data/problem.js";
import type { PromptSettings } from "../../data/prompt.js";
import { type Grade, whyNoAnswer } from "../../scoring/grade.js";
import { messagesWith, quoteAnswer, type Task } from "../task.js";
import { readAnswer } from "./answer.js";
import { parseNumber } from "./number.js";
import { countSteps } from "./steps.js";

export const MATH_SYSTEM = 'Solve the problem step by step. End with "Final Answer: N".';

function referenceOf({ answer }: Problem): number | null {
  return answer === null ? null : parseNumber(answer);
}

function errorOf(value: number, reference: number): Grade["error"] {
  const absolute = Math.abs(value - reference);
  return { absolute, relative: absolute / (Math.abs(reference) || 1) };
}

/** Problems whose answer is one number. */
export function mathTask(prompt: PromptSettings): Task {
  return {
    kind: "math",
    messages: messagesWith(prompt, MATH_SYSTEM),

    grade(problem, completion) {
      const reference = referenceOf(problem);
      const { strict, lenient } = readAnswer(completion);
      return {
        answer: strict?.toString() ?? null,
        correct: reference === null ? null : strict === reference,
        lenientAnswer: lenient?.toString() ?? null,
        lenientCorrect: reference === null ? null : lenient === reference,
        error: reference === null || strict === null ? null : errorOf(strict, reference),
        steps: countSteps(completion),
      };
    },

    whyUngradable(problem) {
      if (problem.answer === null) return whyNoAnswer(problem);
      if (referenceOf(problem) !== null) return null;
      return `its answer ${quoteAnswer(problem.answer)} is neither a number nor a solution that ends in "#### N"`;
    },
  };
}
