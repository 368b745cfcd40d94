/** What a result was measured on. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { openBackend } from "#dist/engine/device/backends.js";
import { deviceSettings, openDevice } from "#dist/engine/device/open.js";
import { sum } from "#dist/support/numbers.js";

/** Cloud machines of several generations share one name, which these numbers tell apart. */
export function processorGeneration() {
  const info = existsSync("/proc/cpuinfo") ? readFileSync("/proc/cpuinfo", "utf8") : "";
  const [, family, model] = /^cpu family\s*: (\d+)\nmodel\s*: (\d+)$/m.exec(info) ?? [];
  return family ? `, family ${family} model ${model}` : "";
}

/** The second- and third-level caches of all cores, or 0 where the system does not list them. */
export function totalCacheBytes() {
  const root = "/sys/devices/system/cpu";
  const caches = (existsSync(root) ? readdirSync(root) : [])
    .flatMap((cpu) => [2, 3].map((index) => ({ index, dir: `${root}/${cpu}/cache/index${index}` })))
    .filter(({ dir }) => existsSync(`${dir}/size`))
    .map(({ index, dir }) => {
      const [users, kibibytes] = ["shared_cpu_list", "size"].map((name) => readFileSync(`${dir}/${name}`, "utf8"));
      return [`${index} ${users}`, 1024 * Number.parseInt(kibibytes, 10)];
    });
  return sum(new Map(caches).values());
}

/** The device, with the kernels that it runs. This also builds them, so that no timed run has to. */
export async function describeMachine({ device: kind, threads }) {
  const { device } = await openDevice(deviceSettings.parse({ device: kind, threads }));
  await device.close();
  return device.info.description + (kind === "cpu" ? processorGeneration() : "");
}

export async function buildKernels(kernels) {
  await (await openBackend(`cpu-${kernels}`)).close();
}
