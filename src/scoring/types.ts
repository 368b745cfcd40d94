/** What a user's reward sees and gives. */

import type { Transcript } from "../chat/transcript.js";
import type { Row } from "../data/problem.js";
import type { Message } from "../engine/text/chat-format.js";
import type { Attempt, RewardContext } from "./reward.js";

export interface RewardInput<Options = Record<string, unknown>, R = Row> {
  /** The user message. */
  prompt: string;
  /** Of several turns, the last reply. */
  completion: string;
  /** The reference answer, or null in data without answers. */
  answer: string | null;
  /** Every column of the problem's row. */
  row: R;
  /** The whole conversation, with every call and result. In a single turn, the completion is its last message. */
  messages: readonly Message[];
  /** Present with tools or an environment: the turns, how they ended, and what each step earned. */
  episode?: Transcript;
  /** The tokens that the model wrote. Null where it is unknown, as in a predictions file. */
  tokenCount: number | null;
  /** "length" when the token limit cut the completion off. Null where it is unknown. */
  finishReason: "stop" | "length" | null;
  /** The `options` of this reward in the config. */
  options: Options;
}

/** Scores one completion. `R` is the type of the data's rows. */
export type RewardFunction<Options = Record<string, unknown>, R = Row> = (
  input: RewardInput<Options, R>,
) => number | Promise<number>;

/** Scores all the completions of one problem at once, with a number for each, in order. */
export interface GroupReward<Options = Record<string, unknown>, R = Row> {
  scoreGroup(inputs: RewardInput<Options, R>[]): readonly number[] | Promise<readonly number[]>;
}

/** The default export of a reward module. */
export type UserReward<Options = Record<string, unknown>, R = Row> =
  RewardFunction<Options, R> | GroupReward<Options, R>;

export function inputOf(attempt: Attempt, context: RewardContext): Omit<RewardInput, "options"> {
  const { problem, text, tokenCount, finishReason, transcript: episode } = attempt;
  const prompt = episode?.prompt ?? context.messages(problem);
  return {
    prompt: prompt.at(-1)!.content,
    completion: text,
    answer: problem.answer,
    row: problem.row,
    messages: [...prompt, ...(episode?.messages ?? [{ role: "assistant", content: text }])],
    ...(episode && { episode }),
    tokenCount,
    finishReason,
  };
}
