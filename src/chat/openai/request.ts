/** A conversation as the request of an OpenAI chat completion. */
import type { OpenAI } from "openai";
import type { Message, ToolSpec } from "../../engine/text/message.js";
import type { Echo } from "./completion.js";

export type ChatApiRequest = Omit<OpenAI.ChatCompletionCreateParamsNonStreaming, "model"> & {
  /** Taken by vLLM, SGLang, llama.cpp and rl-train. */
  chat_template_kwargs?: { enable_thinking: boolean };
  /** Taken by llama.cpp and rl-train. */
  reasoning_format?: "none";
};

/** A call as it stands in a reply, or in the history that follows it. `arguments` is JSON. */
export function apiToolCall(id: string, call: { name: string; arguments: string }) {
  return { id, type: "function" as const, function: call };
}

/** With `mustCall`, the reply has to call one of the tools of those names. */
export function apiTools(
  tools: readonly ToolSpec[],
  mustCall?: readonly string[],
): Pick<ChatApiRequest, "tools" | "tool_choice"> {
  if (tools.length === 0) return {};
  // Every server knows "required", and not all know a choice by name.
  const offered = tools.filter(({ name }) => mustCall?.includes(name) ?? true);
  return {
    tools: offered.map((tool) => ({ type: "function", function: tool })),
    ...(mustCall && { tool_choice: "required" }),
  };
}

/**
 * The API ties each result to its call by an id, which a data row may lack. Results come in the order of the calls.
 * `echoes` holds what the server wants back with its own replies, by their places in `messages`.
 */
export function apiMessages(
  messages: readonly Message[],
  echoes?: ReadonlyMap<number, Echo>,
): OpenAI.ChatCompletionMessageParam[] {
  let unanswered: string[] = [];
  return messages.map(({ role, content, tool_calls: calls = [], tool_call_id }, m) => {
    if (role === "tool") return { role, content, tool_call_id: tool_call_id ?? unanswered.shift() ?? "" };
    const echo = echoes?.get(m);
    if (calls.length === 0) return { role, content, ...echo?.message };
    unanswered = calls.map(({ id }, c) => id ?? `call_${m}_${c}`);
    // Servers refuse a history with a call that they cannot read, so such a call goes back without its arguments.
    const tool_calls = calls.map(({ name, arguments: given }, c) => ({
      ...apiToolCall(unanswered[c]!, { name: name || "unknown", arguments: JSON.stringify(given) }),
      ...echo?.calls[c],
    }));
    return { role: "assistant", content, tool_calls, ...echo?.message };
  });
}
