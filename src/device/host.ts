/** What this process may use of the machine, container limits included. */
import { readFileSync } from "node:fs";
import { availableParallelism, freemem } from "node:os";

function readIfPresent(path: string): string {
  try {
    return readFileSync(path, "utf8").trim();
  } catch {
    return "";
  }
}

/** The cores that the container's CPU quota pays for, under either version of cgroups. */
function quotaCores(): number {
  const version1 = ["quota", "period"].map((name) => readIfPresent(`/sys/fs/cgroup/cpu/cpu.cfs_${name}_us`));
  const [quota, period] = (readIfPresent("/sys/fs/cgroup/cpu.max") || version1.join(" ")).split(" ").map(Number);
  return quota! > 0 && period! > 0 ? Math.ceil(quota! / period!) : Number.POSITIVE_INFINITY;
}

/** A thread for each physical core: two on one core would share its multipliers. */
export function defaultThreads(): number {
  const logical = availableParallelism();
  const shared = readIfPresent("/sys/devices/system/cpu/smt/active") === "1";
  return Math.min(shared ? Math.ceil(logical / 2) : logical, quotaCores());
}

/** A container's file cache is given up on demand, so only what its processes hold counts against its limit. */
export function freeHostBytes(): number {
  const limit = process.constrainedMemory() || Number.POSITIVE_INFINITY;
  const stat = readIfPresent("/sys/fs/cgroup/memory.stat") || readIfPresent("/sys/fs/cgroup/memory/memory.stat");
  const held = Number(/^(?:anon|total_rss) (\d+)$/m.exec(stat)?.[1] ?? process.memoryUsage.rss());
  return Math.max(0, Math.min(freemem(), limit - held));
}
