import { column } from "../../data/row.js";
import type { TaskDefinition } from "../definition.js";
import { arithmeticRows } from "./arithmetic.js";
import { gsm8kRows } from "./gsm8k.js";
import { mathTask } from "./task.js";
import { isMathAnswer, readMathAnswer } from "./worked-solution.js";

export const math: TaskDefinition = {
  measures: ["step", "closeness"],
  datasets: { gsm8k: gsm8kRows, arithmetic: arithmeticRows },
  claims: (problems, use) =>
    !use?.environment && problems.every((each) => each.writtenAnswer === null && column(each, "question") !== undefined)
      ? "the rows are questions with no answers"
      : undefined,
  // Maths would lose the zeros of a code such as 02100.
  answers: { are: "a number", fit: (answer) => isMathAnswer(answer) && !/^0\d+$/.test(answer) },
  read(problem) {
    const { writtenAnswer, working, origin } = problem;
    return { ...problem, ...readMathAnswer(writtenAnswer, working?.text ?? null, working?.isNamed ?? false, origin) };
  },
  open: ({ prompt }) => mathTask(prompt),
};
