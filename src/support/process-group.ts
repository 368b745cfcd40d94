import { errorCode } from "./files.js";

/** Signals what is left of the process group that `pid` led. */
export function signalGroup(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-pid, signal);
  } catch (error) {
    // macOS says EPERM of a group whose processes have ended, until their parents have collected them.
    const isEmpty = errorCode(error) === "ESRCH" || (errorCode(error) === "EPERM" && process.platform === "darwin");
    if (!isEmpty) throw error;
  }
}
