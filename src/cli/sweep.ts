import type { Command } from "commander";
import { type Display, printable } from "./display.js";
import { asSettings, type DeviceOptions, number, withDeviceOptions, withSetOption } from "./options.js";
import { withProfile } from "./profile.js";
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
    .requiredOption("--config <file>", "the sweep: its base config, and the keys to search")
    .option("--trial <n>", "run or resume only this trial, counted from 1, as a job array does", number)
    .option("--resume", "go on with the trials that are left; with none begun, start afresh")
    .option("--retry", "resume, and run failed trials again")
    .option("--dry-run", "check everything, and show what would run")
    .option("--json", "print the result as JSON");
  withDeviceOptions(withSetOption(command)).action(async (given: Options) => {
    const { config, set = [], trial, resume, retry, dryRun, json, profile, ...device } = given;
    const { dryRunSweep } = await import("../sweep/dry-run.js");
    const { sweep } = await import("../sweep/sweep.js");
    const { sweepDryRunText, sweepText } = await import("./sweep-text.js");
    const observer = withProfile(display, profile);
    const options = { set: [...set, ...asSettings(device)], trial, resume, retry, observer };
    const print = <T>(result: T, text: (result: T) => string) => {
      display.close();
      console.log(json ? JSON.stringify(result, null, 2) : printable(text(result)));
    };
    if (dryRun) print(await dryRunSweep(config, options), sweepDryRunText);
    else print(await sweep(config, { ...options, ...runControls() }), sweepText);
  });
}
