/** The request of a chat completion, and what it asks for. */
import { z } from "zod";
import { readMessages } from "../../../data/messages.js";
import type { Ask } from "../../answering/ask.js";
import { invalid } from "../../answering/refusal.js";
import { checkSampling, count, lean, only, shared, unsupported } from "./fields.js";

const textPart = z.strictObject({ type: z.literal("text"), text: z.string() });
const content = z
  .union([z.string(), z.array(textPart)], { error: 'must be text, or parts of type "text": the model reads no other' })
  .transform((given) => (typeof given === "string" ? given : given.map(({ text }) => text).join("\n")));
const speaker = z.string().optional();
const toolName = z.string().regex(/^[\w.-]{1,64}$/, "must be up to 64 letters, digits, _, - and .");

const message = z.discriminatedUnion("role", [
  z.strictObject({ role: z.enum(["system", "developer", "user"]), content, name: speaker }),
  z.strictObject({
    role: z.literal("assistant"),
    content: content.default(""),
    name: speaker,
    // Client libraries add keys of their own to the reply that they send back.
    tool_calls: z
      .array(z.object({ id: z.string().optional(), function: z.object({ name: z.string(), arguments: z.string() }) }))
      .default([]),
    reasoning_content: z.string().optional(),
    annotations: only([[]], "must be empty"),
  }),
  z.strictObject({
    role: z.literal("tool"),
    content,
    tool_call_id: z.string().optional(),
    name: z.string().optional(),
  }),
]);

const tool = z.strictObject({
  type: z.literal("function"),
  function: lean(
    z.strictObject({
      name: toolName,
      description: z.string().default(""),
      parameters: z.record(z.string(), z.unknown()).default({ type: "object", properties: {} }),
      strict: z.boolean().default(false),
    }),
  ),
});

export const chatRequest = z
  .strictObject({
    ...shared,
    messages: z.array(lean(message)).min(1).max(2048),
    max_completion_tokens: count.optional(),
    logprobs: z.boolean().default(false),
    top_logprobs: z.int().min(0).default(0),
    tools: z.array(tool).max(128).default([]),
    tool_choice: z
      .union(
        [
          z.enum(["auto", "none", "required"]),
          z.strictObject({ type: z.literal("function"), function: z.strictObject({ name: toolName }) }),
        ],
        { error: 'must be "auto", "none", "required" or one function' },
      )
      .default("auto"),
    parallel_tool_calls: z.boolean().default(true),
    chat_template_kwargs: z.strictObject({ enable_thinking: z.boolean().optional() }).optional(),
    reasoning_effort: only(["none"], 'must be "none". To turn thinking on, set chat_template_kwargs.enable_thinking'),
    response_format: only([{ type: "text" }], 'must be of type "text": the engine cannot hold a reply to a format'),
    modalities: only([["text"]], 'must be ["text"]'),
    store: only([false], "must be false: the server keeps no completions"),
    service_tier: only(["auto", "default"], 'must be "auto" or "default"'),
    functions: unsupported("Use tools"),
    function_call: unsupported("Use tool_choice"),
    audio: unsupported(),
    metadata: unsupported(),
    prediction: unsupported(),
    prompt_cache_key: unsupported(),
    prompt_cache_retention: unsupported(),
    safety_identifier: unsupported(),
    verbosity: unsupported(),
    web_search_options: unsupported(),
  })
  .superRefine((request, context) => {
    checkSampling(request, "top_logprobs", request.top_logprobs, context);
    if (request.top_logprobs > 0 && !request.logprobs)
      context.addIssue({ code: "custom", path: ["top_logprobs"], message: "needs logprobs to be true" });
  });
export type ChatRequest = z.output<typeof chatRequest>;

function toolUse({ tools: given, tool_choice: choice, parallel_tool_calls: parallelCalls }: ChatRequest) {
  const offered = (choice === "none" ? [] : given).map((tool) => tool.function);
  const names = offered.map(({ name }) => name);
  if (new Set(names).size < names.length) throw invalid("tools", "two have the same name.");
  const tools = offered.map(({ strict, ...spec }) => spec);
  const use = { tools, strictTools: offered.filter(({ strict }) => strict).map(({ name }) => name), parallelCalls };
  if (choice === "auto" || choice === "none") return use;
  const mustCall = names.filter((name) => choice === "required" || name === choice.function.name);
  if (mustCall.length === 0) throw invalid("tool_choice", "it asks for a tool that is not in tools.");
  return { ...use, mustCall };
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

export function askOfChat(request: ChatRequest): Ask {
  const { model, n, temperature, seed, stop } = request;
  const use = toolUse(request);
  return {
    model,
    messages: readMessages(request.messages).messages,
    ...use,
    thinking: thinkingOf(request, "mustCall" in use),
    n,
    sampling: { maxNewTokens: tokenLimit(request), temperature, seed, stop },
    logprobs: request.logprobs ? request.top_logprobs : undefined,
  };
}
