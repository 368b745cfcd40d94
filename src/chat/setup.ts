/** Opens the model and the device for any command, and says what is happening. */

import { describeLibrary, type OnBuild } from "../engine/device/build.js";
import type { Device } from "../engine/device/device.js";
import { type DeviceSettings, openDevice } from "../engine/device/open.js";
import { profiled } from "../engine/device/profile.js";
import { type ModelFiles, openModelFolder } from "../engine/model/files/open.js";
import type { TemplateChoice } from "../engine/model/files/text-files.js";
import { downloadProgress, type Observer } from "../support/observer.js";

export function openModelFiles(name: string, observer: Observer, choice: TemplateChoice = {}): Promise<ModelFiles> {
  return openModelFolder(name, { ...choice, onProgress: downloadProgress(observer, name) });
}

export function announceBuild(observer: Observer): OnBuild {
  return (library) => observer.info?.(`Compiling the ${describeLibrary(library)}, once.`);
}

/** Opens a device, which must be closed. */
export async function startDevice(settings: DeviceSettings, observer: Observer): Promise<Device> {
  const { device, reason } = await openDevice(settings, announceBuild(observer));
  observer.info?.(`Device: ${device.info.description}, ${settings.precision}; ${reason}.`);
  if (device.info.warning) observer.warn?.(device.info.warning);
  return observer.profile ? profiled(device, (profile) => observer.profile?.(profile)) : device;
}

/** Lends `work` a device, and closes it afterwards. */
export async function withDevice<T>(
  settings: DeviceSettings,
  observer: Observer,
  work: (device: Device) => Promise<T>,
): Promise<T> {
  const device = await startDevice(settings, observer);
  try {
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
