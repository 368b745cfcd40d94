/** One process at a time, on a network disk too. A dead holder's lock does not block. */

import { readFileSync, statSync } from "node:fs";
import { rm, unlink, writeFile } from "node:fs/promises";
import { errorCode } from "./files.js";
import { hasEnded, isSuspended, processSpace } from "./processes.js";

/** A holder touches its lock every two seconds. One that has not been touched for ten was left by a dead process. */
const TIMING = { update: 2000, stale: 10_000 };
const RETRY_MS = 250;

export interface Lock {
  /** Fires if the lock was removed or taken over, as when this process was suspended while another started. */
  lost: AbortSignal;
  release(): Promise<void>;
}

const ownerPathOf = (path: string) => `${path}-owner`;

/** Whether the lock was taken on this machine, by a process that passes `test`. */
function holderPasses(path: string, test: (pid: number) => boolean): boolean {
  try {
    const [space, pid] = readFileSync(ownerPathOf(path), "utf8").split("\n");
    return space === processSpace() && test(Number(pid));
  } catch {
    return false;
  }
}

const isAbandoned = (path: string) => holderPasses(path, hasEnded);

export const isHolderSuspended = (path: string) => holderPasses(path, isSuspended);

/** Whether a living process holds the lock at `path`. It changes nothing. */
export function isHeld(path: string): boolean {
  const touched = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? -Infinity;
  return Date.now() - touched < TIMING.stale && !isAbandoned(path);
}

/** Takes the lock at `path`, and makes one more file whose name starts with it. Nothing, if it is still held after `seconds`. */
export async function takeLock(path: string, seconds: number): Promise<Lock | undefined> {
  const ownerPath = ownerPathOf(path);
  // A holder on this machine that has ended need not be waited for. Of several who find that, one removes its note.
  if (isAbandoned(path)) {
    await unlink(ownerPath).then(
      () => rm(path, { recursive: true, force: true }),
      () => {},
    );
  }
  const { lock } = await import("proper-lockfile");
  const loss = new AbortController();
  const unlock = await lock(path, {
    ...TIMING,
    lockfilePath: path,
    realpath: false,
    retries: { retries: Math.ceil((1000 * seconds) / RETRY_MS), factor: 1, minTimeout: RETRY_MS },
    onCompromised: () => loss.abort(new Error(`The lock ${path} was removed, or taken by another process.`)),
  }).catch((error) => {
    if (errorCode(error) !== "ELOCKED") throw error;
  });
  if (!unlock) return undefined;
  // The note only saves a wait, so a disk too full for it is for the holder's own files to report.
  await writeFile(ownerPath, `${processSpace()}\n${process.pid}\n`).catch(() => {});
  const release = async () => {
    if (loss.signal.aborted) return;
    await rm(ownerPath, { force: true });
    await unlock();
  };
  return { lost: loss.signal, release };
}
