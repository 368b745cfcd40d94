/** One reply to a request of a user's agent: from token ids as `serve` gives it, or else from any `ChatModel`. */
import type { Ask, Said } from "../../chat/answering/ask.js";
import { canGoOn, type Exchanged, promptAfter } from "../../chat/answering/history.js";
import { Refusal } from "../../chat/answering/refusal.js";
import { type TokenModel, tokenAnswer } from "../../chat/answering/token-answer.js";
import { tokenReply } from "../../chat/answering/token-reply.js";
import type { ChatModel, Trace } from "../../chat/chat-model.js";
import type { SampleRequest } from "../../engine/sampling/sampler.js";
import type { Message } from "../../engine/text/message.js";
import { splitThinking } from "../../engine/text/thinking.js";
import { parseToolCalls } from "../../engine/text/tool-calls.js";
import type { Sampling } from "../episode.js";

export interface Request extends Sampling {
  ask: Ask;
  /** The ids that it goes on from, and the messages that came after them. */
  after?: { past: Exchanged; later: readonly Message[] };
  /** The same object in every turn of a sequence. */
  episode: object;
  /** The most tokens of the sequence, if its first prompt has so many. */
  roomFor(promptTokens: number): number;
  signal: AbortSignal;
}

export interface Replied {
  said: Said;
  promptTokens: number;
  tokenCount: number | null;
  trace?: Trace;
  canGoOn: boolean;
}

/** In training the whole distribution is sampled, as that is what the log-probabilities are taken of. */
function sampled(request: SampleRequest, training: boolean | undefined): SampleRequest {
  const { prompt, maxNewTokens, temperature, key, episode, signal, onTokens } = request;
  return training ? { prompt, maxNewTokens, temperature, key, episode, signal, onTokens } : request;
}

async function fromTokens(model: ChatModel, request: Request): Promise<Replied> {
  const { ask, after, maxNewTokens, temperature, key, episode, signal, training, roomFor } = request;
  const { chat, context, thinking: usual, encodePrompt } = model.tokens!;
  let trace!: Trace;
  const source: TokenModel = {
    chat,
    context: Math.min(context, roomFor(Number.POSITIVE_INFINITY)),
    unconstrained: training,
    encode(messages, { tools, thinking = usual }) {
      const options = { tools, thinking };
      return after ? promptAfter(chat, after.past, after.later, options) : encodePrompt(messages, options);
    },
    start: (jobs, settings) =>
      jobs.map(async (job) => {
        const room = Math.min(context, roomFor(job.prompt.length));
        const sample = (each: SampleRequest) => model.sample!(sampled(each, training));
        const own = { ...settings, maxNewTokens, temperature };
        const reply = await tokenReply({ chat, context: room, sample }, job, own, { key, signal, episode });
        trace = { promptTokens: job.prompt, tokens: reply.tokens, logProbs: reply.logProbs };
        return reply;
      }),
  };
  const { replies, promptTokens } = await tokenAnswer(source, { ...ask, n: 1 }, signal, () => {});
  const said = replies[0]!;
  return { said, promptTokens, tokenCount: trace.tokens.length, trace, canGoOn: canGoOn(chat, trace, said) };
}

async function fromMessages(model: ChatModel, request: Request): Promise<Replied> {
  const { ask, maxNewTokens, temperature, key, episode, signal, roomFor } = request;
  const { messages, tools, schema, mustCall, parallelCalls, sampling } = ask;
  const room = roomFor(Number.POSITIVE_INFINITY);
  const maxTokens = Number.isFinite(room) ? room : undefined;
  const options = { maxNewTokens, temperature, key, tools, schema, mustCall, episode, maxTokens, signal };
  const reply = await model.reply(messages, { ...options, asked: ask });
  if (reply.finishReason === "length" && reply.tokenCount === 0) {
    const message = "The conversation leaves no room for a reply in the context. Shorten it.";
    throw new Refusal(400, "context_length_exceeded", message, { param: "messages" });
  }
  const { block, said: whole } = splitThinking(reply.text);
  // Some models refuse stop strings, so they are applied here.
  const end = Math.min(...sampling.stop.map((stop) => whole.indexOf(stop)).filter((at) => at >= 0));
  const isStopped = end < whole.length;
  const text = whole.slice(0, end);
  const isRead = tools.length === 0 || (reply.toolCalls !== undefined && !isStopped);
  const { content, calls = [] } = isRead ? { content: text, calls: reply.toolCalls } : parseToolCalls(text);
  const readable = calls.filter(({ invalid }) => !invalid).slice(0, parallelCalls ? undefined : 1);
  const thinking = block.replace(/<\/?think>/g, "").trim();
  const said: Said = {
    ...(thinking && { thinking }),
    text: [content, ...calls.map(({ invalid }) => invalid?.text)].filter(Boolean).join("\n"),
    calls: readable.map(({ id = "", name, arguments: given }) => ({ id, name, arguments: JSON.stringify(given) })),
    finishReason: isStopped ? "stop" : reply.finishReason,
  };
  return { said, promptTokens: reply.promptTokenCount ?? 0, tokenCount: reply.tokenCount, canGoOn: !isStopped };
}

export function replyTo(model: ChatModel, request: Request): Promise<Replied> {
  return (model.tokens ? fromTokens : fromMessages)(model, request);
}
