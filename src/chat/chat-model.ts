import type { Precision } from "../engine/device/open.js";
import type { Sampled, SampleRequest } from "../engine/sampling/sampler.js";
import type { ChatFormat, PromptOptions } from "../engine/text/chat-format.js";
import type { Message, ToolCall, ToolSpec } from "../engine/text/message.js";
import { InputError } from "../support/errors.js";
import type { StreamKey } from "../support/random.js";
import type { Ask } from "./answering/ask.js";
import type { Usage } from "./remote/calls.js";
import type { Transcript } from "./transcript.js";

export interface ReplyOptions {
  maxNewTokens: number;
  /** 0 is greedy. */
  temperature: number;
  /** Names the random numbers of this reply. */
  key: StreamKey;
  /** The tools that the reply may call. */
  tools?: readonly ToolSpec[];
  /** The names of those tools of which the reply must call one. A model may pass over it. */
  mustCall?: readonly string[];
  /** What else a user's agent has asked for. An endpoint is sent it, and other models pass over it. */
  asked?: Pick<Ask, "sampling" | "parallelCalls" | "strictTools" | "strictSchema">;
  /** Asks for calls as `<tool_call>` blocks in the text, where 5.0 stays 5.0. A model may give `toolCalls` all the same. */
  verbatim?: boolean;
  /** The same object in every turn of one episode, whose messages only grow. */
  episode?: object;
  /** The most tokens of the messages and the reply together. With no room left, the reply is cut off at 0 tokens. */
  maxTokens?: number;
  /** The JSON Schema that the reply should fit. A model may pass over it, so the caller still checks the reply. */
  schema?: Record<string, unknown>;
  /** Says that the reply is no longer wanted. A model may pass over it. */
  signal?: AbortSignal;
}

/** The token ids behind a reply. They are the record that training uses; the text is only a view of them. */
export interface Trace {
  promptTokens: readonly number[];
  tokens: readonly number[];
  /** One for each sampled token. */
  logProbs: readonly number[];
  /** Of a whole episode: which of `tokens` were sampled. The rest came from tools, the environment or the template. */
  mask?: readonly boolean[];
  /** The episode's other sequences. Each sampled token is in just one. */
  more?: readonly Trace[];
}

export interface Reply {
  /** Without its `toolCalls`. */
  text: string;
  /** If a model that was offered tools leaves this out, `<tool_call>` blocks are read from its text. */
  toolCalls?: readonly ToolCall[];
  /** "length" when the token limit cut the reply off. */
  finishReason: "stop" | "length";
  /** Null when the model does not tell, as with an endpoint that reports no usage. */
  tokenCount: number | null;
  /** Where a remote model tells. A `trace` has the tokens themselves. */
  promptTokenCount?: number;
  /** Only a model that can be trained has one. */
  trace?: Trace;
  /** Present if this stands for all the turns of an episode. */
  transcript?: Transcript;
}

/**
 * Anything that answers a conversation. A model may batch the calls that are waiting and share equal prompts, so
 * callers start all their replies at once, in a fixed order, with a group's samples next to each other.
 */
export interface ChatModel {
  /** Known for a model on our own engine. Evaluations record it. */
  readonly precision?: Precision;
  /** How many replies it works on at once, where that is known. */
  readonly batch?: number;
  /** Goes with `sample`: its template, the most tokens of a prompt and its reply, and whether it thinks unless told. */
  readonly tokens?: {
    chat: ChatFormat;
    context: number;
    thinking: boolean;
    /** As `chat.encodePrompt`, but once for a group. */
    encodePrompt(messages: readonly Message[], options: PromptOptions): readonly number[];
  };
  reply(messages: readonly Message[], options: ReplyOptions): Promise<Reply>;
  /** Says that an episode has ended, so that what was kept for it can go. */
  release?(episode: object): void;
  /** A model that runs in this process also continues token ids, with streaming and cancelling. A server needs that. */
  sample?(request: SampleRequest): Promise<Sampled>;
  /**
   * The log-probability that the reply starts with each of `replies`, up to a constant that they share. A judge that has
   * this takes its verdicts from it.
   */
  weigh?(
    messages: readonly Message[],
    replies: readonly string[],
  ): Promise<{ logProbs: number[]; promptTokenCount?: number }>;
  /** Of a remote model: returns a function that sums up the calls since this one. */
  meter?(): () => Usage;
}

/** A prompt does not fit the memory that was planned for it. */
export class TooLong extends InputError {}

/**
 * One request got no answer, and others still may: the server refused this prompt, filtered its reply, or failed or
 * timed out on every try. The message holds the server's own.
 */
export class RequestFailed extends Error {
  override name = "RequestFailed";

  /** `mayPass` says whether the same request may succeed later. `status` is HTTP's, if that is where it failed. */
  constructor(
    message: string,
    readonly mayPass: boolean,
    readonly status?: number,
    /** The seconds that the server asks to be left alone. */
    readonly retryAfter?: number,
  ) {
    super(message);
  }
}
