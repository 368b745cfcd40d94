/** A conversation as the request of an OpenAI chat completion. */
import { isDeepStrictEqual } from "node:util";
import type { OpenAI } from "openai";
import type { ChoiceOptions } from "../../engine/sampling/choice.js";
import type { Message, ToolSpec } from "../../engine/text/message.js";
import type { ReplyOptions } from "../chat-model.js";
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
  { mustCall, asked }: ReplyOptions,
): Pick<ChatApiRequest, "tools" | "tool_choice" | "parallel_tool_calls"> {
  if (tools.length === 0) return {};
  // Every server knows "required", and not all know a choice by name.
  const offered = tools.filter(({ name }) => mustCall?.includes(name) ?? true);
  return {
    tools: offered.map((tool) => ({
      type: "function",
      function: asked?.strictTools.includes(tool.name) ? { ...tool, strict: true } : tool,
    })),
    ...(mustCall && { tool_choice: "required" }),
    ...(asked?.parallelCalls === false && { parallel_tool_calls: false }),
  };
}

/** A strict schema must meet rules of the server's, so an agent's is strict only if the agent says so. */
export function apiFormat({ schema, asked }: ReplyOptions): Pick<ChatApiRequest, "response_format"> {
  if (!schema) return {};
  if (isDeepStrictEqual(schema, { type: "object" })) return { response_format: { type: "json_object" } };
  const json_schema = { name: "reply", strict: asked?.strictSchema ?? true, schema };
  return { response_format: { type: "json_schema", json_schema } };
}

/** The fields for the options that are set. */
export function apiChoice(choice: ChoiceOptions = {}): Partial<ChatApiRequest> {
  const fields = {
    top_p: choice.topP,
    top_k: choice.topK,
    min_p: choice.minP,
    frequency_penalty: choice.frequencyPenalty,
    presence_penalty: choice.presencePenalty,
    repetition_penalty: choice.repetitionPenalty,
    logit_bias: choice.logitBias && Object.fromEntries(choice.logitBias),
  };
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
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
