/** What a user writes to have an agent of their own play the episodes. */
import type { Row } from "../../data/problem.js";
import type { Message } from "../../engine/text/message.js";

export interface RolloutInput<R = Row, Options = Record<string, unknown>> {
  /** Every column of the problem's row. */
  row: R;
  /** The row's prompt as the task would put it, in OpenAI's form. The agent is free to write its own. */
  messages: { role: Exclude<Message["role"], "tool">; content: string }[];
  /** An OpenAI-compatible address on loopback. The key stands for this episode, and dies with it. */
  llm: { baseURL: string; apiKey: string; model: string };
  /** `rollout.options` of the config. */
  options: Options;
  /** Uniform numbers in [0, 1). Every episode of a group draws the same ones, and so does a resumed run. */
  random(): number;
  /** Fires when the episode is over, however it ended. */
  signal: AbortSignal;
}

/** The final text, or an object. An `answer` that is not text is scored as JSON, and by default it is the last reply. */
export type RolloutResult = string | { answer?: unknown; reward?: number };

/** Plays one episode. Episodes run side by side, so all that changes belongs inside the call. */
export type RolloutFunction<R = Row, Options = Record<string, unknown>> = (
  input: RolloutInput<R, Options>,
) => RolloutResult | Promise<RolloutResult>;
