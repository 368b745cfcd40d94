/** The record of an episode with tools, an environment or a user's agent, as rewards see it and as files hold it. */
import type { Message } from "../engine/text/message.js";
import { writeToolCalls } from "../engine/text/tool-calls.js";
import { meanOfKnown, sum } from "../support/numbers.js";

/**
 * `done` is a reply that calls nothing, or an environment's own end. `failed` is a call or a step that broke, which the
 * policy may have caused.
 */
export const ENDINGS = ["done", "turn_limit", "token_limit", "failed", "fault"] as const;
export type Ending = (typeof ENDINGS)[number];

/** One conversation with the model. */
export interface Thread {
  /** The messages before the model's first reply. */
  prompt: Message[];
  /** Its replies, and the results and observations between them. */
  messages: Message[];
}

/** Of a user's agent, `prompt` and `messages` are the conversation that ends with the answer, or else the longest. */
export interface Transcript extends Thread {
  ending: Ending;
  /** With a user's agent: its other conversations, its replies in all, and the reward that it returned. */
  others?: Thread[];
  model_calls?: number;
  reward?: number;
  /** The limit that such an agent ran into, in words. */
  limit?: string;
  /** With an environment: what each step earned, and their discounted sum. */
  step_rewards?: number[];
  return?: number;
  /** What the steps that the episode did not get to would have cost. They follow `step_rewards` in the sum. */
  unplayed_costs?: number[];
  /** With an environment that says so. */
  succeeded?: boolean;
  /** What broke, in an episode that has failed. It is scored as one with no answer. */
  failure?: string;
  /** What went wrong on our side. Such an episode has no reward and is neither right nor wrong. */
  fault?: string;
}

/** `r₀ + γ·r₁ + γ²·r₂ + …` */
export function discounted(rewards: readonly number[], gamma: number): number {
  return sum(rewards.map((reward, step) => gamma ** step * reward));
}

type Messages = Pick<Transcript, "messages" | "others">;

/** What follows the prompt in each of an episode's conversations. The main one comes last. */
export function allMessages({ messages, others = [] }: Messages): Message[] {
  return [...others.flatMap((thread) => thread.messages), ...messages];
}

export function repliesOf(episode: Messages): Message[] {
  return allMessages(episode).filter(({ role }) => role === "assistant");
}

/** Whether an outage may have had a part in an episode. Work that is taken up again plays such an episode afresh. */
export function metErrors(episode: Transcript | undefined): boolean {
  return episode !== undefined && (episode.ending === "failed" || episode.messages.some(({ is_error }) => is_error));
}

/** A message as people read it, with its calls. */
export function messageText({ content, tool_calls = [] }: Message): string {
  return writeToolCalls(content, tool_calls);
}

/** Means and shares are over the episodes without a fault, and null if there is none. */
export interface EpisodeStats {
  faults: number;
  /** Present if any episode ended as `failed`. */
  failed?: number;
  mean_turns: number | null;
  mean_tool_calls: number | null;
  /** The share of episodes that call a tool. */
  tool_use_share: number | null;
  /** The share of results that are errors, those of unreadable calls included. */
  tool_error_share: number | null;
  turn_limit_share: number | null;
}

/** Undefined if none of the episodes has a transcript. */
export function episodeStats(transcripts: readonly (Transcript | undefined)[]): EpisodeStats | undefined {
  const all = transcripts.filter((transcript) => transcript !== undefined);
  if (all.length === 0) return undefined;
  const whole = all.filter(({ ending }) => ending !== "fault");
  const calls = whole.map((episode) => sum(allMessages(episode).map(({ tool_calls }) => tool_calls?.length ?? 0)));
  const results = whole.flatMap(allMessages).filter(({ role }) => role === "tool");
  const failed = whole.filter(({ ending }) => ending === "failed").length;
  return {
    faults: all.length - whole.length,
    ...(failed > 0 && { failed }),
    mean_turns: meanOfKnown(whole.map((transcript) => repliesOf(transcript).length)),
    mean_tool_calls: meanOfKnown(calls),
    tool_use_share: meanOfKnown(calls.map((count) => count > 0)),
    tool_error_share: meanOfKnown(results.map(({ is_error }) => is_error === true)),
    turn_limit_share: meanOfKnown(whole.map(({ ending }) => ending === "turn_limit")),
  };
}
