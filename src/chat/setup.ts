/** Opens the model and the device for any command, and says what is happening. */

import { describeLibrary, type OnBuild } from "../engine/device/build.js";
import type { Device } from "../engine/device/device.js";
import { type DeviceSettings, openDevice } from "../engine/device/open.js";
import { profiled } from "../engine/device/profile.js";
import { type OnnxFiles, openOnnx } from "../engine/model/files/onnx.js";
import { type ModelFiles, openModelFolder } from "../engine/model/files/open.js";
import { isExport, openChat } from "../engine/model/files/text-files.js";
import { shapeOf } from "../engine/model/types.js";
import { Engine } from "../engine/sampling/engine.js";
import { planMemory, type Workload } from "../engine/sampling/memory-plan.js";
import { InputError } from "../support/errors.js";
import { downloadProgress, type Observer } from "../support/observer.js";
import { readAdapterFor, warnIfMerged } from "./adapter-base.js";
import type { ChatModel } from "./chat-model.js";
import { engineModel } from "./engine-model.js";
import { withOnnxSampler } from "./onnx/sampler.js";
import { weigher } from "./weigher.js";

export function openModelFiles(name: string, observer: Observer): Promise<ModelFiles> {
  return openModelFolder(name, { onProgress: downloadProgress(observer, name) });
}

/**
 * Opens a model that will only sample, which may be an ONNX folder. An `adapter` that rl-train exported brings its own
 * chat template, and so its run's prompt.
 */
export async function openForSampling(
  { model, adapter }: { model: string; adapter?: string },
  observer: Observer,
): Promise<ModelFiles | OnnxFiles> {
  const onnx = await openOnnx(model);
  if (onnx && adapter !== undefined) {
    throw new InputError(`${model} is an ONNX model, which takes no adapter. Export the adapter's run as ONNX.`);
  }
  const files = onnx ?? (await openModelFiles(model, observer));
  if (adapter === undefined || !(await isExport(adapter))) return files;
  return { ...files, ...(await openChat(adapter, files.architecture, files.stopTokens)) };
}

export function announceBuild(observer: Observer): OnBuild {
  return (library) => observer.info?.(`Compiling the ${describeLibrary(library)}, once.`);
}

/** Lends `work` a device, and closes it afterwards. */
export async function withDevice<T>(
  settings: DeviceSettings,
  observer: Observer,
  work: (device: Device) => Promise<T>,
): Promise<T> {
  const { device: opened, reason } = await openDevice(settings, announceBuild(observer));
  const device = observer.profile ? profiled(opened, (profile) => observer.profile?.(profile)) : opened;
  try {
    observer.info?.(`Device: ${device.info.description}, ${settings.precision}; ${reason}.`);
    return await work(device);
  } finally {
    await device.close();
  }
}

/** A device that starts no more programs once `signal` has fired. Its buffers can still be read for a checkpoint. */
export function stoppable(device: Device, signal: AbortSignal): Device {
  return {
    ...device,
    run: (program, options) => (signal.aborted ? Promise.reject(signal.reason) : device.run(program, options)),
  };
}

export interface InferenceJob {
  files: ModelFiles | OnnxFiles;
  /** A PEFT adapter's folder. */
  adapter: string | undefined;
  thinking: boolean;
  workload: Pick<Workload, "sequenceTokens" | "replies" | "training" | "taken">;
  settings: DeviceSettings;
  observer: Observer;
  /** Once it fires, replies reject with its reason. */
  signal?: AbortSignal;
}

/** Lends `work` a model that samples, and says what memory it holds. With `training` in its workload, it weighs too. */
export async function withChatModel<T>(
  job: InferenceJob,
  work: (model: ChatModel, memory: Workload["taken"]) => Promise<T>,
): Promise<T> {
  const { files, settings } = job;
  if ("graph" in files) {
    return withOnnxSampler(files, { ...settings, signal: job.signal }, (sampler) =>
      work(engineModel(sampler, files.chat, job.thinking), {}),
    );
  }
  const { precision } = settings;
  await warnIfMerged(files, precision, job.observer);
  const weights =
    job.adapter === undefined
      ? undefined
      : await readAdapterFor(job.adapter, files.architecture, precision, job.observer);
  const lora = weights && shapeOf(weights);
  return withDevice(settings, job.observer, async (device) => {
    const engine = await Engine.load(
      job.signal ? stoppable(device, job.signal) : device,
      files,
      planMemory(files.architecture, { ...job.workload, lora }, device.info, settings),
    );
    const adapter = weights && (await engine.adapter(weights));
    const model = engineModel(engine.sampler(adapter), files.chat, job.thinking);
    if (engine.plan.passes) model.weigh = weigher(engine.passes, adapter, files.chat);
    return work(model, { [device.info.kind]: engine.plan.bytes.total });
  });
}
