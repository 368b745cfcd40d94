/** Tells whether the process that left a lock or a temporary file has ended. */
import { readlinkSync } from "node:fs";
import { hostname } from "node:os";

/** Where process ids mean the same: a machine, and on Linux a container within it. */
export function processSpace(): string {
  return `${hostname()} ${process.platform === "linux" ? readlinkSync("/proc/self/ns/pid") : ""}`;
}

export function hasEnded(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
}
