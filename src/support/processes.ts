/** Tells whether the process that left a lock or a temporary file has ended, or is suspended. */
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";

/** Where process ids mean the same: a machine, and on Linux a container within it. */
export function processSpace(): string {
  return `${hostname()} ${process.platform === "linux" ? readlinkSync("/proc/self/ns/pid") : ""}`;
}

/** Linux's letter for what a process is doing. */
function stateLetterOf(pid: number): string | undefined {
  try {
    return /^State:\s*(\w)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
  } catch {
    return undefined;
  }
}

export const isSuspended = (pid: number) => stateLetterOf(pid) === "T";

/** An ended process keeps its id until its parent collects it, which in a container may be never. */
export function hasEnded(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return stateLetterOf(pid) === "Z";
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
}
