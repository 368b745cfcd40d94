/** Tells of work that is under way: that it goes on, and how it ended if its process exits first. */
import { constants } from "node:os";
import { messageOf } from "../support/errors.js";
import { errorCode } from "../support/files.js";
import { maskFailure } from "../support/masking.js";
import { resumeOption } from "../support/wording.js";
import { BEAT_SECONDS, type Resume, type Status } from "./page/state.js";

export type Ending = Pick<Status, "state" | "reason">;

/** How to go on, where there is no command to show. */
export function startAgain(): Resume {
  return { text: `To go on from what was saved, start it again as before, with ${resumeOption()}.` };
}

const INTERRUPTED = "INTERRUPTED";

/** Its code outlasts the way from one rank to another. */
export function interruption(signal: string): Error {
  return Object.assign(new Error(`Interrupted by ${signal}.`), { code: INTERRUPTED });
}

/** `isAsked` says that the caller stopped the work. */
export function endingOf(error: unknown, isAsked = false): Ending {
  const state = isAsked || errorCode(error) === INTERRUPTED ? "stopped" : "failed";
  return { state, reason: maskFailure(messageOf(error)) };
}

const listeners = new Set<(ending: Ending) => void>();
let crash: Ending | undefined;

function noteCrash(error: unknown): void {
  crash = endingOf(error);
}

function tellExit(code: number): void {
  const [signal] = Object.entries(constants.signals).find(([, number]) => code === 128 + number) ?? [];
  const exit = endingOf(`The process exited with code ${code} before the work was done.`);
  const ending = signal ? endingOf(interruption(signal)) : (crash ?? exit);
  for (const listener of listeners) listener(ending);
}

/**
 * Calls `tell` every few seconds, and with an ending if the process exits, until the function that it returns is called.
 * `tell` may neither wait nor throw. What the process does on a signal or an uncaught error is not changed.
 */
export function attend(tell: (ending?: Ending) => void): () => void {
  // An earlier listener may end the process at once, as that of the ranks does.
  if (listeners.size === 0) process.on("uncaughtExceptionMonitor", noteCrash).prependListener("exit", tellExit);
  listeners.add(tell);
  const timer = setInterval(tell, 1000 * BEAT_SECONDS).unref();
  return () => {
    clearInterval(timer);
    listeners.delete(tell);
    if (listeners.size === 0) process.off("uncaughtExceptionMonitor", noteCrash).off("exit", tellExit);
  };
}
