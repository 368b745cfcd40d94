import type { Command } from "commander";
import { loadConfig } from "../pipeline/config-file.js";
import { dryRun } from "../pipeline/dry-run.js";
import { parseStages, STAGES } from "../pipeline/results.js";
import { train } from "../pipeline/train.js";
import { InputError } from "../support/errors.js";
import { type Display, printable } from "./display.js";
import { asSettings, type DeviceOptions, withDeviceOptions, withSetOption } from "./options.js";
import { withProfile } from "./profile.js";
import { runControls } from "./signals.js";
import { dryRunText, resultsText } from "./tables.js";

interface Options extends DeviceOptions {
  config?: string;
  set?: string[];
  stages?: string;
  resume?: boolean;
  dryRun?: boolean;
}

/** Training is what `rl-train` does with no command. */
export function addTrain(program: Command, display: Display): void {
  withDeviceOptions(withSetOption(program.option("--config <file>", "run the pipeline that this config describes")))
    .option("--stages <list>", `run only these, separated by commas: ${STAGES.join(", ")}`)
    .option("--resume", "go on from the newest checkpoint; with none, start afresh")
    .option("--dry-run", "check everything, and show an example, its rewards and the memory plan")
    .allowExcessArguments()
    .action(async ({ config: file, set = [], stages: list, resume, dryRun: isDry, profile, ...device }: Options) => {
      if (program.args.length > 0)
        throw new InputError(`There is no command ${JSON.stringify(program.args[0])}. See rl-train --help.`);
      if (file === undefined) return program.help({ error: true });
      const config = await loadConfig(file, [...set, ...asSettings(device)]);
      const observer = withProfile(display, profile);
      const options = { stages: parseStages(list?.split(",").map((name) => name.trim())), resume, observer };
      const text = isDry
        ? dryRunText(await dryRun(config, options))
        : resultsText(await train(config, { ...options, ...runControls() }), config.eval.metric, config.output_dir);
      console.log(printable(text));
    });
}
