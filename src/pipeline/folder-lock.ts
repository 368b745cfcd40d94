/** One process at a time in a run folder, on a network disk too. A dead holder's lock does not block. */
import { readlinkSync } from "node:fs";
import { readFile, rm, unlink, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { lock } from "proper-lockfile";
import { errorCode } from "../support/files.js";

/** The names of the lock's files all start with this. */
export const LOCK = ".lock";

/** A holder touches its lock every two seconds. One that has not been touched for ten was left by a dead process. */
const TIMING = { update: 2000, stale: 10_000, retries: { retries: 24, factor: 1, minTimeout: 500 } };

/** Where process ids mean the same: a machine, and on Linux a container within it. */
function processSpace(): string {
  return `${hostname()} ${process.platform === "linux" ? readlinkSync("/proc/self/ns/pid") : ""}`;
}

function hasEnded(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return errorCode(error) === "ESRCH";
  }
}

/** Returns the function that unlocks, or nothing if a live process holds the lock. */
export async function lockFolder(dir: string): Promise<(() => Promise<void>) | undefined> {
  const [lockfilePath, ownerPath] = [join(dir, LOCK), join(dir, `${LOCK}-owner`)];
  // A holder on this machine that has ended need not be waited for. Of several who find that, one removes its note.
  const [space, pid] = (await readFile(ownerPath, "utf8").catch(() => "")).split("\n");
  if (space === processSpace() && hasEnded(Number(pid))) {
    await unlink(ownerPath).then(
      () => rm(lockfilePath, { recursive: true, force: true }),
      () => {},
    );
  }
  const unlock = await lock(dir, { ...TIMING, lockfilePath }).catch((error) => {
    if (errorCode(error) !== "ELOCKED") throw error;
  });
  if (!unlock) return undefined;
  // The note only saves a wait, so a disk too full for it is for the run's own files to report.
  await writeFile(ownerPath, `${processSpace()}\n${process.pid}\n`).catch(() => {});
  return () => rm(ownerPath, { force: true }).then(() => unlock());
}
