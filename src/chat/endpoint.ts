import type { OpenAI } from "openai";
import pLimit from "p-limit";
import { InputError, messageOf } from "../support/errors.js";
import { type ChatApiRequest, chatApiModel } from "./chat-api.js";
import { type ChatModel, RequestFailed } from "./chat-model.js";
import { endpointKey, USUAL_KEY, withoutKey } from "./endpoint-key.js";
import { causeOf, httpUrl, signingFetch } from "./remote/access.js";
import { Caller, type CallSettings, callSettings, type Failure } from "./remote/calls.js";

export interface EndpointOptions extends Partial<CallSettings> {
  /** The API's base, such as `http://localhost:8000/v1`. A URL with no path gets `/v1`. */
  url: string;
  /** May be left out where the server lists exactly one model. */
  model?: string;
  /** Whether the model is to think. Without it, the server decides. */
  thinking?: boolean;
  /** Is told when the model refuses a setting that bears on its answers. */
  warn?(message: string): void;
}

export interface EndpointModel extends ChatModel {
  /** The model's name, which the server is asked for if none was given. */
  name(): Promise<string>;
}

export function baseUrl(url: string): string {
  const advice = "The endpoint must be a URL such as http://localhost:8000/v1. A key goes in OPENAI_API_KEY.";
  const { origin, pathname } = httpUrl(url, advice);
  return origin + (pathname.replace(/\/(?:chat\/completions\/?)?$/, "") || "/v1");
}

/** The headers that the client fills from the environment. They are for OpenAI, and may hold keys. */
function openAiHeaders(): string[] {
  const custom = process.env.OPENAI_CUSTOM_HEADERS?.match(/^[^:\n]+(?=:)/gm) ?? [];
  return ["OpenAI-Organization", "OpenAI-Project", ...custom.map((name) => name.trim())];
}

/**
 * Node's `fetch` gives up after five silent minutes, whatever the request's own time-out. This lifts that limit, and
 * keeps the process's connections and proxy. It knows the dispatchers of undici up to version 7.
 */
const PATIENT = Number.parseInt(process.versions.undici ?? "", 10) <= 7 && {
  dispatcher: {
    dispatch: (options: object, handler: unknown) =>
      Reflect.get(globalThis, Symbol.for("undici.globalDispatcher.1")).dispatch(
        { ...options, headersTimeout: 0, bodyTimeout: 0 },
        handler,
      ),
  },
};

export async function openClient(baseURL: string, key: string | undefined): Promise<OpenAI> {
  const { OpenAI } = await import("openai");
  const withheld = new URL(baseURL).hostname === "api.openai.com" ? [] : openAiHeaders();
  const defaultHeaders = {
    ...Object.fromEntries(withheld.map((name) => [name.toLowerCase(), null])),
    // The client insists on a key. Local servers need none, so its header is dropped.
    authorization: key ? `Bearer ${key}` : null,
  };
  return new OpenAI({ baseURL, apiKey: key ?? "none", defaultHeaders, logLevel: "off", fetch: await signingFetch() });
}

async function onlyModel(client: OpenAI, timeout: number): Promise<string> {
  const names = (await client.models.list({ timeout })).data.map(({ id }) => id);
  if (names.length === 1) return names[0]!;
  throw new InputError(
    `${client.baseURL} lists ${names.length} models ${JSON.stringify(names.slice(0, 5))}. Name the one to use.`,
  );
}

function failureOf(error: unknown): Failure {
  const { status = 0, headers, retryAfter } = error as Failure & { headers?: Headers };
  const header = headers?.get("retry-after") ?? "";
  const waits = [
    Number.parseFloat(headers?.get("retry-after-ms") ?? "") / 1000,
    /^[\d.]+$/.test(header) ? Number(header) : Math.max(0, Date.parse(header) - Date.now()) / 1000,
  ];
  return { status, retryAfter: retryAfter ?? waits.find((seconds) => seconds >= 0) };
}

/** One line, without the key. It is an InputError where the URL, key or model is at fault. */
export function explainEndpoint(error: unknown, base: string, key: string | undefined, keyName = USUAL_KEY): Error {
  if (error instanceof InputError) return error;
  const failure = failureOf(error);
  const message = `The endpoint ${base} failed: ${causeOf(error, [key])}`;
  const isTheirs = [408, 429].includes(failure.status!) || failure.status! >= 500;
  if (isTheirs || [400, 409, 413, 422].includes(failure.status!))
    return Object.assign(new RequestFailed(message, isTheirs, failure.status), failure);
  const advice = `Check its URL, the model's name and ${keyName}.`;
  return Object.assign(new InputError(`${message}. ${advice}`), failure);
}

/** The fields that some models refuse, and how a refusal names each. */
const REFUSABLE = {
  max_tokens: /max_completion_tokens|unsupported.*max_tokens/i,
  temperature: /temperature/i,
  chat_template_kwargs: /chat_template_kwargs|enable_thinking/i,
  seed: /\bseed\b/i,
  response_format: /response_format|json_schema/i,
};
type Refusable = keyof typeof REFUSABLE;

function without(request: ChatApiRequest, refused: ReadonlySet<Refusable>): ChatApiRequest {
  const rest = { ...request, ...(refused.has("max_tokens") && { max_completion_tokens: request.max_tokens }) };
  for (const field of refused) delete rest[field];
  return rest;
}

function refusedField(error: unknown, request: ChatApiRequest): Refusable | undefined {
  const { status, param } = error as { status?: number; param?: string };
  if (status !== 400 && status !== 422) return undefined;
  const text = `${messageOf(error)} ${param ?? ""}`;
  return (Object.keys(REFUSABLE) as Refusable[]).find((field) => field in request && REFUSABLE[field].test(text));
}

/** A model behind an OpenAI-compatible API. It has no cache: every reply is the model's own, now. */
export function endpointModel({ url, model, warn, thinking, ...given }: EndpointOptions): EndpointModel {
  const settings = callSettings.parse(given);
  const baseURL = baseUrl(url);
  const key = endpointKey(settings.key_env);
  const caller = new Caller(settings);
  const timeout = Math.ceil(1000 * settings.timeout_seconds);
  const refused = new Set<Refusable>();
  let connection: ReturnType<typeof connect> | undefined;

  async function connect() {
    const client = await openClient(baseURL, key);
    return { client, name: model ?? (await onlyModel(client, timeout)) };
  }

  function connected() {
    connection ??= connect();
    return connection;
  }

  function explain(error: unknown): Error {
    connection = undefined;
    return explainEndpoint(error, baseURL, key, settings.key_env ?? "key_env");
  }

  /** A refusal is remembered only once the request has succeeded without the field, as errors may quote any field. */
  async function send(whole: ChatApiRequest, signal: AbortSignal, omitted: ReadonlySet<Refusable>) {
    const { client, name } = await connected();
    const request = without(whole, omitted);
    try {
      const options = { signal, timeout: timeout + 1000, maxRetries: 0, fetchOptions: { ...PATIENT } as never };
      const response = await client.chat.completions.create({ model: name, ...request }, options);
      if (omitted.has("temperature") && !refused.has("temperature"))
        warn?.(`${name} refuses a temperature, so it answers at its own, and may answer differently each time.`);
      for (const field of omitted) refused.add(field);
      return withoutKey(response, key);
    } catch (error) {
      const field = refusedField(error, request);
      if (field) return send(whole, signal, new Set([...omitted, field]));
      throw Object.assign(new Error(causeOf(error, [key])), failureOf(error));
    }
  }

  const { reply } = chatApiModel({
    limit: pLimit(settings.concurrency),
    async complete(request, _messages, { schema, signal: outer }) {
      await connected();
      const format = schema && { type: "json_schema" as const, json_schema: { name: "reply", strict: true, schema } };
      const whole = { ...request, ...(format && { response_format: format }) };
      return caller.call(async ({ signal, answered }) => {
        const response: Partial<OpenAI.ChatCompletion> | null = await send(whole, signal, new Set(refused));
        answered(response?.usage?.prompt_tokens, response?.usage?.completion_tokens);
        return response;
      }, outer);
    },
    explain,
    thinking,
  });
  return {
    reply,
    meter: () => caller.meter(),
    name: async () => model ?? (await connected().catch((error) => Promise.reject(explain(error)))).name,
  };
}
