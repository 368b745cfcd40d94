import type { Problem } from "../data/problem.js";
import type { PromptSettings } from "../data/prompt.js";
import { withoutThought } from "../engine/text/thinking.js";
import { coverageOf, keywordsOf } from "../scoring/rewards/keywords.js";
import type { RewardSettings } from "../scoring/settings.js";
import type { Task } from "./task.js";

/**
 * Any task, with what the `keywords` and `length` rewards read added to its grades. One of `problems` that has no
 * keywords is refused now, not when its turn comes.
 */
export function measuredTask(
  task: Task,
  { prompt, rewards }: { prompt: PromptSettings; rewards: RewardSettings },
  problems: readonly Problem[],
): Task {
  const keywords = rewards.find((entry) => entry.type === "keywords");
  if (!keywords && !rewards.some(({ type }) => type === "length")) return task;
  if (keywords) for (const problem of problems) keywordsOf(problem, keywords);
  return {
    ...task,
    grade(problem, completion) {
      const grade = task.grade(problem, completion);
      grade.said = withoutThought(completion, prompt.thinking);
      if (keywords) grade.keywords = coverageOf(problem, grade.said, keywords);
      return grade;
    },
  };
}
