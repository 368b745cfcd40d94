/** Checks that this machine can run rl-train, and gives the command that mends what it cannot. */

import { withDevice } from "../../chat/setup.js";
import { builtLibrary, prebuiltLibrary, probe } from "../../engine/device/build.js";
import { loadCublas, NoCublasError } from "../../engine/device/cublas.js";
import { cardObstacle } from "../../engine/device/nvidia.js";
import { chosenCpuBackend, deviceSettings, hasNvidiaDriver } from "../../engine/device/open.js";
import { OWN_PLATFORM } from "../../engine/device/prebuilt.js";
import { buildTools, findNvcc } from "../../engine/device/toolchain.js";
import { describeVerdict, retestCard } from "../../engine/self-test/self-test.js";
import { messageOf } from "../../support/errors.js";
import { formatBytes } from "../../support/numbers.js";
import type { Observer } from "../../support/observer.js";
import { groupAdvantages } from "../../train/advantages.js";

export interface Check {
  name: string;
  /** `absent` is something optional that this machine lacks. */
  status: "ok" | "absent" | "failed";
  detail: string;
  /** A command that mends it. */
  fix?: string;
}

function nodeCheck(): Check {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  if (major > 20 || (major === 20 && minor >= 19)) return { name: "Node.js", status: "ok", detail: process.version };
  return { name: "Node.js", status: "failed", detail: `${process.version} is older than 20.19`, fix: "nvm install 22" };
}

/** Builds the device's kernels if need be, and runs one. A warning of the device's becomes the check's detail. */
async function deviceCheck(name: string, device: "cpu" | "auto", observer: Observer): Promise<Check> {
  const quiet = { info: (message: string) => observer.info?.(message) };
  try {
    return await withDevice(deviceSettings.parse({ device }), quiet, async (opened) => {
      const { warning, description, freeBytes } = opened.info;
      if (warning) throw new Error(warning);
      const [advantages] = await groupAdvantages(opened, [[1, 0]], false);
      if (advantages![0] !== 0.5) throw new Error("a test kernel gave a wrong result");
      return { name, status: "ok", detail: `${description}, ${formatBytes(freeBytes)} free` };
    });
  } catch (error) {
    return { name, status: "failed", detail: messageOf(error) };
  }
}

async function selfTestCheck(observer: Observer): Promise<Check> {
  const name = "GPU self-test";
  observer.info?.("Testing the GPU against the CPU.");
  try {
    const verdict = await withDevice(deviceSettings.parse({ device: "cuda" }), {}, ({ card, info }) =>
      retestCard(card!, info.threads),
    );
    return { name, status: "ok", detail: describeVerdict(verdict) };
  } catch (error) {
    return { name, status: "failed", detail: messageOf(error) };
  }
}

/** What the CUDA kernels need besides the driver: cuBLASLt if the package has them, and else a toolkit. */
async function cudaCheck(gpu: Check): Promise<Check> {
  if (!prebuiltLibrary("cuda")) {
    const nvcc = findNvcc();
    return { name: "CUDA toolkit", status: nvcc ? "ok" : "absent", detail: nvcc ?? "nvcc was not found" };
  }
  try {
    return { name: "cuBLASLt", status: "ok", detail: loadCublas(await probe()) };
  } catch (error) {
    if (!(error instanceof NoCublasError)) throw error;
    // Kernels that were compiled here have their toolkit's.
    if (gpu.status === "ok") return { name: "cuBLASLt", status: "ok", detail: "the CUDA toolkit's" };
    return { name: "cuBLASLt", status: "failed", detail: "none that fits was found", fix: error.fix };
  }
}

async function gpuChecks(observer: Observer): Promise<Check[]> {
  // Looking for the driver takes the CPU's probe. If that does not compile, the CPU's check says why.
  const hasDriver = await hasNvidiaDriver().catch(() => undefined);
  if (!hasDriver) {
    const detail = hasDriver === false ? "no NVIDIA driver was found, so runs use the CPU" : "not checked";
    return [{ name: "GPU", status: "absent", detail }];
  }
  const gpu = await deviceCheck("GPU", "auto", observer);
  // No library would help a card or a driver that cannot be used.
  const isUsable = !cardObstacle((await probe()).nvidiaDriver(), 0);
  return [
    ...(isUsable ? [await cudaCheck(gpu)] : []),
    gpu,
    ...(gpu.status === "ok" ? [await selfTestCheck(observer)] : []),
  ];
}

/** Where the package's own kernels ran, no compiler is needed. */
async function kernelChecks(cpu: Check): Promise<Check[]> {
  const library = cpu.status === "ok" && (await chosenCpuBackend());
  if (library && prebuiltLibrary(library) && prebuiltLibrary(library) === (await builtLibrary(library))) {
    return [{ name: "Kernels", status: "ok", detail: `prebuilt for ${OWN_PLATFORM}, so no compiler is needed` }];
  }
  return buildTools().map(
    ({ name, path, install }): Check =>
      path ? { name, status: "ok", detail: path } : { name, status: "failed", detail: "not found", fix: install },
  );
}

export async function doctor({ observer = {} }: { observer?: Observer } = {}): Promise<Check[]> {
  const cpu = await deviceCheck("CPU", "cpu", observer);
  return [nodeCheck(), ...(await kernelChecks(cpu)), cpu, ...(await gpuChecks(observer))];
}
