/** Answers a request with a model that continues token ids. Serving and training both go through this. */
import { constrain, SchemaRefused } from "../../engine/grammar/constraint.js";
import type { Sampled } from "../../engine/sampling/sampler.js";
import type { ChatFormat, Message, PromptOptions } from "../../engine/text/chat-format.js";
import { TemplateError } from "../../engine/text/template.js";
import { sum } from "../../support/numbers.js";
import type { Answer, Ask, OnWords, Sampling } from "./ask.js";
import { callOpening } from "./call-stream.js";
import { cancelled, invalid, Refusal } from "./refusal.js";
import { ReplyReader } from "./reply-reader.js";
import type { ReplyJob, TokenSource } from "./token-reply.js";

export interface TokenModel extends Pick<TokenSource, "chat" | "context"> {
  /** A conversation's ids, up to where the reply starts. `thinking` is undefined if the client has not said. */
  encode(messages: readonly Message[], options: PromptOptions): readonly number[];
  /** Holds no reply to a grammar, as in training. A call that must be made is then begun for the model, in its prompt. */
  unconstrained?: boolean;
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

async function constraintOf(chat: ChatFormat, ask: Ask, signal: AbortSignal) {
  const { schema: answer, mustCall, strictTools, parallelCalls, params } = ask;
  const callable = ask.tools.filter(({ name }) => mustCall?.includes(name) ?? true);
  const tools = callable.map((tool) => ({ ...tool, strict: strictTools.includes(tool.name) }));
  try {
    return await constrain(chat, { answer, tools, toolChoice: mustCall ? "required" : "auto", parallelCalls }, signal);
  } catch (error) {
    if (signal.aborted) throw cancelled();
    if (!(error instanceof SchemaRefused)) throw error;
    throw invalid(answer && error.tool === undefined ? params.schema : "tools", error.message);
  }
}

/** As `Answerer.answer`. Nothing that a client writes becomes a control token. */
export async function tokenAnswer(model: TokenModel, ask: Ask, signal: AbortSignal, onWords: OnWords): Promise<Answer> {
  const { chat, context } = model;
  const { messages, tools, mustCall } = ask;
  const only = mustCall?.length === 1 ? mustCall[0] : undefined;
  const opening = mustCall && model.unconstrained ? callOpening(chat.toolFormat.syntax, only) : "";
  // A call that is begun for the model leaves no place for thinking, so one that it trains on has none.
  const thinking = mustCall ? !opening && ask.thinking === true : ask.thinking;
  const prompt = fittingPrompt(context, JSON.stringify([messages, tools]).length, ask.params.messages, () => {
    const conversation = model.encode(messages, { tools, thinking });
    return mustCall && !thinking
      ? [...chat.withoutOpenThinking(conversation), ...chat.encodeRaw(opening)]
      : conversation;
  });
  const constraint = model.unconstrained ? undefined : await constraintOf(chat, ask, signal);
  const readers = Array.from({ length: ask.n }, () => new ReplyReader(chat, ask, prompt, opening));
  const jobs = readers.map((reader, i): ReplyJob => ({ prompt, onPiece: (piece) => onWords(reader.push(piece), i) }));
  const replies = model.start(jobs, { ...ask.sampling, topLogProbs: ask.logprobs, constraint }, signal);
  onWords({ text: "" }, 0);
  const sampled = await Promise.all(replies);
  return {
    replies: readers.map((reader, i) => reader.end(sampled[i]!.finishReason)),
    promptTokens: prompt.length,
    replyTokens: sum(sampled.map(({ tokens }) => tokens.length)),
    thinkingTokens: sum(readers.map(({ thinkingTokens }) => thinkingTokens)),
  };
}
