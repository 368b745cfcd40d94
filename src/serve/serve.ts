/** Serves a model over HTTP. The server's libraries are loaded only when one is started. */
import { BlockList, isIP } from "node:net";
import type { ChatModel } from "../chat/chat-model.js";
import { openForSampling, withChatModel } from "../chat/setup.js";
import { trainedPrompt } from "../run/folder/trained-prompt.js";
import { InputError } from "../support/errors.js";
import type { Observer } from "../support/observer.js";
import { validated } from "../support/validate.js";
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

const USUAL_CONTEXT = 4096;

function isLoopback(host: string): boolean {
  const loopback = new BlockList();
  loopback.addSubnet("127.0.0.0", 8);
  loopback.addAddress("::1", "ipv6");
  return host === "localhost" || (isIP(host) > 0 && loopback.check(host, isIP(host) === 6 ? "ipv6" : "ipv4"));
}

/** Loads a model, and resolves once it is being served. */
export async function serve(input: ServeSettings, { observer = {} }: { observer?: Observer } = {}): Promise<Server> {
  const api_key = input?.api_key ?? (process.env.RL_TRAIN_API_KEY?.trim() || undefined);
  const settings = validated(serveSettings, { ...input, api_key }, "serve");
  const { model, adapter, host, name = adapter ?? model, description } = settings;
  if (api_key === undefined && !isLoopback(host))
    throw new InputError(`Other machines could reach a server on ${host}, so it needs a key. Set RL_TRAIN_API_KEY.`);
  const [{ DidGate }, { listen }, { Service }] = await Promise.all([
    import("./did-gate.js"),
    import("./http.js"),
    import("./service.js"),
  ]);
  const dids = settings.allow_dids.length > 0 ? await DidGate.open(settings, observer) : undefined;

  const files = await openForSampling(settings, observer);
  const { chat, architecture } = files;
  const { context = Math.min(USUAL_CONTEXT, architecture.maxPositions) } = settings;
  if (context > architecture.maxPositions)
    throw new InputError(`${model} has room for ${architecture.maxPositions} tokens, not ${context}. Lower context.`);
  const trained = await trainedPrompt(files.defaults, adapter, observer);
  const { system = trained.system, thinking = trained.thinking ?? false } = settings;
  // A template that cannot think is refused now, and not in every request.
  chat.encodePrompt([{ role: "user", content: "" }], { thinking });

  const { max_batch: batch, max_queue: queue } = settings;
  const served = { name, description, aliases: [model], chat, vocab: architecture.vocab, context, batch, queue };
  const job = { files, adapter, thinking, workload: { sequenceTokens: context, replies: batch }, settings, observer };
  return new Promise((resolve, reject) => {
    const run = async ({ sample }: ChatModel) => {
      const service = new Service({ ...served, defaults: { system, thinking }, sample: sample! }, observer);
      const { url, close } = await listen(service, settings, dids, observer);
      const prompt = system === undefined ? "no system prompt" : `the system prompt ${JSON.stringify(system)}`;
      observer.info?.(
        `Serving ${name} with ${prompt}, thinking ${thinking ? "on" : "off"}, ${context} tokens of context.`,
      );
      await new Promise<void>((stop) => {
        const end = () => {
          stop();
          return lent;
        };
        resolve({ url, name, close: end });
      });
      await close();
    };
    const lent = withChatModel(job, run);
    lent.catch(reject);
  });
}
