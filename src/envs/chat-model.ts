import type { Message } from "../model/text/chat-format.js";
import type { StreamKey } from "../support/random.js";

export interface ReplyOptions {
  maxNewTokens: number;
  /** 0 is greedy. */
  temperature: number;
  /** Names the random numbers of this reply. */
  key: StreamKey;
}

/** The token ids behind a reply. They are the record that training uses; the text is only a view of them. */
export interface Trace {
  promptTokens: readonly number[];
  tokens: readonly number[];
  /** One for each sampled token. */
  logProbs: readonly number[];
  /** Of a whole episode: which of `tokens` were sampled. The rest came from tools, the environment or the template. */
  mask?: readonly boolean[];
}

export interface Reply {
  text: string;
  /** "length" when the token limit cut the reply off. */
  finishReason: "stop" | "length";
  /** Null when the model does not tell, as with an endpoint that reports no usage. */
  tokenCount: number | null;
  /** Only a model that can be trained has one. */
  trace?: Trace;
}

/**
 * Anything that answers a conversation. A model may batch the calls that are waiting and share equal prompts, so
 * callers start all their replies at once, in a fixed order, with a group's samples next to each other.
 */
export interface ChatModel {
  reply(messages: readonly Message[], options: ReplyOptions): Promise<Reply>;
}
