import type { Problem } from "../data/problem.js";
import type { Scorer } from "../rewards/scorer.js";
import type { StreamKey } from "../support/random.js";
import type { ChatModel, Reply } from "./chat-model.js";
import type { Grade, Task } from "./task.js";

export interface Episode {
  reply: Reply;
  grade: Grade;
  /** Null if a reward failed. Such an episode is left out of means and updates: it is not a 0. */
  reward: number | null;
  /** Each reward's value before its weight. */
  terms: Record<string, number | null>;
  /** Which rewards gave no value, and why. */
  error?: string;
}

export interface Group {
  problem: Problem;
  episodes: Episode[];
}

export interface GroupOptions {
  model: ChatModel;
  task: Task;
  scorer: Scorer;
  problem: Problem;
  size: number;
  maxNewTokens: number;
  temperature: number;
  /** Sample `i` draws from `[...key, problem.id, i]`. */
  key: StreamKey;
  /** In training, a cut-off completion does not count as right. */
  training: boolean;
}

/** Samples and scores `size` episodes of one problem. Every reply is started before this returns its promise. */
export async function rollGroup(options: GroupOptions): Promise<Group> {
  const { model, task, scorer, problem, size, maxNewTokens, temperature, key, training } = options;
  const messages = task.messages(problem);
  const replies = await Promise.all(
    Array.from({ length: size }, (_, i) =>
      model.reply(messages, { maxNewTokens, temperature, key: [...key, problem.id, i] }),
    ),
  );
  const scores = await scorer.score(problem, replies, { training });
  return {
    problem,
    episodes: scores.map(({ total, ...score }, i) => ({ reply: replies[i]!, reward: total, ...score })),
  };
}
