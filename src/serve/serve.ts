/** Serves a model over HTTP. The server's libraries are loaded only when one is started. */
import { openModel, USUAL_CONTEXT } from "../chat/open.js";
import { warnIfUnfilled } from "../chat/trained-prompt.js";
import type { PromptSettings } from "../data/prompt.js";
import { InputError } from "../support/errors.js";
import { hideKeys } from "../support/masking.js";
import type { Observer } from "../support/observer.js";
import { isLoopback } from "../support/proxy.js";
import { validated } from "../support/validate.js";
import { fingerprintOf } from "./fingerprint.js";
import { type ServeSettings, serveSettings } from "./settings.js";

export type { ServeSettings };

export interface Server {
  /** Such as `http://127.0.0.1:8000`. OpenAI's API is under `/v1`. */
  url: string;
  /** What clients call the model. */
  name: string;
  /** Ends the requests that are under way, and frees the port and the device. */
  close(): Promise<void>;
}

function describePrompt({ system, template, thinking }: PromptSettings): string {
  return [
    system === null || system === "auto" ? "no system prompt" : `the system prompt ${JSON.stringify(system)}`,
    ...(template === "{{question}}" ? [] : [`the template ${JSON.stringify(template)}`]),
    `thinking ${thinking ? "on" : "off"}`,
  ].join(", ");
}

/** Loads a model, and resolves once it is being served. */
export async function serve(input: ServeSettings, { observer = {} }: { observer?: Observer } = {}): Promise<Server> {
  const api_key = input?.api_key ?? (process.env.RL_TRAIN_API_KEY?.trim() || undefined);
  const settings = validated(serveSettings, { ...input, api_key }, "serve");
  hideKeys([api_key]);
  const { model, adapter, host, name = adapter ?? model, description } = settings;
  if (api_key === undefined && !isLoopback(host))
    throw new InputError(`Other machines could reach a server on ${host}, so it needs a key. Set RL_TRAIN_API_KEY.`);
  const [{ DidGate }, { listen }, { Service }] = await Promise.all([
    import("./did-gate.js"),
    import("./http.js"),
    import("./service.js"),
  ]);
  const dids = settings.allow_dids.length > 0 ? await DidGate.open(settings, observer) : undefined;

  const { system, template, thinking, max_batch: batch, max_queue: queue } = settings;
  const options = { prompt: { system, template, thinking }, hardware: settings, observer };
  const opened = await openModel({ model, adapter, chat_template: settings.chat_template }, options);
  try {
    const { prompt } = opened;
    const { chat, architecture } = opened.files!;
    const { context = Math.min(USUAL_CONTEXT, architecture.maxPositions) } = settings;
    if (context > architecture.maxPositions)
      throw new InputError(`${model} has room for ${architecture.maxPositions} tokens, not ${context}. Lower context.`);
    // A template that cannot think is refused now, and not in every request.
    chat.encodePrompt([{ role: "user", content: "" }], { thinking: prompt.thinking });
    warnIfUnfilled(prompt.template, observer);
    await opened.load(() => ({ sequenceTokens: context, replies: batch }));

    const served = { name, description, aliases: [model], chat, vocab: architecture.vocab, context, batch, queue };
    const fingerprint = await fingerprintOf(opened, adapter);
    const defaults = { ...prompt, continues: opened.continues };
    const service = new Service({ ...served, fingerprint, defaults, sample: opened.sample! }, observer);
    const listening = await listen(service, settings, dids, observer);
    observer.info?.(`Serving ${name} with ${describePrompt(prompt)}, ${context} tokens of context.`);
    let closed: Promise<void> | undefined;
    const close = () => {
      closed ??= listening.close().finally(opened.close);
      return closed;
    };
    return { url: listening.url, name, close };
  } catch (error) {
    await opened.close();
    throw error;
  }
}
