import { readAnswer } from "../data/answer.js";
import { parseNumber } from "../data/number.js";
import type { Problem } from "../data/problem.js";
import { type PromptSettings, renderTemplate } from "../data/prompt.js";
import { countSteps } from "../data/steps.js";
import type { Grade, Task } from "./task.js";

function referenceOf({ answer }: Problem): number | null {
  return answer === null ? null : parseNumber(answer);
}

function errorOf(value: number, reference: number): Grade["error"] {
  const absolute = Math.abs(value - reference);
  return { absolute, relative: absolute / (Math.abs(reference) || 1) };
}

/** Problems whose answer is one number. */
export function mathTask({ system, template }: PromptSettings): Task {
  return {
    messages(problem) {
      const user = { role: "user", content: renderTemplate(template, problem) } as const;
      return system ? [{ role: "system", content: system }, user] : [user];
    },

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
      if (problem.answer === null) return 'it has no "answer"';
      if (referenceOf(problem) !== null) return null;
      const shown = problem.answer.length > 40 ? `…${problem.answer.slice(-40)}` : problem.answer;
      return `its answer ${JSON.stringify(shown)} is neither a number nor a solution that ends in "#### N"`;
    },
  };
}
