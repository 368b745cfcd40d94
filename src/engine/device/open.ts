/** Chooses the device for a run. */
import { existsSync } from "node:fs";
import { z } from "zod";
import { InputError, messageOf } from "../../support/errors.js";
import { type BackendOptions, cpuBackends, openBackend } from "./backends.js";
import type { Device } from "./device.js";
import { QUANTISATIONS, type Quantisation } from "./tensor.js";

export const PRECISIONS = ["bf16", "fp32", ...QUANTISATIONS] as const;

export const deviceSettings = z.strictObject({
  device: z
    .enum(["auto", "cpu", "cuda"])
    .default("auto")
    .describe("`auto` takes a usable NVIDIA GPU, or else the CPU."),
  precision: z
    .enum(PRECISIONS)
    .default("bf16")
    .describe(
      "The type of weights and activations. `int8` and `nf4` quantise the frozen weights to 8 or 4 bits, with bf16 activations. `fp32` runs on the CPU only.",
    ),
  threads: z.int().min(1).max(1024).nullable().default(null).describe("CPU threads. null is one per physical core."),
  memory_budget: z
    .number()
    .positive()
    .nullable()
    .default(null)
    .describe("The most device memory to use, in GiB, and never more than is free. null is 80% of what is free."),
});
export type DeviceSettings = z.output<typeof deviceSettings>;
export type Precision = DeviceSettings["precision"];

export function quantisationOf(precision: Precision): Quantisation | undefined {
  return QUANTISATIONS.find((form) => form === precision);
}

export interface ChosenDevice {
  device: Device;
  /** Why this device, in a few words. */
  reason: string;
}

/** Whether the system shows an NVIDIA GPU, natively or through WSL. Without one, `auto` builds no CUDA kernels. */
export function hasNvidiaDriver(): boolean {
  return ["/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1"].some((path) => existsSync(path));
}

async function openCpu(options: BackendOptions): Promise<Device> {
  const available = await cpuBackends();
  const asked = process.env.RL_TRAIN_CPU_KERNELS;
  const name = asked ? available.find((each) => each === `cpu-${asked}`) : available[0];
  if (!name) {
    const names = available.map((each) => each.replace("cpu-", "")).join(", ");
    throw new InputError(`RL_TRAIN_CPU_KERNELS is "${asked}", but this processor runs only: ${names}.`);
  }
  return openBackend(name, options);
}

export async function openDevice(settings: DeviceSettings, onBuild?: BackendOptions["onBuild"]): Promise<ChosenDevice> {
  const options = { threads: settings.threads ?? undefined, onBuild };
  const cpu = async (reason: string) => ({ device: await openCpu(options), reason });
  if (settings.device === "cpu") return cpu("as asked");
  if (settings.precision === "fp32") {
    if (settings.device === "auto") return cpu("fp32 runs on the CPU only");
    throw new InputError('precision "fp32" runs on the CPU only. Use "bf16" with device "cuda".');
  }
  if (settings.device === "auto" && !hasNvidiaDriver()) return cpu("no NVIDIA driver was found");
  try {
    return {
      device: await openBackend("cuda", options),
      reason: settings.device === "auto" ? "a GPU is usable" : "as asked",
    };
  } catch (error) {
    if (settings.device === "auto") return cpu(`the GPU cannot be used: ${messageOf(error)}`);
    throw new InputError(`device is "cuda", but no GPU can be used: ${messageOf(error)}`);
  }
}
