/** A client's request and its answer, whichever API carried them. */
import { randomUUID } from "node:crypto";
import type { ChoiceOptions } from "../../engine/sampling/choice.js";
import type { Message, ToolSpec } from "../../engine/text/message.js";

export interface Sampling extends ChoiceOptions {
  /** The reply also ends where the context does. */
  maxNewTokens?: number;
  temperature: number;
  /** Without one, each request gets its own. */
  seed?: number;
  stop: readonly string[];
}

export interface Ask {
  /** The name that the client gave. */
  model?: string;
  /** The DID that signed the request, if one did. Nothing that is kept of its answer reaches another caller. */
  caller?: string;
  /** An assistant's thinking stands in front of its text, as in every `Message`. */
  messages: Message[];
  /** The tools that the model is told of. */
  tools: ToolSpec[];
  /** The names of those whose arguments must fit their schemas. */
  strictTools: string[];
  /** Present if the reply must be a call: the names of the tools that it may call. */
  mustCall?: string[];
  /** Whether a reply may have several calls. */
  parallelCalls: boolean;
  /** The JSON Schema that the reply's text must fit. */
  schema?: Record<string, unknown>;
  /** Whether the client has called it strict. That matters only to another server. */
  strictSchema?: boolean;
  /** Without it, the model's own setting holds. */
  thinking?: boolean;
  /** Leaves the thinking in the reply's text, with its tags. */
  keepsThinking?: boolean;
  /** How many replies. */
  n: number;
  sampling: Sampling;
  /** Present if tokens are to be scored: how many of the likeliest go with each. */
  logprobs?: number;
  /** What the API calls these two, for errors to name them. */
  params: { messages: string; schema: string };
}

export interface Score {
  token: string;
  logprob: number;
  bytes: number[];
}
export type TokenScore = Score & { top_logprobs: Score[] };

/** A call with its arguments as the model wrote them, which is JSON text. */
export interface MadeCall {
  id: string;
  name: string;
  arguments: string;
}

/** Some of a reply's words. */
export interface Words {
  /** Without its tags. All of it comes before any of `text`. */
  thinking?: string;
  /** Without the thinking and the calls. */
  text: string;
  scores?: TokenScore[];
}

export interface Said extends Words {
  calls: MadeCall[];
  finishReason: "stop" | "length";
}

export interface Answer {
  /** One for each of `n`. */
  replies: Said[];
  promptTokens: number;
  /** Of all the replies together, and how many of those were thinking. */
  replyTokens: number;
  thinkingTokens?: number;
}

/** Is told how the reply at `index` goes on. What it has been told is always the start of that reply. */
export type OnWords = (words: Words, index: number) => void;

/** A model as the routes of an API see it. */
export interface Answerer {
  /** What responses call the model. */
  readonly name: string;
  /**
   * Calling `onWords` is optional. Until its first call, which may have no words, a `Refusal` or an `InputError` sets
   * the status even of a stream. `signal` fires when the client leaves.
   */
  answer(ask: Ask, signal: AbortSignal, onWords: OnWords): Promise<Answer>;
}

export function answeringTo(caller: string | undefined, answerer: Answerer): Answerer {
  return { name: answerer.name, answer: (ask, ...rest) => answerer.answer({ ...ask, caller }, ...rest) };
}

export const newId = (prefix: string) => `${prefix}_${randomUUID().replaceAll("-", "")}`;

/** Asks so that `onWords` is told all the words, whether or not the model streams them. It is called at least once. */
export async function streamAnswer(
  answerer: Answerer,
  ask: Ask,
  signal: AbortSignal,
  onWords: OnWords,
): Promise<Answer> {
  const told = Array.from({ length: ask.n }, () => ({ thinking: 0, text: 0, scores: 0 }));
  const tell: OnWords = (words, index) => {
    const { thinking = "", text, scores = [] } = words;
    told[index]!.thinking += thinking.length;
    told[index]!.text += text.length;
    told[index]!.scores += scores.length;
    onWords(words, index);
  };
  const answer = await answerer.answer(ask, signal, tell);
  for (const [index, { thinking, text, scores }] of answer.replies.entries()) {
    const had = told[index]!;
    const rest = { thinking: thinking?.slice(had.thinking), text: text.slice(had.text) };
    onWords({ ...rest, scores: scores?.slice(had.scores) }, index);
  }
  return answer;
}
