/** OpenAI's chat completions. A whole reply is the sum of the deltas that a stream would get. */
import { randomUUID } from "node:crypto";
import { apiToolCall } from "../chat/openai/request.js";
import { readMessages } from "../data/messages.js";
import type { ChatFormat } from "../engine/text/chat-format.js";
import type { ToolSpec } from "../engine/text/message.js";
import { parseToolCalls } from "../engine/text/tool-calls.js";
import { CallStream, callOpening } from "./call-stream.js";
import { invalid } from "./refusal.js";
import type { ChatRequest } from "./requests.js";
import { type Service, usageOf } from "./service.js";
import type { Piece, ScoredToken } from "./text-stream.js";

export interface ChatDelta {
  index: number;
  delta: { role?: "assistant"; content?: string; tool_calls?: object[] };
  logprobs: { content: object[]; refusal: null } | null;
  finish_reason: string | null;
}

/** What a response and each of its chunks begin with. */
export function envelope({ model }: Service, prefix: string) {
  return { id: `${prefix}-${randomUUID()}`, created: Math.floor(Date.now() / 1000), model: model.name };
}

/** The tools that the model is told of, and the start of a call, if it must make one. */
function toolUse({ tools: given, tool_choice: choice }: ChatRequest, chat: ChatFormat) {
  const tools: ToolSpec[] = (choice === "none" ? [] : given).map(({ function: { strict, ...spec } }) => spec);
  if (new Set(tools.map(({ name }) => name)).size < tools.length) throw invalid("tools", "two have the same name.");
  if (choice === "auto" || choice === "none") return { tools, opening: "" };
  const allowed = tools.filter(({ name }) => choice === "required" || name === choice.function.name);
  if (allowed.length === 0) throw invalid("tool_choice", "it asks for a tool that is not in tools.");
  return { tools, opening: callOpening(chat.toolFormat.syntax, allowed.length === 1 ? allowed[0]!.name : undefined) };
}

function thinkingOf(request: ChatRequest, mustCall: boolean): boolean | undefined {
  const asked = request.chat_template_kwargs?.enable_thinking;
  if (!mustCall && request.reasoning_effort === undefined) return asked;
  if (asked) throw invalid(mustCall ? "tool_choice" : "reasoning_effort", "it does not go with enable_thinking.");
  return false;
}

function tokenLimit({ max_tokens, max_completion_tokens = max_tokens }: ChatRequest): number | undefined {
  if (max_tokens === undefined || max_tokens === max_completion_tokens) return max_completion_tokens;
  throw invalid("max_tokens", "it differs from max_completion_tokens. Give one of them.");
}

/** Starts a request's replies, or throws at once. `onDelta` follows them, and never before this has returned. */
export function startChat(
  service: Service,
  request: ChatRequest,
  signal: AbortSignal,
  onDelta: (delta: ChatDelta) => void = () => {},
) {
  const { chat } = service.model;
  service.requireModel(request.model);
  service.requireRoom(request.n);
  const { tools, opening } = toolUse(request, chat);
  const options = { tools, thinking: thinkingOf(request, opening !== "") };
  const conversation = service.chatPrompt(readMessages(request.messages).messages, options, "messages");
  const started = opening ? [...chat.withoutOpenThinking(conversation), ...chat.encodeRaw(opening)] : conversation;
  const prompt = service.fitting(started, "messages");

  const entryOf = ({ id, logProb }: ScoredToken) => {
    const entry = { token: chat.tokenText(id), logprob: logProb, bytes: chat.tokenBytes(id) };
    return { ...entry, top_logprobs: request.top_logprobs > 0 ? [entry] : [] };
  };
  const logprobsOf = (content: object[]) => (request.logprobs ? { content, refusal: null } : null);

  const choiceAt = (index: number) => {
    const parse = (text: string) => parseToolCalls(text, chat.toolFormat.syntax);
    const calls = tools.length > 0 ? new CallStream(chat.toolFormat.syntax, parse, opening) : undefined;
    const scores: object[] = [];
    let content: string | undefined;
    const send = (delta: ChatDelta["delta"], entries: object[] = [], finish_reason: string | null = null) => {
      if (content === undefined)
        onDelta({ index, delta: { role: "assistant", content: "" }, logprobs: null, finish_reason: null });
      content = (content ?? "") + (delta.content ?? "");
      for (const entry of entries) scores.push(entry);
      onDelta({ index, delta, logprobs: entries.length > 0 ? logprobsOf(entries) : null, finish_reason });
    };
    const onPiece = ({ text, tokens }: Piece) => {
      const said = calls ? calls.push(text) : text;
      if (said !== "" || request.logprobs) send({ content: said }, request.logprobs ? tokens.map(entryOf) : []);
    };
    const finish = (reason: "stop" | "length") => {
      const { text = "", calls: made = [] } = calls?.end() ?? {};
      const tool_calls = made
        .slice(0, request.parallel_tool_calls ? undefined : 1)
        .map((call) => apiToolCall(`call_${randomUUID().replaceAll("-", "")}`, call));
      const hasCalls = tool_calls.length > 0;
      const finish_reason = hasCalls && reason === "stop" ? "tool_calls" : reason;
      if (text !== "") send({ content: text });
      if (hasCalls) send({ tool_calls: tool_calls.map((call, i) => ({ index: i, ...call })) });
      send({}, [], finish_reason);
      const message = { role: "assistant", content: content || (hasCalls ? null : ""), refusal: null };
      const logprobs = logprobsOf(scores);
      return { index, message: { ...message, ...(hasCalls && { tool_calls }) }, logprobs, finish_reason };
    };
    return { prompt, onPiece, finish };
  };

  const jobs = Array.from({ length: request.n }, (_, index) => choiceAt(index));
  const replies = service.start(jobs, { ...request, maxNewTokens: tokenLimit(request) }, signal);
  return Promise.all(replies.map(async (reply, i) => jobs[i]!.finish((await reply).finishReason))).then(
    async (choices) => ({ choices, usage: usageOf([prompt], await Promise.all(replies)) }),
  );
}
