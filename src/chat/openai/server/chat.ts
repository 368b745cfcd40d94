/** An answer as OpenAI's chat completions give it, whole or in deltas. */
import { type Answer, type Answerer, type Said, streamAnswer, type TokenScore } from "../../answering/ask.js";
import { apiToolCall } from "../request.js";
import { askOfChat, type ChatRequest } from "./chat-request.js";

export interface ChatDelta {
  index: number;
  delta: { role?: "assistant"; content?: string; reasoning_content?: string; tool_calls?: object[] };
  logprobs: { content: TokenScore[]; refusal: null } | null;
  finish_reason: string | null;
}

export function usageOf({ promptTokens, replyTokens, thinkingTokens }: Omit<Answer, "replies">) {
  return {
    prompt_tokens: promptTokens,
    completion_tokens: replyTokens,
    total_tokens: promptTokens + replyTokens,
    ...(thinkingTokens && { completion_tokens_details: { reasoning_tokens: thinkingTokens } }),
  };
}

/** Starts a request's replies, or throws at once. `onDelta` follows them, and never before this has returned. */
export function startChat(
  answerer: Answerer,
  request: ChatRequest,
  signal: AbortSignal,
  onDelta: (delta: ChatDelta) => void = () => {},
) {
  const logprobsOf = (content: TokenScore[] = []) => (request.logprobs ? { content, refusal: null } : null);
  const begun = new Set<number>();
  const send = (index: number, delta: ChatDelta["delta"], rest?: Partial<ChatDelta>) => {
    const plain = { index, logprobs: null, finish_reason: null };
    if (!begun.has(index)) onDelta({ ...plain, delta: { role: "assistant", content: "" } });
    begun.add(index);
    onDelta({ ...plain, delta, ...rest });
  };
  const finish = ({ thinking, text, calls, scores, finishReason }: Said, index: number) => {
    const tool_calls = calls.map(({ id, ...call }) => apiToolCall(id, call));
    const hasCalls = calls.length > 0;
    const finish_reason = hasCalls && finishReason === "stop" ? "tool_calls" : finishReason;
    if (hasCalls) send(index, { tool_calls: tool_calls.map((call, i) => ({ index: i, ...call })) });
    send(index, {}, { finish_reason });
    const message = {
      role: "assistant",
      content: text || (hasCalls ? null : ""),
      refusal: null,
      ...(thinking && { reasoning_content: thinking }),
      ...(hasCalls && { tool_calls }),
    };
    return { index, message, logprobs: logprobsOf(scores), finish_reason };
  };
  return streamAnswer(answerer, askOfChat(request), signal, ({ thinking, text, scores }, index) => {
    const delta = { ...(thinking && { reasoning_content: thinking }), ...((text || !thinking) && { content: text }) };
    send(index, delta, scores?.length ? { logprobs: logprobsOf(scores) } : {});
  }).then((answer) => ({ choices: answer.replies.map(finish), usage: usageOf(answer) }));
}
