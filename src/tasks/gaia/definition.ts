import type { TaskDefinition } from "../definition.js";
import { gaiaAnswer, markedAnswer } from "./answer.js";
import { gaiaTask } from "./task.js";

export const gaia: TaskDefinition = {
  measures: ["gaia"],
  /** A solution marks its answer. */
  read(problem) {
    const written = problem.writtenAnswer;
    if (written === null) return problem;
    const marked = gaiaAnswer(written);
    return { ...problem, answer: marked ?? written, solution: marked === null ? markedAnswer(written) : written };
  },
  open: ({ prompt, rewards }) => gaiaTask(prompt, rewards.find((entry) => entry.type === "gaia")?.scorer),
};
