import { column } from "../../data/row.js";
import type { TaskDefinition } from "../definition.js";
import { arithmeticRows } from "./arithmetic.js";
import { gsm8kRows } from "./gsm8k.js";
import { isMathAnswer, whyMaths } from "./recognise.js";
import { mathTask } from "./task.js";
import { readMathAnswer } from "./worked-solution.js";

export const math: TaskDefinition = {
  measures: ["step", "closeness"],
  datasets: { gsm8k: gsm8kRows, arithmetic: arithmeticRows },
  claims(problems, use) {
    if (use?.environment) return undefined;
    const isUnanswered = problems.every(
      (each) => each.writtenAnswer === null && column(each, "question") !== undefined,
    );
    return whyMaths(problems) ?? (isUnanswered ? { reason: "the rows are questions with no answers" } : undefined);
  },
  answers: { are: "a number or an expression", fit: isMathAnswer },
  read(problem) {
    const { writtenAnswer, working, origin } = problem;
    return { ...problem, ...readMathAnswer(writtenAnswer, working?.text ?? null, working?.isNamed ?? false, origin) };
  },
  open: ({ prompt }) => mathTask(prompt),
};
