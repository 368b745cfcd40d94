import { promptSettings } from "#dist/data/prompt.js";
import { openScorer } from "#dist/scoring/scorer.js";
import { mathTask } from "#dist/tasks/maths/task.js";
import { rewardSettings } from "#dist/tasks/rewards.js";

export const task = mathTask(promptSettings.parse({ system: "Be brief." }));

export const reply = (text, tokenCount = 10, finishReason = "stop") => ({ text, tokenCount, finishReason });

/** A scorer that is closed when the test ends. */
export async function scorerOf(t, rewards, problems) {
  const scorer = await openScorer(rewardSettings.parse(rewards), { task, problems });
  t.after(() => scorer.close());
  return scorer;
}
