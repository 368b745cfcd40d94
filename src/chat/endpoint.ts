import pLimit from "p-limit";
import { z } from "zod";
import { InputError } from "../support/errors.js";
import { TransferError } from "../support/http.js";
import { chatApiModel } from "./chat-api.js";
import type { ChatModel } from "./chat-model.js";
import { endpointKey } from "./endpoint-key.js";
import { type ApiClient, apiClient, bodyOf } from "./openai/client.js";
import { apiFormat, type ChatApiRequest } from "./openai/request.js";
import { type Refusable, refusedPart, THINKING_FIELDS, without } from "./refusable.js";
import { httpUrl } from "./remote/access.js";
import { Caller, type CallSettings, callSettings } from "./remote/calls.js";
import { explainDoom } from "./remote/failures.js";

export interface EndpointOptions extends Partial<CallSettings> {
  /** The API's base, such as `http://localhost:8000/v1`. A URL with no path gets `/v1`. */
  url: string;
  /** May be left out where the server lists exactly one model. */
  model?: string;
  /**
   * Whether the model is to think. Without it, the server decides. "auto" is false, as for a local model, unless the
   * server refuses `chat_template_kwargs`, as OpenAI's and Gemini's do.
   */
  thinking?: boolean | "auto";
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

const modelList = z.object({ data: z.array(z.object({ id: z.string() })) });

async function onlyModel(client: ApiClient, base: string, signal: AbortSignal): Promise<string> {
  const listed = modelList.safeParse(await bodyOf(await client("/models", signal))).data;
  if (!listed) throw new TransferError("it gives no list of its models", { mayPass: false });
  const names = listed.data.map(({ id }) => id);
  if (names.length === 1) return names[0]!;
  throw new InputError(
    `${base} lists ${names.length} models ${JSON.stringify(names.slice(0, 5))}. Name the one to use.`,
  );
}

/** A model behind an OpenAI-compatible API. It has no cache: every reply is the model's own, now. */
export function endpointModel({ url, model, warn, thinking: wish, ...given }: EndpointOptions): EndpointModel {
  const thinking = wish === "auto" ? false : wish;
  const settings = callSettings.parse(given);
  const base = baseUrl(url);
  const key = endpointKey(settings.key_env);
  const client = apiClient(base, key);
  const caller = new Caller(settings);
  const advice = `Check its URL, the model's name and ${settings.key_env ?? "key_env"}.`;
  const remote = { label: `The endpoint ${base}`, advice, key };
  const refused = new Set<Refusable>();
  const warned = new Set<string>();
  let hasAnswered = false;
  let naming = model === undefined ? undefined : Promise.resolve(model);

  function warnOnce(topic: string, message: string): void {
    if (!warned.has(topic)) warn?.(message);
    warned.add(topic);
  }

  function name(): Promise<string> {
    // It has a caller of its own, as it is not one of the calls that usage counts.
    naming ??= new Caller({ ...settings, retries: Math.max(2, settings.retries) })
      .call(({ signal }) => onlyModel(client, base, signal).catch((error) => Promise.reject(TransferError.from(error))))
      .catch((error) => {
        naming = undefined;
        throw Object.assign(explainDoom(error, remote), { mayPass: false });
      });
    return naming;
  }

  /** A refusal is remembered only once the request has succeeded without the part, as errors may quote any field. */
  async function send(whole: ChatApiRequest, signal: AbortSignal, omitted: readonly Refusable[]): Promise<unknown> {
    const [request, model] = [without(whole, omitted), await name()];
    try {
      const body = await bodyOf(await client("/chat/completions", signal, { model, ...request }));
      hasAnswered = true;
      for (const part of omitted) refused.add(part);
      if (refused.has("temperature")) {
        const effect = "so it answers at its own, and may answer differently each time";
        warnOnce("temperature", `${model} refuses a temperature, ${effect}.`);
      }
      if (typeof wish === "boolean" && !THINKING_FIELDS.some((field) => field in request))
        warnOnce("thinking", `${model} refuses to be told whether to think, so prompt.thinking has no effect on it.`);
      return body;
    } catch (error) {
      const part = error instanceof TransferError && refusedPart(error, request, hasAnswered);
      if (!part) throw error;
      const parts = wish === "auto" && part === "chat_template_kwargs" ? THINKING_FIELDS : [part];
      return send(whole, signal, [...omitted, ...parts]);
    }
  }

  const { reply } = chatApiModel({
    ...remote,
    caller,
    thinking,
    limit: pLimit(settings.concurrency),
    complete(request, _messages, options) {
      const effort = thinking === false && { reasoning_effort: "none" as const };
      return send({ ...request, ...effort, ...apiFormat(options) }, options.signal, [...refused]);
    },
    onCompletion({ reply, hasReasoned }) {
      if (thinking !== false || !(hasReasoned || /^\s*<think>\s*[^\s<]/.test(reply.text))) return;
      const [fault, cure] =
        wish === "auto" && refused.has("chat_template_kwargs")
          ? ["which a local model by default does not", "Set prompt.thinking to false to tell it not to, or"]
          : [
              "though prompt.thinking is false and it was told so",
              "Turn thinking off on the server, or set prompt.thinking",
            ];
      warnOnce("thinking", `The model at ${base} thinks, ${fault}. ${cure} to true and raise the token limit.`);
    },
  });
  return { reply, name, batch: settings.concurrency, meter: () => caller.meter() };
}
