/** Reads the response of an OpenAI chat completion, in the forms that providers give it. */
import { z } from "zod";
import { withThinking } from "../../engine/text/thinking.js";
import { taggedCall, toolCall } from "../../engine/text/tool-calls.js";
import { TransferError } from "../../support/http.js";
import type { Reply, ReplyOptions } from "../chat-model.js";
import { readError } from "./errors.js";

/** Where providers put a reply's reasoning. */
export const REASONING_FIELDS = ["reasoning_content", "reasoning", "reasoning_details", "thinking_blocks"];
/** These hold reasoning, or a signature of it, which a provider needs back to go on after a tool's result. */
const ECHOED_FIELDS = [...REASONING_FIELDS, "extra_content", "provider_specific_fields"];

const apiCall = z.looseObject({
  id: z.string().nullish(),
  function: z.object({ name: z.unknown().optional(), arguments: z.unknown().optional() }),
});
const part = z.looseObject({ type: z.string().optional(), text: z.unknown().optional() });
const apiReply = z.looseObject({
  content: z.union([z.string(), z.array(part)]).nullish(),
  refusal: z.string().nullish(),
  tool_calls: z.array(apiCall).nullish(),
});
const count = z.number().nullish();
const apiUsage = z.object({
  prompt_tokens: count,
  completion_tokens: count,
  completion_tokens_details: z.object({ reasoning_tokens: count }).nullish(),
});
const choice = z.looseObject({ message: apiReply.nullish(), finish_reason: z.string().nullish() });
const completion = z.looseObject({ choices: z.array(choice).nullish(), usage: apiUsage.nullish() });

/** The finish reasons that say there is no answer, and whether asking again may give one. */
const FAILED_ENDINGS: [RegExp, boolean][] = [
  [/^(content_filter|safety|recitation|prohibited_content|blocklist)/i, false],
  [/^(\w+_)?error$|^(abort|insufficient_system_resource)$/i, true],
];

/** What a server wants back with one of its replies: more fields of the message, and of each of its calls. */
export interface Echo {
  message: object;
  calls: object[];
}

export interface Completion {
  reply: Reply;
  echo: Echo;
  /** Whether the server reports reasoning beside the reply's text. */
  hasReasoned: boolean;
}

/** The code of the error for a response of another kind. */
export const NO_COMPLETION = "no_completion";

export function usageIn(body: unknown): Partial<z.output<typeof apiUsage>> {
  return apiUsage.safeParse(Object(body).usage).data ?? {};
}

function echoed(fields: Record<string, unknown>): object {
  return Object.fromEntries(ECHOED_FIELDS.flatMap((name) => (fields[name] == null ? [] : [[name, fields[name]]])));
}

/** Arguments that cannot be read go into the block as a string. */
function blockOf({ function: { name, arguments: given = {} } }: z.output<typeof apiCall>): string {
  const isWhole = typeof given === "string" && given.trim() !== "" && !toolCall(name, given, "").invalid;
  return taggedCall(String(name ?? ""), isWhole ? given : JSON.stringify(given));
}

/** The one choice of a response. A server may report a failure under the status 200, and that is thrown. */
function choiceIn(body: unknown) {
  const response = completion.safeParse(body).data;
  const first = response?.choices?.[0];
  const failed = [first, Object(body)].find((each) => each?.error || each?.object === "error");
  if (failed) {
    const { message, code, status = 500 } = readError(failed);
    throw new TransferError(`it answered with the error: ${message}`, { code, status });
  }
  const ending = first?.finish_reason ?? "";
  const [, mayPass] = FAILED_ENDINGS.find(([pattern]) => pattern.test(ending)) ?? [];
  if (mayPass !== undefined)
    throw new TransferError(`its reply ended with finish_reason ${ending}`, { status: 200, mayPass });
  if (!first?.message) throw new TransferError("its reply is not a chat completion", { code: NO_COMPLETION });
  return { message: first.message, isCutOff: /^(length|model_length|max_tokens)$/i.test(ending) };
}

/** With `showsThinking`, reasoning that came apart stands before the text, as a local model's does. */
export function readCompletion(
  body: unknown,
  { tools = [], verbatim }: ReplyOptions,
  showsThinking = false,
): Completion {
  const { message, isCutOff } = choiceIn(body);
  const { content, refusal } = message;
  const calls = message.tool_calls ?? [];
  const parts = Array.isArray(content) ? content : [{ type: "text", text: content || refusal }];
  const said = parts.map(({ type = "text", text }) => (/^(output_)?text$/.test(type) && text ? text : "")).join("");
  const toolCalls = calls.map(({ id, function: call }) => ({
    ...(id && { id }),
    ...toolCall(call.name, call.arguments, JSON.stringify(call)),
  }));
  const { prompt_tokens, completion_tokens, completion_tokens_details: details } = usageIn(body);
  const text = [said, ...(verbatim ? calls.map(blockOf) : [])].filter(Boolean).join("\n");
  const reasoning = showsThinking && (message.reasoning_content || message.reasoning);
  const thought = typeof reasoning === "string" && !text.includes("</think>") ? reasoning : "";
  const isStillThinking = isCutOff && text === "" && calls.length === 0;
  return {
    reply: {
      text: !thought ? text : isStillThinking ? `<think>\n${thought}` : withThinking(thought, text),
      ...(tools.length > 0 && calls.length > 0 && !verbatim && { toolCalls }),
      finishReason: isCutOff ? "length" : "stop",
      tokenCount: completion_tokens ?? null,
      ...(typeof prompt_tokens === "number" && { promptTokenCount: prompt_tokens }),
    },
    echo: {
      message: { ...echoed(message), ...(thought && { content: said }), ...(Array.isArray(content) && { content }) },
      calls: calls.map(echoed),
    },
    hasReasoned:
      Boolean(details?.reasoning_tokens) ||
      REASONING_FIELDS.some((name) => String(message[name] ?? "").trim() !== "") ||
      parts.some(({ type }) => type === "thinking"),
  };
}
