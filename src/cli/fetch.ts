import type { Command } from "commander";
import type { Display } from "./display.js";
import { type JsonOption, printResult, withJsonOption, withSetOption } from "./options.js";

export function addFetch(program: Command, observer: Display): void {
  const command = program
    .command("fetch")
    .description("download all that a config needs, for a node with no network")
    .requiredOption("--config <file>", "the config");
  withJsonOption(withSetOption(command)).action(async (options: JsonOption & { config: string; set?: string[] }) => {
    const { fetchInputs } = await import("../run/commands/fetch.js");
    const { loadConfig } = await import("../run/config/file.js");
    const { modelDir } = await fetchInputs(await loadConfig(options.config, options.set), { observer });
    printResult(options, { model_dir: modelDir }, () => `The data and the model (${modelDir}) are on this machine.`);
  });
}
