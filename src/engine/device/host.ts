/** What this process may use of the machine, container limits included. */
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism, freemem } from "node:os";

function readIfPresent(path: string): string {
  try {
    return readFileSync(path, "utf8").trim();
  } catch {
    return "";
  }
}

/** What one of macOS's own programs prints. Empty on any other system, and if it fails. */
function askMac(program: string, ...args: string[]): string {
  return process.platform === "darwin" ? (spawnSync(program, args, { encoding: "utf8" }).stdout ?? "") : "";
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
 * A thread for each physical core: two on one core would share its multipliers. A Mac's efficiency cores are left out,
 * as the others would wait for them. Cores are divided among the `sharers` that run on them, and the quota among the
 * host's `neighbours`.
 */
export function defaultThreads({ sharers, neighbours } = { sharers: 1, neighbours: 1 }): number {
  const logical = availableParallelism();
  const shared = readIfPresent("/sys/devices/system/cpu/smt/active") === "1";
  const fastest = Number(askMac("/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"));
  const cores = fastest || (shared ? Math.ceil(logical / 2) : logical);
  return Math.max(1, Math.floor(Math.min(cores / sharers, quotaCores() / neighbours)));
}

/** For each version of cgroups: where it is mounted, its line in /proc/self/cgroup, and the files of its limits. */
const MEMORY_GROUPS = [
  { mount: "/sys/fs/cgroup", line: /^0::(.*)$/m, limits: ["memory.max", "memory.high"] },
  { mount: "/sys/fs/cgroup/memory", line: /^\d+:[^:]*\bmemory\b[^:]*:(.*)$/m, limits: ["memory.limit_in_bytes"] },
];

/**
 * The least that is left under the limit of this process's cgroup or of any above it: Slurm and systemd limit a whole
 * job or slice. File cache is given up on demand, so only what a group's processes hold counts against it.
 */
export function bytesUnderLimits(read = readIfPresent): number {
  const own = read("/proc/self/cgroup");
  const left = MEMORY_GROUPS.flatMap(({ mount, line, limits }) => {
    const names = (line.exec(own)?.[1] ?? "").split("/").filter(Boolean);
    return Array.from({ length: names.length + 1 }, (_, depth) => {
      const dir = [mount, ...names.slice(0, depth)].join("/");
      const limit = Math.min(...limits.map((name) => Number(read(`${dir}/${name}`)) || Infinity));
      if (limit > Number.MAX_SAFE_INTEGER) return Infinity;
      const held = /^(?:anon|total_rss) (\d+)$/m.exec(read(`${dir}/memory.stat`))?.[1];
      return limit - Number(held ?? process.memoryUsage.rss());
    });
  });
  return Math.min(...left);
}

/**
 * The memory that macOS would give up on demand, from the output of `vm_stat`. Node counts only its free pages, which
 * the file cache keeps near zero. NaN if the text does not say.
 */
export function macAvailableBytes(text: string): number {
  const pagesOf = (name: string) => Number(new RegExp(`^${name}: +(\\d+)`, "m").exec(text)?.[1]);
  const pages = pagesOf("Pages free") + pagesOf("Pages purgeable") + pagesOf("File-backed pages");
  return pages * Number(/page size of (\d+) bytes/.exec(text)?.[1]);
}

/** Sampling asks often, and on macOS each answer takes a process. */
const ANSWER_MILLISECONDS = 250;
let macAnswer = { bytes: Number.NaN, at: -Infinity };

function availableBytes(): number {
  if (performance.now() - macAnswer.at > ANSWER_MILLISECONDS) {
    macAnswer = { bytes: macAvailableBytes(askMac("/usr/bin/vm_stat")), at: performance.now() };
  }
  return macAnswer.bytes || freemem();
}

/** This process's share of the host's free memory, which it divides with the other ranks there. */
export function freeHostBytes({ neighbours }: { neighbours: number }): number {
  return Math.floor(Math.max(0, Math.min(availableBytes(), bytesUnderLimits())) / neighbours);
}
