import type { ChatModel, Reply } from "../chat/chat-model.js";
import type { Problem } from "../data/problem.js";
import { writeToolCalls } from "../engine/text/tool-calls.js";
import type { Grade } from "../scoring/grade.js";
import type { ScoreOptions } from "../scoring/reward.js";
import type { Score, Scorer } from "../scoring/scorer.js";
import type { StreamKey } from "../support/random.js";
import type { Task } from "./task.js";

export interface Episode extends Pick<Score, "judgements" | "notes"> {
  /** Of several turns: all of them as one, with their transcript. */
  reply: Reply;
  grade: Grade;
  /** Null if a reward failed, or the episode met a fault. Such an episode is left out of means and updates: it is not a 0. */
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

/** A model that has whole groups played elsewhere: with their tools and rewards, or else to be scored here. */
export interface GroupPlayer {
  playGroup?(options: GroupOptions): Promise<Group>;
  playReplies?(options: GroupOptions): Promise<Reply[]>;
}

export interface GroupOptions extends ScoreOptions {
  model: ChatModel & GroupPlayer;
  task: Task;
  scorer: Scorer;
  problem: Problem;
  size: number;
  maxNewTokens: number;
  temperature: number;
  /** What stands for the problem in the keys. By default it is the problem's id. */
  name?: string;
  /** Sample `i` draws from `[...key, name, i]`. */
  key: StreamKey;
  /** An environment starts every sample from `[...startKey, name]`. By default it is `key`. */
  startKey?: StreamKey;
  /** In training, a cut-off completion does not count as right. */
  training: boolean;
}

function withCallsInText({ toolCalls = [], ...reply }: Reply): Reply {
  return { ...reply, text: writeToolCalls(reply.text, toolCalls) };
}

/** Episode `i` of a group, before it is scored. */
export function rollReply(options: GroupOptions, i: number): Promise<Reply> {
  const { model, task, problem, name = problem.id, maxNewTokens, temperature, key, startKey = key, training } = options;
  const sampling = { maxNewTokens, temperature, key: [...key, name, i] };
  if (task.agent) return task.agent.play(model, problem, { ...sampling, training }, [...startKey, name]);
  const [messages, tools] = [task.messages(problem), task.offered?.(problem)];
  return tools
    ? model.reply(messages, { ...sampling, tools, verbatim: true }).then(withCallsInText)
    : model.reply(messages, sampling);
}

export async function rollReplies(options: GroupOptions, onReply?: (reply: Reply) => void): Promise<Reply[]> {
  return Promise.all(
    Array.from({ length: options.size }, async (_, i) => {
      const reply = await rollReply(options, i);
      onReply?.(reply);
      return reply;
    }),
  );
}

/** Samples and scores `size` episodes of one problem. Each is started before this returns its promise. */
export async function rollGroup(options: GroupOptions): Promise<Group> {
  const { model, scorer, problem, training } = options;
  if (model.playGroup) return model.playGroup(options);
  const gradeAhead = (reply: Reply) => scorer.gradeAhead?.(problem, reply);
  const replies = await (model.playReplies?.(options) ?? rollReplies(options, gradeAhead));
  const scores = await scorer.score(problem, replies, { training, skipsJudges: options.skipsJudges });
  return {
    problem,
    episodes: scores.map(({ total, ...score }, i) => ({ reply: replies[i]!, reward: total, ...score })),
  };
}
