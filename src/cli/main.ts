#!/usr/bin/env node

/** The `rl-train` executable. Exit codes: 0 done, 1 failed, 2 bad input, and 128 plus the signal when interrupted. */

import { CommanderError } from "commander";
import { messageOf } from "../support/errors.js";
import { mask } from "../support/masking.js";
import { writeMessagesFor } from "../support/wording.js";
import { Display } from "./display.js";
import { programFor } from "./program.js";
import { exitCodeOf, handleSignals } from "./signals.js";

const display = new Display(process.stderr);

writeMessagesFor("command line");
handleSignals(display);
// A reader such as `head` may close the pipe early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 141 : 1));

try {
  await (await programFor(process.argv[2], display)).parseAsync();
} catch (error) {
  display.close();
  if (error instanceof CommanderError) {
    process.exit(error.exitCode === 0 ? 0 : 2);
  }
  const text = process.env.RL_TRAIN_DEBUG && error instanceof Error ? error.stack : messageOf(error);
  process.stderr.write(`error: ${mask(String(text))}\n`, () => process.exit(exitCodeOf(error)));
}
