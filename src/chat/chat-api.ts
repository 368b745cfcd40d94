/** A `ChatModel` over anything that takes the request of an OpenAI chat completion, and gives its response. */
import type { OpenAI } from "openai";
import type { LimitFunction } from "p-limit";
import { z } from "zod";
import type { Message } from "../engine/text/message.js";
import { taggedCall, toolCall } from "../engine/text/tool-calls.js";
import { messageOf } from "../support/errors.js";
import { streamWords } from "../support/random.js";
import { type ChatModel, type Reply, type ReplyOptions, RequestFailed } from "./chat-model.js";
import type { Failure } from "./remote/calls.js";

export type ChatApiRequest = Omit<OpenAI.ChatCompletionCreateParamsNonStreaming, "model"> & {
  chat_template_kwargs?: { enable_thinking: boolean };
};

export interface ChatApi {
  /** Also gets what `request` was made from. */
  complete(request: ChatApiRequest, messages: readonly Message[], options: ReplyOptions): Promise<unknown>;
  /** The error that callers get for a failure. */
  explain(error: unknown): Error;
  limit: LimitFunction;
  /** Whether the model is to think. Without it, the server decides. */
  thinking?: boolean;
}

const apiCall = z.object({
  id: z.string().nullish(),
  function: z.object({ name: z.unknown().optional(), arguments: z.unknown().optional() }),
});
const apiReply = z.object({ content: z.string().nullish(), tool_calls: z.array(apiCall).nullish() });
const chatCompletion = z.object({
  choices: z.array(z.object({ message: apiReply, finish_reason: z.string().nullish() })).min(1),
  usage: z.object({ prompt_tokens: z.number().nullish(), completion_tokens: z.number().nullish() }).nullish(),
});

/** The API ties each result to its call by an id, which a data row may lack. Results come in the order of the calls. */
function apiMessages(messages: readonly Message[]): OpenAI.ChatCompletionMessageParam[] {
  let unanswered: string[] = [];
  return messages.map(({ role, content, tool_calls: calls = [], tool_call_id }, m) => {
    if (role === "tool") return { role, content, tool_call_id: tool_call_id ?? unanswered.shift() ?? "" };
    if (calls.length === 0) return { role, content };
    unanswered = calls.map(({ id }, c) => id ?? `call_${m}_${c}`);
    // Servers refuse a history with a call that they cannot read, so such a call goes back without its arguments.
    const tool_calls = calls.map(({ name, arguments: given }, c) => ({
      id: unanswered[c]!,
      type: "function" as const,
      function: { name: name || "unknown", arguments: JSON.stringify(given) },
    }));
    return { role: "assistant", content, tool_calls };
  });
}

/** Arguments that cannot be read go into the block as a string. */
function blockOf({ function: { name, arguments: given = {} } }: z.output<typeof apiCall>): string {
  const isWhole = typeof given === "string" && given.trim() !== "" && !toolCall(name, given, "").invalid;
  return taggedCall(String(name ?? ""), isWhole ? given : JSON.stringify(given));
}

/** How servers refuse a conversation that is longer than their model's context. */
const OVERFLOW = /context[ _](?:length|size|window|holds)|(?:prompt|input) is too long/i;

function isOverflow(error: unknown): boolean {
  const { status = 0 } = Object(error) as Failure;
  return [400, 413, 422].includes(status) && OVERFLOW.test(messageOf(error));
}

export function chatApiModel({ complete, explain, limit, thinking }: ChatApi): ChatModel {
  /** Each episode's tokens up to its latest reply, where the server counts them. */
  const used = new WeakMap<object, number>();
  let lastFailure: Error | undefined;

  async function ask(messages: readonly Message[], options: ReplyOptions): Promise<Reply> {
    const { tools = [], episode, maxTokens = Infinity } = options;
    const room = maxTokens - ((episode && used.get(episode)) ?? 0);
    const cutOff: Reply = { text: "", finishReason: "length", tokenCount: 0 };
    if (room <= 0) return cutOff;
    const request = {
      messages: apiMessages(messages),
      ...(tools.length > 0 && { tools: tools.map((tool) => ({ type: "function" as const, function: tool })) }),
      max_tokens: Math.min(options.maxNewTokens, room),
      temperature: options.temperature,
      seed: streamWords(options.key)[0] >>> 1,
      ...(thinking !== undefined && { chat_template_kwargs: { enable_thinking: thinking } }),
    };
    let body: unknown;
    try {
      body = await complete(request, messages, options);
    } catch (error) {
      // An episode that outgrows the server's context has met a token limit, as it would in a local model.
      if (episode && used.has(episode) && isOverflow(error)) return cutOff;
      throw error;
    }
    const response = chatCompletion.safeParse(body);
    if (!response.success) throw new Error("its reply is not a chat completion");
    const { message, finish_reason } = response.data.choices[0]!;
    const { prompt_tokens, completion_tokens } = response.data.usage ?? {};
    if (episode) used.set(episode, (prompt_tokens ?? 0) + (completion_tokens ?? 0));
    const toolCalls = message.tool_calls?.map(({ id, function: call }) => ({
      ...(id && { id }),
      ...toolCall(call.name, call.arguments, JSON.stringify(call)),
    }));
    const blocks = options.verbatim ? (message.tool_calls ?? []).map(blockOf) : [];
    return {
      text: [message.content, ...blocks].filter(Boolean).join("\n"),
      ...(tools.length > 0 && toolCalls?.length && !options.verbatim && { toolCalls }),
      finishReason: finish_reason === "length" ? "length" : "stop",
      tokenCount: completion_tokens ?? null,
      ...(typeof prompt_tokens === "number" && { promptTokenCount: prompt_tokens }),
    };
  }

  return {
    reply(messages, options) {
      const failureBefore = lastFailure;
      return limit(async () => {
        // A failure also fails the requests queued behind it, which would cost time and money for no result.
        if (lastFailure !== failureBefore) throw lastFailure;
        return ask(messages, options).catch((error) => {
          options.signal?.throwIfAborted();
          const failure = explain(error);
          if (!(failure instanceof RequestFailed)) lastFailure = failure;
          throw failure;
        });
      });
    },
  };
}
