/** The request of OpenAI's Responses API, and what it asks for. */
import { z } from "zod";
import { readMessages } from "../../../data/messages.js";
import { isJsonObject } from "../../../engine/text/tool-calls.js";
import type { Ask } from "../../answering/ask.js";
import { invalid, withoutNulls } from "../../answering/refusal.js";
import * as both from "./conversation.js";
import { count, idle, lean, only, samplingOf, shared, topCount, unsupported } from "./fields.js";

const { content, functionType, toolMode } = both;

/** A message and a reference may each leave out their type. */
function withType(given: unknown): unknown {
  const item = withoutNulls(given);
  return isJsonObject(item) ? { type: "role" in item ? "message" : "item_reference", ...item } : item;
}

const item = z.discriminatedUnion("type", [
  z.object({ type: z.literal("message"), role: z.enum(["system", "developer", "user", "assistant"]), content }),
  z.object({ type: z.literal("function_call"), call_id: z.string(), name: z.string(), arguments: z.string() }),
  z.object({ type: z.literal("function_call_output"), call_id: z.string(), output: content }),
  z.object({ type: z.literal("reasoning"), summary: content.default(""), content: content.default("") }),
  z.object({ type: z.literal("item_reference"), id: z.string() }),
]);
/** A part of a conversation, with its text in place of any list of parts. */
export type Item = Exclude<z.output<typeof item>, { type: "item_reference" }>;
export const readItem = (written: object) => item.parse(written) as Item;

const named = z.object({ type: functionType, name: both.toolName });
const toolChoice = z.union(
  [toolMode, named, z.object({ type: z.literal("allowed_tools"), mode: toolMode, tools: z.array(named) })],
  { error: both.TOOL_CHOICES },
);
const format = z.discriminatedUnion("type", [
  both.plainFormat,
  z.looseObject({ type: z.literal("json_schema"), ...both.schemaFields }),
]);

export const responsesRequest = z.strictObject({
  ...shared,
  input: z
    .preprocess(
      (given) => (typeof given === "string" ? [{ role: "user", content: given }] : given),
      z.array(z.preprocess(withType, item)).max(both.MOST_MESSAGES),
    )
    .default([]),
  instructions: z.string().optional(),
  previous_response_id: z.string().optional(),
  store: z.boolean().default(true),
  max_output_tokens: count.optional(),
  include: z.array(z.string()).default([]),
  top_logprobs: topCount.default(0),
  tools: z
    .array(lean(z.object({ type: functionType, ...both.functionFields })))
    .max(both.MOST_TOOLS)
    .default([]),
  tool_choice: toolChoice.default("auto"),
  parallel_tool_calls: z.boolean().default(true),
  text: lean(z.object({ format: lean(format).default({ type: "text" }) })).prefault({}),
  reasoning: lean(z.object({ effort: both.effort.optional() })).optional(),
  chat_template_kwargs: both.templateOptions,
  /** A conversation that is too long is refused either way. */
  truncation: idle,
  /** It counts only the calls of OpenAI's own tools. */
  max_tool_calls: idle,
  background: only([false], "must be false"),
  conversation: unsupported("Use previous_response_id, or send the whole conversation as input"),
  prompt: unsupported("Use instructions"),
  context_management: unsupported(),
});
export type ResponsesRequest = z.output<typeof responsesRequest>;

interface Turn {
  role: string;
  content: string;
  reasoning?: string;
  tool_calls?: object[];
  tool_call_id?: string;
}

/** The items of one reply (its thinking, its text and its calls) make one message, as the model wrote one. */
function turnsOf(instructions: string | undefined, items: readonly Item[]): Turn[] {
  const turns: Turn[] = instructions ? [{ role: "system", content: instructions }] : [];
  const reply = (takes: (turn: Turn) => boolean) => {
    const last = turns.at(-1);
    if (last?.role !== "assistant" || !takes(last)) turns.push({ role: "assistant", content: "", tool_calls: [] });
    return turns.at(-1)!;
  };
  for (const item of items) {
    if (item.type === "function_call_output")
      turns.push({ role: "tool", content: item.output, tool_call_id: item.call_id });
    else if (item.type === "function_call") reply(() => true).tool_calls!.push({ ...item, id: item.call_id });
    else if (item.type === "reasoning") reply(() => false).reasoning = item.content || item.summary;
    else if (item.role === "assistant") reply(({ content }) => content === "").content = item.content;
    // Many templates take only one system message.
    else if (item.role !== "user" && instructions && turns.length === 1) turns[0]!.content += `\n\n${item.content}`;
    else turns.push({ role: item.role, content: item.content });
  }
  return turns;
}

function choiceOf(choice: ResponsesRequest["tool_choice"]): both.ToolChoice {
  if (typeof choice === "string") return { mode: choice };
  if (choice.type === "function") return { mode: "required", names: [choice.name], isOne: true };
  return { mode: choice.mode, names: choice.tools.map(({ name }) => name) };
}

/** `items` is the whole conversation: what the request goes on from, then its input. */
export function askOfResponses(request: ResponsesRequest, items: readonly Item[]): Ask {
  const { model, instructions, top_logprobs, reasoning } = request;
  if (items.length === 0 && !instructions) throw invalid("input", "it is empty.");
  const isScored = top_logprobs > 0 || request.include.includes("message.output_text.logprobs");
  return {
    model,
    messages: readMessages(turnsOf(instructions, items)).messages,
    ...both.toolUse(request.tools, choiceOf(request.tool_choice), request.parallel_tool_calls),
    ...both.schemaOf(request.text.format),
    thinking: both.thinkingOf(reasoning?.effort, request.chat_template_kwargs?.enable_thinking, "reasoning.effort"),
    n: 1,
    sampling: samplingOf(request, request.max_output_tokens),
    logprobs: isScored ? top_logprobs : undefined,
    params: { messages: "input", schema: "text.format" },
  };
}
