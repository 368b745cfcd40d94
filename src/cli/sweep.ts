import type { Command } from "commander";
import { sweepOptions } from "../sweep/options.js";
import type { Display } from "./display.js";
import {
  asSettings,
  type DeviceOptions,
  printResult,
  withDeviceOptions,
  withJsonOption,
  withOptions,
  withSetOption,
} from "./options.js";
import { withProfile } from "./profile.js";
import { resumeOf } from "./resume-command.js";
import { runControls } from "./signals.js";

interface Options extends DeviceOptions {
  config: string;
  set?: string[];
  trial?: number;
  resume?: boolean;
  retry?: boolean;
  dryRun?: boolean;
  json?: boolean;
}

export function addSweep(program: Command, display: Display): void {
  const command = program
    .command("sweep")
    .description("search a config's settings by grid, at random or by TPE, on validation data")
    .requiredOption("--config <file>", "the sweep: its base config, and the keys to search");
  withOptions(command, sweepOptions.shape).option("--dry-run", "check everything, and show what would run");
  withJsonOption(withDeviceOptions(withSetOption(command))).action(async (given: Options) => {
    const { config, set = [], trial, resume, retry, dryRun, json, profile, ...device } = given;
    const { dryRunSweep } = await import("../sweep/dry-run.js");
    const { sweep } = await import("../sweep/sweep.js");
    const { sweepDryRunText, sweepText } = await import("./sweep-text.js");
    const observer = withProfile(display, profile);
    const options = { set: [...set, ...asSettings(device)], trial, resume, retry, observer };
    const print = <T extends object>(result: T, text: (result: T) => string) => {
      display.close();
      printResult({ json }, result, text);
    };
    if (dryRun) print(await dryRunSweep(config, options), sweepDryRunText);
    else print(await sweep(config, { ...options, ...runControls(), howToResume: resumeOf }), sweepText);
  });
}
