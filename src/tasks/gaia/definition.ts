import type { TaskDefinition, TaskSettings } from "../definition.js";
import type { Benchmark } from "../exam.js";
import { gaiaAnswer, markedAnswer } from "./answer.js";
import { gaiaReward } from "./reward.js";
import type { GaiaScores } from "./scores.js";
import { gaiaChoice, SUBMISSION } from "./settings.js";
import { gaiaTask } from "./task.js";
import { gaiaView } from "./view.js";

type Settings = Pick<TaskSettings<undefined, typeof gaiaReward>, "rewards">;

const scorerOf = (rewards: Settings["rewards"]) => rewards.find((entry) => entry.type === "gaia")?.scorer ?? "official";

const benchmark: Benchmark<Settings, typeof gaiaChoice, GaiaScores> = {
  options: gaiaChoice,
  flags: {
    levels: { name: "level", value: "levels" },
    attachments: { value: "dir", conflicts: ["predictions"] },
    episodesAtOnce: { conflicts: ["predictions"] },
  },
  // It takes longer replies, more turns and slower tools than the config's own defaults allow for.
  defaults: {
    eval: { max_samples: null, max_new_tokens: 2048 },
    episode: { max_turns: 30, max_tokens: 16_384, timeout_seconds: 120 },
  },
  files: () => [SUBMISSION],
  view: gaiaView,
  open: async (request) =>
    (await import("./exam.js")).gaiaExam(request, request.options.scorer ?? scorerOf(request.settings.rewards)),
};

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
  marking: (rewards) => ({ scorer: scorerOf(rewards) }),
  benchmark,
  open: ({ prompt, rewards }) => gaiaTask(prompt, scorerOf(rewards)),
};
