import type { OpenAI } from "openai";
import pLimit from "p-limit";
import { z } from "zod";
import type { ChatModel, Reply, ReplyOptions } from "../envs/chat-model.js";
import type { Message } from "../model/text/chat-format.js";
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

const chatCompletion = z.object({
  choices: z
    .array(z.object({ message: z.object({ content: z.string().nullish() }), finish_reason: z.string().nullish() }))
    .min(1),
  usage: z.object({ completion_tokens: z.number().nullish() }).nullish(),
});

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
  let lastFailure: Error | undefined;

  async function connect() {
    const { OpenAI } = await import("openai");
    // The client insists on a key. Local servers need none, so its header is dropped.
    const defaultHeaders = key ? {} : { Authorization: null };
    const client = new OpenAI({ baseURL, apiKey: key ?? "none", defaultHeaders, logLevel: "off" });
    return { client, name: model ?? (await onlyModel(client)) };
  }

  async function request(messages: readonly Message[], options: ReplyOptions): Promise<Reply> {
    connection ??= connect();
    const { client, name } = await connection;
    const response = chatCompletion.safeParse(
      await client.chat.completions.create({
        model: name,
        messages: [...messages],
        max_tokens: options.maxNewTokens,
        temperature: options.temperature,
        seed: streamWords(options.key)[0] >>> 1,
      }),
    );
    if (!response.success) throw new Error("its reply is not a chat completion");
    const { message, finish_reason } = response.data.choices[0]!;
    return {
      text: message.content ?? "",
      finishReason: finish_reason === "length" ? "length" : "stop",
      tokenCount: response.data.usage?.completion_tokens ?? null,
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
