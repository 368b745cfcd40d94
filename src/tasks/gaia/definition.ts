import type { TaskDefinition } from "../definition.js";
import { gaiaAnswer, markedAnswer } from "./answer.js";
import { gaiaReward } from "./reward.js";
import { gaiaTask } from "./task.js";

export const gaia: TaskDefinition<undefined, typeof gaiaReward> = {
  measures: ["gaia"],
  rewards: [gaiaReward],
  /** A solution marks its answer. */
  read(problem) {
    const written = problem.writtenAnswer;
    if (written === null) return problem;
    const marked = gaiaAnswer(written);
    return { ...problem, answer: marked ?? written, solution: marked === null ? markedAnswer(written) : written };
  },
  open: ({ prompt, rewards }) => gaiaTask(prompt, rewards.find((entry) => entry.type === "gaia")?.scorer),
};
