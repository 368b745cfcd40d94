import type { OpenAI } from "openai";
import pLimit from "p-limit";
import { z } from "zod";
import type { ChatModel, Reply, ReplyOptions } from "../envs/chat-model.js";
import type { Message } from "../model/text/message.js";
import { toolCall } from "../model/text/tool-calls.js";
import { InputError, messageOf } from "../support/errors.js";
import { oneLine } from "../support/files.js";
import { streamWords } from "../support/random.js";

export interface EndpointOptions {
  /** The API's base, such as `http://localhost:8000/v1`. A URL with no path gets `/v1`. */
  url: string;
  /** May be left out where the server lists exactly one model. */
  model?: string;
  /** The most requests at once. */
  concurrency?: number;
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

function baseUrl(url: string): string {
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  if (!parsed || !/^https?:$/.test(parsed.protocol) || parsed.username || parsed.password || parsed.search) {
    throw new InputError("The endpoint must be a URL such as http://localhost:8000/v1. A key goes in OPENAI_API_KEY.");
  }
  return parsed.origin + (parsed.pathname.replace(/\/(?:chat\/completions\/?)?$/, "") || "/v1");
}

async function onlyModel(client: OpenAI): Promise<string> {
  const names = (await client.models.list()).data.map(({ id }) => id);
  if (names.length === 1) return names[0]!;
  throw new InputError(
    `${client.baseURL} lists ${names.length} models ${JSON.stringify(names.slice(0, 5))}. Name the one to use.`,
  );
}

function innermostCause(error: unknown): unknown {
  return error instanceof Error && error.cause instanceof Error ? innermostCause(error.cause) : error;
}

/** One line, without the key, which some servers echo. It is an InputError where the URL, key or model is at fault. */
function explain(error: unknown, base: string, key: string | undefined): Error {
  if (error instanceof InputError) return error;
  const message = messageOf(innermostCause(error));
  const cause = oneLine(key ? message.replaceAll(key, "[key]") : message).slice(0, 300);
  const { status = 0 } = error as { status?: number };
  if (status === 429 || status >= 500) return new Error(`The endpoint ${base} failed: ${cause}`);
  return new InputError(`The endpoint ${base} failed: ${cause}. Check its URL, the model's name and OPENAI_API_KEY.`);
}

/** A model behind an OpenAI-compatible API. The key, if it needs one, is read from OPENAI_API_KEY. */
export function endpointModel({ url, model, concurrency = 8 }: EndpointOptions): ChatModel {
  const baseURL = baseUrl(url);
  const key = process.env.OPENAI_API_KEY?.trim() || undefined;
  const limit = pLimit(concurrency);
  let connection: ReturnType<typeof connect> | undefined;
  /** Each episode's tokens up to its latest reply, where the server counts them. */
  const used = new WeakMap<object, number>();
  let lastFailure: Error | undefined;

  async function connect() {
    const { OpenAI } = await import("openai");
    // The client insists on a key. Local servers need none, so its header is dropped.
    const defaultHeaders = key ? {} : { Authorization: null };
    const client = new OpenAI({ baseURL, apiKey: key ?? "none", defaultHeaders, logLevel: "off" });
    return { client, name: model ?? (await onlyModel(client)) };
  }

  async function request(messages: readonly Message[], options: ReplyOptions): Promise<Reply> {
    const { tools = [], episode, maxTokens = Infinity } = options;
    const room = maxTokens - ((episode && used.get(episode)) ?? 0);
    if (room <= 0) return { text: "", finishReason: "length", tokenCount: 0 };
    connection ??= connect();
    const { client, name } = await connection;
    const response = chatCompletion.safeParse(
      await client.chat.completions.create({
        model: name,
        messages: apiMessages(messages),
        ...(tools.length > 0 && { tools: tools.map((tool) => ({ type: "function" as const, function: tool })) }),
        max_tokens: Math.min(options.maxNewTokens, room),
        temperature: options.temperature,
        seed: streamWords(options.key)[0] >>> 1,
      }),
    );
    if (!response.success) throw new Error("its reply is not a chat completion");
    const { message, finish_reason } = response.data.choices[0]!;
    const { prompt_tokens, completion_tokens } = response.data.usage ?? {};
    if (episode) used.set(episode, (prompt_tokens ?? 0) + (completion_tokens ?? 0));
    const toolCalls = message.tool_calls?.map(({ id, function: call }) => ({
      ...(id && { id }),
      ...toolCall(call.name, call.arguments, JSON.stringify(call)),
    }));
    return {
      text: message.content ?? "",
      ...(tools.length > 0 && toolCalls?.length && { toolCalls }),
      finishReason: finish_reason === "length" ? "length" : "stop",
      tokenCount: completion_tokens ?? null,
    };
  }

  return {
    reply(messages, options) {
      const failureBefore = lastFailure;
      return limit(async () => {
        // A failure also fails the requests queued behind it, which would cost time and money for no result.
        if (lastFailure !== failureBefore) throw lastFailure;
        return request(messages, options).catch((error) => {
          connection = undefined;
          lastFailure = explain(error, baseURL, key);
          throw lastFailure;
        });
      });
    },
  };
}
