#!/usr/bin/env node

/** The `rl-train` executable. Exit codes: 0 done, 1 failed, 2 bad input, and 128 plus the signal when interrupted. */

import { Command, CommanderError } from "commander";
import { InputError, messageOf } from "../support/errors.js";
import { mask } from "../support/masking.js";
import { packageVersion } from "../support/package.js";
import { addAnalyze } from "./analyze.js";
import { addCompare } from "./compare.js";
import { Display } from "./display.js";
import { addDoctor } from "./doctor.js";
import { addEval } from "./eval.js";
import { addExport } from "./export.js";
import { addFetch } from "./fetch.js";
import { addGenerate } from "./generate.js";
import { addInit } from "./init.js";
import { addJudge } from "./judge.js";
import { addMcp } from "./mcp.js";
import { addReport } from "./report.js";
import { addReview } from "./review.js";
import { addServe } from "./serve.js";
import { exitCodeOf, handleSignals } from "./signals.js";
import { addSuite } from "./suite.js";
import { addSweep } from "./sweep.js";
import { addSynth } from "./synth.js";
import { addTrain } from "./train.js";

const display = new Display(process.stderr);

handleSignals(display);
// A reader such as `head` may close the pipe early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 141 : 1));

const program = new Command("rl-train")
  .description("Reinforcement learning for small language models: prepare, SFT, evaluate, GRPO, evaluate, export.")
  .version(packageVersion())
  .enablePositionalOptions()
  .hook("preSubcommand", (root, command) => {
    const stray = root.options.find((option) => root.getOptionValue(option.attributeName()) !== undefined);
    if (stray) throw new InputError(`${stray.long} comes before ${command.name()}. Put a command's options after it.`);
  })
  .exitOverride();
for (const add of [
  addTrain,
  addInit,
  addDoctor,
  addFetch,
  addGenerate,
  addServe,
  addEval,
  addAnalyze,
  addCompare,
  addJudge,
  addSuite,
  addReport,
  addExport,
  addSweep,
  addSynth,
  addReview,
  addMcp,
])
  add(program, display);

try {
  await program.parseAsync();
} catch (error) {
  display.close();
  if (error instanceof CommanderError) {
    process.exit(error.exitCode === 0 ? 0 : 2);
  }
  const text = process.env.RL_TRAIN_DEBUG && error instanceof Error ? error.stack : messageOf(error);
  process.stderr.write(`error: ${mask(String(text))}\n`, () => process.exit(exitCodeOf(error)));
}
