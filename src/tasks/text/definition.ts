import type { Problem } from "../../data/problem.js";
import { column } from "../../data/row.js";
import type { TaskDefinition } from "../definition.js";
import { parseNumber } from "../maths/number.js";
import { textTask } from "./task.js";

const isLabel = (problem: Problem) =>
  column(problem, "answer") === undefined && String(column(problem, "label")).trim() === problem.writtenAnswer;

export const text: TaskDefinition = {
  measures: ["f1", "exact"],
  claims(problems, use) {
    const answered = problems.filter(({ writtenAnswer }) => writtenAnswer !== null);
    // The task then neither asks nor marks, so there is nothing to tell of it.
    if (use?.environment && answered.length === 0) return {};
    // Such a row's answer is the environment's to use, and is no reason to ask for a worked solution.
    if (use?.environment && problems.every(({ isUnasked, turns }) => isUnasked || turns))
      return { reason: "an environment or a rollout asks the questions" };
    const areLabels =
      answered.every(isLabel) && answered.some(({ writtenAnswer }) => parseNumber(writtenAnswer!) !== null);
    return areLabels ? { reason: "the answers are labels" } : undefined;
  },
  answers: { are: "plain text", fit: () => true },
  marking: (rewards) => ({ case_sensitive: rewards.find((entry) => entry.type === "exact")?.case_sensitive ?? true }),
  open: ({ prompt, rewards }) =>
    textTask(prompt, { caseSensitive: rewards.find((entry) => entry.type === "exact")?.case_sensitive }),
};
