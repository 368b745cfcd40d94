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

/** The cores that a process may run on. Empty where the system does not say. */
export function allowedCores(pid: number): number[] {
  const list = /^Cpus_allowed_list:\s*(\S+)$/m.exec(readIfPresent(`/proc/${pid}/status`))?.[1];
  return (list?.split(",") ?? []).flatMap((range) => {
    const [first, last = first] = range.split("-").map(Number) as [number, number?];
    return Array.from({ length: last - first + 1 }, (_, i) => first + i);
  });
}

/**
 * A thread for each physical core: two on one core would share its multipliers. Cores are divided among the `sharers`
 * that run on them, and the quota among the host's `neighbours`.
 */
export function defaultThreads({ sharers, neighbours } = { sharers: 1, neighbours: 1 }): number {
  const logical = availableParallelism();
  const shared = readIfPresent("/sys/devices/system/cpu/smt/active") === "1";
  const cores = shared ? Math.ceil(logical / 2) : logical;
  return Math.max(1, Math.floor(Math.min(cores / sharers, quotaCores() / neighbours)));
}

/** A container's file cache is given up on demand, so only what its processes hold counts against its limit. */
export function freeHostBytes(): number {
  const limit = process.constrainedMemory() || Number.POSITIVE_INFINITY;
  const stat = readIfPresent("/sys/fs/cgroup/memory.stat") || readIfPresent("/sys/fs/cgroup/memory/memory.stat");
  const held = Number(/^(?:anon|total_rss) (\d+)$/m.exec(stat)?.[1] ?? process.memoryUsage.rss());
  return Math.max(0, Math.min(freemem(), limit - held));
}
