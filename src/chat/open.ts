/** Opens any model for asking. Every command that asks a model, other than one that it trains, gets it here. */
import { setMaxListeners } from "node:events";
import { type PromptSettings, promptSettings } from "../data/prompt.js";
import { type DeviceSettings, deviceSettings } from "../engine/device/open.js";
import type { TrainedPrompt } from "../engine/model/files/trained-prompt.js";
import { defined } from "../support/defined.js";
import type { Observer } from "../support/observer.js";
import { validated } from "../support/validate.js";
import { a2aModel } from "./a2a-model.js";
import type { ChatModel } from "./chat-model.js";
import { endpointModel } from "./endpoint.js";
import { type LoadedModel, type LocalFiles, loadLocalModel, openForSampling, type Size } from "./local-model.js";
import { serverPoolModel } from "./server-pool.js";
import type { LocalSpec } from "./settings.js";
import { checkSpec, type ModelSpec } from "./spec.js";
import { trainedPromptOf } from "./trained-prompt.js";

export interface OpenOptions {
  /** Only what the user set. It wins over the prompt that the model was trained with. */
  prompt?: Partial<PromptSettings>;
  /** Unless `prompt.thinking` is set, leaves it to an endpoint whether it thinks. */
  ownThinking?: boolean;
  /** Where a local model runs. Other keys are passed over, so a whole config will do. */
  hardware?: Partial<DeviceSettings>;
  observer?: Observer;
  /** Once it fires, replies reject with its reason. */
  signal?: AbortSignal;
}

/** A reply rejects with `RequestFailed` if only that request has failed. After any other error, none will succeed. */
export interface OpenModel extends ChatModel {
  /** The model's name, or else its address. Only an endpoint whose model was not named is asked for it. */
  name(): Promise<string>;
  /** How it is to be asked: as the user set it, or else as it was trained, or else by the defaults. */
  readonly prompt: PromptSettings;
  /** Whether it was trained on the requests of a user's agent, each of which went on from the ids sampled before. */
  readonly continues?: boolean;
  /** Present for a local model. */
  readonly files?: LocalFiles;
  /** What a loaded model holds, for the plan of another that shares its device. */
  readonly memory: Size["taken"];
  /**
   * Loads a local model's weights, once, with memory for the work that `size` measures. That gives it `sample`,
   * `precision` and perhaps `weigh`. A model that is asked before this loads itself. Other kinds have nothing to load.
   */
  load(size?: (files: LocalFiles) => Size): Promise<void>;
  /** Ends the replies that are under way, and frees the device. */
  close(): Promise<void>;
}

/** The tokens of a prompt and its reply that a local model has room for, where nothing is known of its work. */
export const USUAL_CONTEXT = 4096;

function usualSize({ architecture }: LocalFiles): Size {
  return { sequenceTokens: Math.min(USUAL_CONTEXT, architecture.maxPositions), replies: 16 };
}

/** Each of `layers` wins over those before it, in what it defines. */
function promptOf(...layers: (TrainedPrompt | undefined)[]): PromptSettings {
  return validated(promptSettings, Object.assign({}, ...layers.map((layer) => defined(layer ?? {}))), "prompt");
}

type Opening = OpenOptions & { observer: Observer; signal: AbortSignal };

async function openLocal(spec: LocalSpec, options: Opening): Promise<OpenModel> {
  const { observer, signal } = options;
  const { adapter } = spec;
  const settings = validated(deviceSettings.strip(), options.hardware ?? {}, "openModel");
  const files = await openForSampling(spec, observer);
  const { continues, ...trained } = await trainedPromptOf(files.dir, adapter);
  const prompt = promptOf(trained, options.prompt);
  let loading: Promise<LoadedModel> | undefined;
  let loaded: ChatModel | undefined;
  const opened: OpenModel = {
    name: async () => spec.model,
    prompt,
    continues,
    files,
    memory: {},
    async load(size = usualSize) {
      signal.throwIfAborted();
      const { thinking } = prompt;
      loading ??= loadLocalModel({ files, adapter, thinking, workload: size(files), settings, observer, signal });
      const { model, memory } = await loading;
      const { reply: _, ...abilities } = model;
      Object.assign(opened, abilities, { memory });
      loaded = model;
    },
    async reply(messages, asked) {
      if (!loaded) await opened.load();
      signal.throwIfAborted();
      return loaded!.reply(messages, asked);
    },
    close: async () => (await loading?.catch(() => undefined))?.close(),
  };
  return opened;
}

/** `model` with nothing to load or free. */
function ready(model: ChatModel, name: OpenModel["name"], { prompt, signal }: Opening): OpenModel {
  return {
    name,
    prompt: promptOf(prompt),
    memory: {},
    precision: model.precision,
    batch: model.batch,
    tokens: model.tokens,
    release: model.release?.bind(model),
    sample: model.sample?.bind(model),
    weigh: model.weigh?.bind(model),
    meter: model.meter?.bind(model),
    async reply(messages, options) {
      signal.throwIfAborted();
      return model.reply(messages, { ...options, signal: AbortSignal.any([signal, options.signal ?? signal]) });
    },
    load: async () => {},
    close: async () => {},
  };
}

async function openKind(spec: ModelSpec, options: Opening): Promise<OpenModel> {
  const warn = (message: string) => options.observer.warn?.(message);
  if ("chatModel" in spec) return ready(spec.chatModel, async () => "your own model", options);
  if ("endpoint" in spec) {
    const { endpoint: url, ...settings } = spec;
    const thinking = options.prompt?.thinking ?? (options.ownThinking ? undefined : "auto");
    const model = endpointModel({ url, ...settings, thinking, warn });
    return ready(model, model.name, options);
  }
  // These are served by rl-train, if they take the setting at all, and so think as they were trained unless told.
  const thinking = options.prompt?.thinking;
  if ("agent" in spec) return ready(a2aModel({ url: spec.agent, thinking }), async () => spec.agent, options);
  if ("servers" in spec) {
    const { servers: urls, model } = spec;
    return ready(serverPoolModel({ urls, model, thinking, warn }), async () => model ?? urls[0]!, options);
  }
  return openLocal(spec, options);
}

/** Opens a model, which must be closed. A hub model is downloaded now, but nothing is loaded or asked yet. */
export async function openModel(spec: ModelSpec, options: OpenOptions = {}): Promise<OpenModel> {
  checkSpec(spec, "openModel");
  const closing = new AbortController();
  const signal = AbortSignal.any([closing.signal, options.signal ?? closing.signal]);
  setMaxListeners(0, signal);
  const model = await openKind(spec, { ...options, observer: options.observer ?? {}, signal });
  const free = model.close;
  let closed: Promise<void> | undefined;
  model.close = () => {
    closing.abort(new Error("The model has been closed."));
    closed ??= free();
    return closed;
  };
  return model;
}
