/** The commands of `rl-train`. A command's file imports its settings, and loads the rest only when it runs. */
import { Command } from "commander";
import { InputError } from "../support/errors.js";
import { packageVersion } from "../support/package.js";
import type { Display } from "./display.js";
import { addTrain } from "./train.js";

const COMMANDS: Record<string, () => Promise<(program: Command, display: Display) => void>> = {
  init: async () => (await import("./init.js")).addInit,
  doctor: async () => (await import("./doctor.js")).addDoctor,
  fetch: async () => (await import("./fetch.js")).addFetch,
  generate: async () => (await import("./generate.js")).addGenerate,
  serve: async () => (await import("./serve.js")).addServe,
  eval: async () => (await import("./eval.js")).addEval,
  analyze: async () => (await import("./analyze.js")).addAnalyze,
  compare: async () => (await import("./compare.js")).addCompare,
  judge: async () => (await import("./judge.js")).addJudge,
  suite: async () => (await import("./suite.js")).addSuite,
  report: async () => (await import("./report.js")).addReport,
  export: async () => (await import("./export.js")).addExport,
  sweep: async () => (await import("./sweep.js")).addSweep,
  synth: async () => (await import("./synth.js")).addSynth,
  review: async () => (await import("./review.js")).addReview,
  mcp: async () => (await import("./mcp.js")).addMcp,
};

/** The program for a command line whose first word is `first`. If that names a command, no other is loaded. */
export async function programFor(first: string | undefined, display: Display): Promise<Command> {
  const program = new Command("rl-train")
    .description("Reinforcement learning for small language models: prepare, SFT, evaluate, GRPO, evaluate, export.")
    .version(packageVersion())
    .enablePositionalOptions()
    .hook("preSubcommand", (root, command) => {
      const stray = root.options.find((option) => root.getOptionValue(option.attributeName()) !== undefined);
      if (stray)
        throw new InputError(`${stray.long} comes before ${command.name()}. Put a command's options after it.`);
    })
    .exitOverride();
  addTrain(program, display);
  const names = first !== undefined && Object.hasOwn(COMMANDS, first) ? [first] : Object.keys(COMMANDS);
  for (const add of await Promise.all(names.map((name) => COMMANDS[name]!()))) add(program, display);
  return program;
}
