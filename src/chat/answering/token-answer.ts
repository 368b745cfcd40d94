/** Answers a request with a model that continues token ids. Serving and training both go through this. */
import { randomUUID } from "node:crypto";
import type { Sampled } from "../../engine/sampling/sampler.js";
import type { ChatFormat, Message, PromptOptions } from "../../engine/text/chat-format.js";
import { TemplateError } from "../../engine/text/template.js";
import { parseToolCalls } from "../../engine/text/tool-calls.js";
import { sum } from "../../support/numbers.js";
import type { Answer, Ask, OnWords, Said, Sampling, TokenScore } from "./ask.js";
import { CallStream, callOpening } from "./call-stream.js";
import { invalid, Refusal } from "./refusal.js";
import type { Piece, ScoredToken } from "./text-stream.js";
import type { ReplyJob, TokenSource } from "./token-reply.js";

export interface TokenModel extends Pick<TokenSource, "chat" | "context"> {
  /** A conversation's ids, up to where the reply starts. `thinking` is undefined if the client has not said. */
  encode(messages: readonly Message[], options: PromptOptions): readonly number[];
  /** Starts a `tokenReply` for each job, or throws at once. */
  start(jobs: readonly ReplyJob[], sampling: Sampling, signal: AbortSignal): Promise<Sampled>[];
}

/** Tokenising holds up every other client, so text that is far beyond the context is refused unread. */
const CHARACTERS_PER_TOKEN = 16;

function tooLong(size: string, context: number, param: string): Refusal {
  const message = `The prompt has ${size}, and the context holds ${context} tokens with the reply. Shorten it.`;
  return new Refusal(400, "context_length_exceeded", message, { param });
}

/** The ids that `encode` makes of `characters` of text, if they leave room for a reply. `param` names their key. */
export function fittingPrompt(context: number, characters: number, param: string, encode: () => readonly number[]) {
  if (characters > CHARACTERS_PER_TOKEN * context) throw tooLong(`${characters} characters`, context, param);
  try {
    const prompt = encode();
    if (prompt.length < context) return prompt;
    throw tooLong(`${prompt.length} tokens`, context, param);
  } catch (error) {
    // Where the server keeps its files is not the client's business.
    throw error instanceof TemplateError ? invalid(param, error.reason) : error;
  }
}

export const newCallId = () => `call_${randomUUID().replaceAll("-", "")}`;

/** Reads one reply as it comes. */
function replyReader(chat: ChatFormat, ask: Ask, opening: string, onWords: (words: Parameters<OnWords>[0]) => void) {
  const parse = (text: string) => parseToolCalls(text, chat.toolFormat.syntax, ask.tools);
  const calls = ask.tools.length > 0 ? new CallStream(chat.toolFormat.syntax, parse, opening) : undefined;
  const scoreOf = ({ id, logProb }: ScoredToken): TokenScore => {
    const score = { token: chat.tokenText(id), logprob: logProb, bytes: chat.tokenBytes(id) };
    return { ...score, top_logprobs: ask.logprobs ? [score] : [] };
  };
  const scores: TokenScore[] = [];
  let text = "";
  return {
    onPiece(piece: Piece) {
      const words = {
        text: calls ? calls.push(piece.text) : piece.text,
        scores: ask.logprobs === undefined ? [] : piece.tokens.map(scoreOf),
      };
      text += words.text;
      for (const score of words.scores) scores.push(score);
      onWords(words);
    },
    finish({ finishReason }: Sampled): Said {
      const { text: rest = "", calls: made = [] } = calls?.end() ?? {};
      const kept = made.slice(0, ask.parallelCalls ? undefined : 1).map((call) => ({ id: newCallId(), ...call }));
      return { text: text + rest, calls: kept, scores, finishReason };
    },
  };
}

/** As `Answerer.answer`. Nothing that a client writes becomes a control token. */
export function tokenAnswer(model: TokenModel, ask: Ask, signal: AbortSignal, onWords: OnWords): Promise<Answer> {
  const { chat, context } = model;
  const { messages, tools, thinking, mustCall } = ask;
  const opening = mustCall ? callOpening(chat.toolFormat.syntax, mustCall.length === 1 ? mustCall[0] : undefined) : "";
  const prompt = fittingPrompt(context, JSON.stringify([messages, tools]).length, "messages", () => {
    const conversation = model.encode(messages, { tools, thinking });
    return opening ? [...chat.withoutOpenThinking(conversation), ...chat.encodeRaw(opening)] : conversation;
  });
  const readers = Array.from({ length: ask.n }, (_, i) =>
    replyReader(chat, ask, opening, (words) => onWords(words, i)),
  );
  const jobs = readers.map(({ onPiece }) => ({ prompt, onPiece }));
  return Promise.all(model.start(jobs, ask.sampling, signal)).then((sampled) => ({
    replies: readers.map(({ finish }, i) => finish(sampled[i]!)),
    promptTokens: prompt.length,
    replyTokens: sum(sampled.map(({ tokens }) => tokens.length)),
  }));
}
