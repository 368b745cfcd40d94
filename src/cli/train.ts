import type { Command } from "commander";
import { parseStages, STAGES } from "../run/folder/results.js";
import { InputError } from "../support/errors.js";
import { ALONE_ADVICE, LAUNCH } from "../support/launch.js";
import type { Display } from "./display.js";
import {
  asSettings,
  type DeviceOptions,
  deviceOf,
  type JsonOption,
  printResult,
  withDeviceOptions,
  withJsonOption,
  withSetOption,
} from "./options.js";
import { withProfile } from "./profile.js";
import { resumeOf } from "./resume-command.js";
import { exitCodeOf, runControls } from "./signals.js";

interface Options extends DeviceOptions, JsonOption {
  config?: string;
  set?: string[];
  stages?: string;
  resume?: boolean;
  from?: string;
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
async function leaveQuietly(error: unknown): Promise<never> {
  const { isRelayed } = await import("../run/ranks/follow.js");
  if (isRelayed(error)) process.exit(exitCodeOf(error));
  throw error;
}

async function run(file: string, given: Options, display: Display): Promise<void> {
  const [{ loadConfig }, { train }, { dryRunText, resultsText }] = await Promise.all([
    import("../run/config/file.js"),
    import("../run/train.js"),
    import("./tables.js"),
  ]);
  const config = await loadConfig(file, [...(given.set ?? []), ...asSettings(deviceOf(given))]);
  const stages = parseStages(given.stages?.split(",").map((name) => name.trim()));
  const options = { stages, resume: given.resume, from: given.from, observer: withProfile(display, given.profile) };
  if (LAUNCH?.rank) {
    if (!given.dryRun) await train(config, { ...options, ...runControls() }).catch(leaveQuietly);
  } else if (given.dryRun) {
    const { dryRun } = await import("../run/planning/dry-run.js");
    printResult(given, await dryRun(config, options), dryRunText);
  } else {
    const results = await train(config, { ...options, ...runControls(), howToResume: resumeOf });
    printResult(given, results, () => resultsText(results, config.output_dir));
  }
}

/** Training is what `rl-train` does with no command. */
export function addTrain(program: Command, display: Display): void {
  withDeviceOptions(withSetOption(program.option("--config <file>", "run the pipeline that this config describes")))
    .option("--stages <list>", `run only these, separated by commas: ${STAGES.join(", ")}`)
    .option("--resume", "go on from the newest checkpoint; with none, start afresh")
    .option("--from <run>", "take this run's SFT and its test replies, to train again with other rewards")
    .option("--dry-run", "check everything, and show an example, its rewards, and the memory and time needed");
  withJsonOption(program)
    .allowExcessArguments()
    .hook("preSubcommand", refuseCopies)
    .action(async (options: Options) => {
      if (program.args.length > 0)
        throw new InputError(`There is no command ${JSON.stringify(program.args[0])}. See rl-train --help.`);
      await (options.config === undefined ? program.help({ error: true }) : run(options.config, options, display));
    });
}
