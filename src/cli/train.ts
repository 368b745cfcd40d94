import type { Command } from "commander";
import { loadConfig } from "../run/config/file.js";
import { parseStages, STAGES } from "../run/folder/results.js";
import { dryRun } from "../run/planning/dry-run.js";
import { isRelayed } from "../run/ranks/follow.js";
import { train } from "../run/train.js";
import { InputError } from "../support/errors.js";
import { ALONE_ADVICE, LAUNCH } from "../support/launch.js";
import { type Display, printable } from "./display.js";
import { asSettings, type DeviceOptions, withDeviceOptions, withSetOption } from "./options.js";
import { withProfile } from "./profile.js";
import { exitCodeOf, runControls } from "./signals.js";
import { dryRunText, resultsText } from "./tables.js";

interface Options extends DeviceOptions {
  config?: string;
  set?: string[];
  stages?: string;
  resume?: boolean;
  dryRun?: boolean;
}

/** Commands that are worth running on every host. Any other would do all its work once for each rank. */
const FOR_EACH_RANK = ["doctor", "fetch"];

function refuseCopies(_: Command, command: Command): void {
  if (!LAUNCH || FOR_EACH_RANK.includes(command.name())) return;
  throw new InputError(
    `${LAUNCH.launcher} started ${LAUNCH.size} ranks, but only training shares its work among them. Run ` +
      `${command.name()} as one process. ${ALONE_ADVICE}.`,
  );
}

/** Only rank 0 prints the run's outcome. */
function leaveQuietly(error: unknown): never {
  if (isRelayed(error)) process.exit(exitCodeOf(error));
  throw error;
}

/** Training is what `rl-train` does with no command. */
export function addTrain(program: Command, display: Display): void {
  withDeviceOptions(withSetOption(program.option("--config <file>", "run the pipeline that this config describes")))
    .option("--stages <list>", `run only these, separated by commas: ${STAGES.join(", ")}`)
    .option("--resume", "go on from the newest checkpoint; with none, start afresh")
    .option("--dry-run", "check everything, and show an example, its rewards, and the memory and time needed")
    .allowExcessArguments()
    .hook("preSubcommand", refuseCopies)
    .action(async ({ config: file, set = [], stages: list, resume, dryRun: isDry, profile, ...device }: Options) => {
      if (program.args.length > 0)
        throw new InputError(`There is no command ${JSON.stringify(program.args[0])}. See rl-train --help.`);
      if (file === undefined) return program.help({ error: true });
      const config = await loadConfig(file, [...set, ...asSettings(device)]);
      const observer = withProfile(display, profile);
      const options = { stages: parseStages(list?.split(",").map((name) => name.trim())), resume, observer };
      if (LAUNCH?.rank) {
        if (!isDry) await train(config, { ...options, ...runControls() }).catch(leaveQuietly);
        return;
      }
      const text = isDry
        ? dryRunText(await dryRun(config, options))
        : resultsText(await train(config, { ...options, ...runControls() }), config.eval.metric, config.output_dir);
      console.log(printable(text));
    });
}
