/** Chooses the device for a run. */
import { existsSync } from "node:fs";
import { z } from "zod";
import { InputError, messageOf } from "../../support/errors.js";
import { gpuOrdinal, ownSeat } from "../ranks/seats.js";
import { type BackendName, type BackendOptions, cpuBackends, openBackend } from "./backends.js";
import { builtLibrary, prebuiltLibrary, probe } from "./build.js";
import type { Device } from "./device.js";
import { cardObstacle, installCuda } from "./nvidia.js";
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

/** In a clone, the tests' emulator can stand in for a card. */
const isEmulated = () => process.env.RL_TRAIN_CUDA_KERNELS === "emulated";

/** A container may have the driver's device and lack its library. With neither, `auto` builds no CUDA kernels. */
export async function hasNvidiaDriver(): Promise<boolean> {
  return isEmulated() || existsSync("/dev/nvidiactl") || (await probe()).nvidiaDriver() !== undefined;
}

/** The fastest CPU back end, or the one that RL_TRAIN_CPU_KERNELS names. */
export async function chosenCpuBackend(): Promise<BackendName> {
  const available = await cpuBackends();
  const asked = process.env.RL_TRAIN_CPU_KERNELS;
  const name = asked ? available.find((each) => each === `cpu-${asked}`) : available[0];
  if (!name) {
    const names = available.map((each) => each.replace("cpu-", "")).join(", ");
    throw new InputError(`RL_TRAIN_CPU_KERNELS is "${asked}", but this processor runs only: ${names}.`);
  }
  return name;
}

async function openCpu(options: BackendOptions): Promise<Device> {
  return openBackend(await chosenCpuBackend(), options);
}

/** Each error names the cause and the remedy. */
async function openGpu(options: BackendOptions): Promise<Device> {
  if (isEmulated()) return openBackend("cuda-emulated", options);
  const driver = (await probe()).nvidiaDriver();
  const obstacle = cardObstacle(driver, gpuOrdinal(ownSeat()));
  if (obstacle) throw new Error(obstacle);
  const library = await builtLibrary("cuda", options.onBuild);
  return openBackend("cuda", options).catch((error) => {
    const setting = library === prebuiltLibrary("cuda") ? "RL_TRAIN_PREBUILT=0" : "CUDAARCHS unset";
    throw new Error(
      `${library} does not run on this card and driver: ${messageOf(error)}. If nvidia-smi shows the card to be free, ` +
        `build it again on this machine, with ${setting} and the toolkit from: ${installCuda(driver)}`,
    );
  });
}

async function cpuInstead(options: BackendOptions, obstacle: string): Promise<ChosenDevice> {
  const device = await openCpu(options);
  const warning = `The GPU is not used, so this runs on the CPU, which is far slower. ${obstacle}`;
  return { device: { ...device, info: { ...device.info, warning } }, reason: "the GPU cannot be used" };
}

export async function openDevice(settings: DeviceSettings, onBuild?: BackendOptions["onBuild"]): Promise<ChosenDevice> {
  const options = { threads: settings.threads ?? undefined, onBuild };
  const isAuto = settings.device === "auto";
  if (settings.device === "cpu") return { device: await openCpu(options), reason: "as asked" };
  if (isAuto && !(await hasNvidiaDriver()))
    return { device: await openCpu(options), reason: "no NVIDIA driver was found" };
  if (settings.precision === "fp32") {
    const obstacle = 'precision "fp32" runs on the CPU only. Use "bf16" with device "cuda".';
    if (isAuto) return cpuInstead(options, `The ${obstacle}`);
    throw new InputError(obstacle);
  }
  try {
    return { device: await openGpu(options), reason: isAuto ? "a GPU is usable" : "as asked" };
  } catch (error) {
    if (isAuto) return cpuInstead(options, messageOf(error));
    throw new InputError(`device is "cuda", but no GPU can be used: ${messageOf(error)}`);
  }
}
