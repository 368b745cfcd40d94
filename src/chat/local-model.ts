/** A model that runs in this process: on the engine, with or without an adapter, or as an ONNX graph. */
import type { DeviceSettings } from "../engine/device/open.js";
import { type OnnxFiles, openOnnx } from "../engine/model/files/onnx.js";
import type { ModelFiles } from "../engine/model/files/open.js";
import { shapeOf } from "../engine/model/types.js";
import { Engine } from "../engine/sampling/engine.js";
import { planMemory, type Workload } from "../engine/sampling/memory-plan.js";
import { InputError } from "../support/errors.js";
import type { Observer } from "../support/observer.js";
import { readAdapterFor, warnIfMerged } from "./adapter-base.js";
import type { ChatModel } from "./chat-model.js";
import { engineModel } from "./engine-model.js";
import { openOnnxSampler } from "./onnx/sampler.js";
import type { LocalSpec } from "./settings.js";
import { openModelFiles, startDevice, stoppable } from "./setup.js";
import { weigher } from "./weigher.js";

export type LocalFiles = ModelFiles | OnnxFiles;

/** The work that a local model plans its memory for. With `training`, it can weigh replies too. */
export type Size = Pick<Workload, "sequenceTokens" | "replies" | "training" | "taken">;

/** Opens a model that will only sample. */
export async function openForSampling(
  { model, adapter, chat_template: chatTemplate }: LocalSpec,
  observer: Observer,
): Promise<LocalFiles> {
  const onnx = await openOnnx(model, { chatTemplate });
  if (onnx && adapter !== undefined) {
    throw new InputError(`${model} is an ONNX model, which takes no adapter. Export the adapter's run as ONNX.`);
  }
  return onnx ?? openModelFiles(model, observer, { adapter, chatTemplate });
}

export interface InferenceJob {
  files: LocalFiles;
  /** A PEFT adapter's folder. */
  adapter: string | undefined;
  thinking: boolean;
  workload: Size;
  settings: DeviceSettings;
  observer: Observer;
  /** Once it fires, replies reject with its reason. */
  signal?: AbortSignal;
}

export interface LoadedModel {
  model: ChatModel;
  /** The bytes that it holds on its device. */
  memory: Workload["taken"];
  close(): Promise<void>;
}

export async function loadLocalModel(job: InferenceJob): Promise<LoadedModel> {
  const { files, settings, observer, signal, thinking } = job;
  if ("graph" in files) {
    const sampler = await openOnnxSampler(files, { ...settings, signal });
    return { model: engineModel(sampler, files.chat, thinking), memory: {}, close: () => sampler.close() };
  }
  const { precision } = settings;
  await warnIfMerged(files, precision, observer);
  const weights =
    job.adapter === undefined ? undefined : await readAdapterFor(job.adapter, files.architecture, precision, observer);
  const device = await startDevice(settings, observer);
  try {
    const workload = { ...job.workload, lora: weights && shapeOf(weights) };
    const plan = planMemory(files.architecture, workload, device.info, settings);
    const engine = await Engine.load(signal ? stoppable(device, signal) : device, files, plan, observer);
    const adapter = weights && (await engine.adapter(weights));
    const model = engineModel(engine.sampler(adapter), files.chat, thinking);
    if (plan.passes) model.weigh = weigher(engine.passes, adapter, files.chat);
    return { model, memory: { [device.info.kind]: plan.bytes.total }, close: () => device.close() };
  } catch (error) {
    await device.close();
    throw error;
  }
}
