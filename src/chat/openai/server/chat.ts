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

/** A whole reply is the sum of the deltas that `onDelta` is given. */
export async function startChat(
  answerer: Answerer,
  request: ChatRequest,
  signal: AbortSignal,
  onDelta: (delta: ChatDelta) => void = () => {},
) {
  const logprobsOf = (content: TokenScore[] = []) => (request.logprobs ? { content, refusal: null } : null);
  const begun = new Set<number>();
  const send = (index: number, delta: ChatDelta["delta"], rest?: Partial<ChatDelta>) =>
    onDelta({ index, delta, logprobs: null, finish_reason: null, ...rest });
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
  const answer = await streamAnswer(answerer, askOfChat(request), signal, ({ thinking, text, scores = [] }, index) => {
    if (!begun.has(index)) send(index, { role: "assistant", content: "" });
    begun.add(index);
    if (thinking) send(index, { reasoning_content: thinking });
    if (scores.length > 0) send(index, { content: text }, { logprobs: logprobsOf(scores) });
    else if (text) send(index, { content: text });
  });
  return { choices: answer.replies.map(finish), usage: usageOf(answer) };
}
