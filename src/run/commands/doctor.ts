/** Checks that this machine can run rl-train, and gives the command that mends what it cannot. */

import { withDevice } from "../../chat/setup.js";
import { deviceSettings, hasNvidiaDriver } from "../../engine/device/open.js";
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

async function gpuChecks(observer: Observer): Promise<Check[]> {
  // Looking for the driver takes the CPU's probe. If that does not compile, the CPU's check says why.
  const hasDriver = await hasNvidiaDriver().catch(() => undefined);
  if (!hasDriver) {
    const detail = hasDriver === false ? "no NVIDIA driver was found, so runs use the CPU" : "not checked";
    return [{ name: "GPU", status: "absent", detail }];
  }
  const nvcc = findNvcc();
  const gpu = await deviceCheck("GPU", "auto", observer);
  return [
    { name: "CUDA toolkit", status: nvcc ? "ok" : "absent", detail: nvcc ?? "nvcc was not found" },
    gpu,
    ...(gpu.status === "ok" ? [await selfTestCheck(observer)] : []),
  ];
}

export async function doctor({ observer = {} }: { observer?: Observer } = {}): Promise<Check[]> {
  const tools = buildTools().map(
    ({ name, path, install }): Check =>
      path ? { name, status: "ok", detail: path } : { name, status: "failed", detail: "not found", fix: install },
  );
  return [nodeCheck(), ...tools, await deviceCheck("CPU", "cpu", observer), ...(await gpuChecks(observer))];
}
