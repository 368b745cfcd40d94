/** SIGHUP, SIGINT and SIGTERM end the process, with 128 plus the signal. A stage that is training gets to save first. */
import { constants } from "node:os";
import { interruption } from "../report/presence.js";
import type { TrainOptions } from "../run/options.js";
import { InputError } from "../support/errors.js";
import { LAUNCH } from "../support/launch.js";
import { stopwatch } from "../support/time.js";
import { isTrainingStage } from "../train/stages.js";
import type { Display } from "./display.js";
import { isUnderNohup, outliveTerminal } from "./terminal.js";

/** A terminal and a wrapper such as npm both pass one Ctrl-C on. Only a later repeat is the user's own. */
const ECHO_SECONDS = 2;

const stop = new AbortController();
const saveRequests = new EventTarget();
const askToSave = () => saveRequests.dispatchEvent(new Event("save"));
let isTraining = false;
let first: { code: number; age: () => number } | undefined;

export function exitCodeOf(error: unknown): number {
  return first?.code ?? (error instanceof InputError ? 2 : 1);
}

export function handleSignals(display: Display): void {
  outliveTerminal();
  for (const signal of ["SIGHUP", "SIGINT", "SIGTERM"] as const) {
    process.on(signal, () => {
      if (signal === "SIGHUP" && isUnderNohup()) return askToSave();
      first ??= { code: 128 + constants.signals[signal], age: stopwatch() };
      // A terminal that closes may send SIGHUP again, and no user is there to mean it.
      if (isTraining && (signal === "SIGHUP" || first.age() < ECHO_SECONDS)) return stop.abort(interruption(signal));
      display.close();
      process.exit(first.code);
    });
  }
}

/** The options that let signals stop a run, and SIGUSR1 ask it for a checkpoint. */
export function runControls(): TrainOptions {
  // Any other rank passes a signal on to rank 0. If it exited, the launcher would end rank 0 before that has saved.
  isTraining = Boolean(LAUNCH?.rank);
  process.on("SIGUSR1", askToSave);
  return {
    signal: stop.signal,
    saveRequests,
    onStage: (stage) => {
      isTraining = isTrainingStage(stage);
    },
  };
}
