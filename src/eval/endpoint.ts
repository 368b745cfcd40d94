import type { OpenAI } from "openai";
import pLimit from "p-limit";
import type { ChatModel } from "../envs/chat-model.js";
import { causeOf, httpUrl, signingFetch } from "../envs/remote/access.js";
import { InputError } from "../support/errors.js";
import { chatApiModel } from "./chat-api.js";

export interface EndpointOptions {
  /** The API's base, such as `http://localhost:8000/v1`. A URL with no path gets `/v1`. */
  url: string;
  /** May be left out where the server lists exactly one model. */
  model?: string;
  /** The most requests at once. */
  concurrency?: number;
}

export const endpointKey = () => process.env.OPENAI_API_KEY?.trim() || undefined;

function baseUrl(url: string): string {
  const advice = "The endpoint must be a URL such as http://localhost:8000/v1. A key goes in OPENAI_API_KEY.";
  const { origin, pathname } = httpUrl(url, advice);
  return origin + (pathname.replace(/\/(?:chat\/completions\/?)?$/, "") || "/v1");
}

export async function openClient(baseURL: string, key: string | undefined): Promise<OpenAI> {
  const { OpenAI } = await import("openai");
  // The client insists on a key. Local servers need none, so its header is dropped.
  const defaultHeaders = key ? {} : { Authorization: null };
  return new OpenAI({ baseURL, apiKey: key ?? "none", defaultHeaders, logLevel: "off", fetch: await signingFetch() });
}

async function onlyModel(client: OpenAI): Promise<string> {
  const names = (await client.models.list()).data.map(({ id }) => id);
  if (names.length === 1) return names[0]!;
  throw new InputError(
    `${client.baseURL} lists ${names.length} models ${JSON.stringify(names.slice(0, 5))}. Name the one to use.`,
  );
}

/** One line, without the key. It is an InputError where the URL, key or model is at fault. */
export function explainEndpoint(error: unknown, base: string, key: string | undefined): Error {
  if (error instanceof InputError) return error;
  const cause = causeOf(error, [key]);
  const { status = 0 } = error as { status?: number };
  if (status === 429 || status >= 500) return new Error(`The endpoint ${base} failed: ${cause}`);
  return new InputError(`The endpoint ${base} failed: ${cause}. Check its URL, the model's name and OPENAI_API_KEY.`);
}

/** A model behind an OpenAI-compatible API. The key, if it needs one, is read from OPENAI_API_KEY. */
export function endpointModel({ url, model, concurrency = 8 }: EndpointOptions): ChatModel {
  const baseURL = baseUrl(url);
  const key = endpointKey();
  let connection: ReturnType<typeof connect> | undefined;

  async function connect() {
    const client = await openClient(baseURL, key);
    return { client, name: model ?? (await onlyModel(client)) };
  }

  return chatApiModel({
    limit: pLimit(concurrency),
    async complete(request) {
      connection ??= connect();
      const { client, name } = await connection;
      return client.chat.completions.create({ model: name, ...request });
    },
    explain(error) {
      connection = undefined;
      return explainEndpoint(error, baseURL, key);
    },
  });
}
