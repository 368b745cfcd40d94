/** The request of a chat completion, and what it asks for. */
import { z } from "zod";
import { readMessages } from "../../../data/messages.js";
import type { Ask } from "../../answering/ask.js";
import { invalid } from "../../answering/refusal.js";
import * as both from "./conversation.js";
import { count, idle, lean, only, replyCount, samplingOf, shared, topCount, unsupported } from "./fields.js";

const { content, functionType, toolMode } = both;
const text = z.string().optional();

/** Other keys are passed over, as client libraries add their own to the messages that they send back. */
const message = z.discriminatedUnion("role", [
  z.object({ role: z.enum(["system", "developer", "user"]), content }),
  z.object({
    role: z.literal("assistant"),
    content: content.default(""),
    tool_calls: z
      .array(z.object({ id: text, function: z.object({ name: z.string(), arguments: z.string() }) }))
      .default([]),
    reasoning_content: text,
    reasoning: text,
    function_call: unsupported("Use tool_calls"),
    audio: unsupported(),
  }),
  z.object({ role: z.literal("tool"), content, tool_call_id: text, name: text }),
]);

const named = z
  .object({ type: functionType, function: z.object({ name: both.toolName }) })
  .transform((tool) => tool.function.name);
const toolChoice = z.union(
  [
    toolMode.transform((mode) => ({ mode })),
    named.transform((name) => ({ mode: "required" as const, names: [name], isOne: true })),
    z
      .object({ type: z.literal("allowed_tools"), allowed_tools: z.object({ mode: toolMode, tools: z.array(named) }) })
      .transform(({ allowed_tools: { mode, tools } }) => ({ mode, names: tools })),
  ],
  { error: both.TOOL_CHOICES },
);

const format = z.discriminatedUnion("type", [
  both.plainFormat,
  z.object({ type: z.literal("json_schema"), json_schema: lean(z.object(both.schemaFields)) }),
]);

export const chatRequest = z.strictObject({
  ...shared,
  messages: z.array(lean(message)).min(1).max(both.MOST_MESSAGES),
  n: replyCount,
  max_tokens: count.optional(),
  max_completion_tokens: count.optional(),
  logprobs: z.boolean().default(false),
  top_logprobs: topCount.default(0),
  tools: z
    .array(z.object({ type: functionType, function: lean(z.object(both.functionFields)) }))
    .max(both.MOST_TOOLS)
    .default([]),
  tool_choice: toolChoice.prefault("auto"),
  parallel_tool_calls: z.boolean().default(true),
  response_format: format.optional(),
  chat_template_kwargs: both.templateOptions,
  reasoning_effort: both.effort.optional(),
  /** As in llama.cpp, "none" leaves the thinking in the text. */
  reasoning_format: z.enum(["auto", "deepseek", "none"]).optional(),
  modalities: only([["text"]], 'must be ["text"]'),
  store: idle,
  prediction: idle,
  verbosity: idle,
  functions: unsupported("Use tools"),
  function_call: unsupported("Use tool_choice"),
  audio: unsupported(),
  web_search_options: unsupported(),
});
export type ChatRequest = z.output<typeof chatRequest>;

function tokenLimit({ max_tokens, max_completion_tokens = max_tokens }: ChatRequest): number | undefined {
  if (max_tokens === undefined || max_tokens === max_completion_tokens) return max_completion_tokens;
  throw invalid("max_tokens", "it differs from max_completion_tokens. Give one of them.");
}

/** The Agents SDK sends a reply's text and its calls back as two messages, where the model wrote one. */
function withWholeReplies(given: ChatRequest["messages"]): ChatRequest["messages"] {
  const messages: ChatRequest["messages"] = [];
  for (const next of given) {
    const last = messages.at(-1);
    const isBare = next.role === "assistant" && next.content === "" && next.tool_calls.length > 0;
    if (isBare && last?.role === "assistant")
      messages[messages.length - 1] = { ...next, ...last, tool_calls: [...last.tool_calls, ...next.tool_calls] };
    else messages.push(next);
  }
  return messages;
}

export function askOfChat(request: ChatRequest): Ask {
  const { model, n, logprobs, top_logprobs, response_format: format, reasoning_effort } = request;
  if (top_logprobs > 0 && !logprobs) throw invalid("top_logprobs", "it needs logprobs to be true.");
  const tools = request.tools.map((tool) => tool.function);
  return {
    model,
    messages: readMessages(withWholeReplies(request.messages)).messages,
    ...both.toolUse(tools, request.tool_choice, request.parallel_tool_calls),
    ...both.schemaOf(format?.type === "json_schema" ? format.json_schema : format),
    thinking: both.thinkingOf(reasoning_effort, request.chat_template_kwargs?.enable_thinking, "reasoning_effort"),
    keepsThinking: request.reasoning_format === "none",
    n,
    sampling: samplingOf(request, tokenLimit(request)),
    logprobs: logprobs ? top_logprobs : undefined,
    params: { messages: "messages", schema: "response_format" },
  };
}
