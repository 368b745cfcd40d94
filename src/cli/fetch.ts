import type { Command } from "commander";
import { fetchInputs } from "../run/commands/fetch.js";
import { loadConfig } from "../run/config/file.js";
import type { Display } from "./display.js";
import { withSetOption } from "./options.js";

export function addFetch(program: Command, observer: Display): void {
  const command = program
    .command("fetch")
    .description("download all that a config needs, for a node with no network")
    .requiredOption("--config <file>", "the config");
  withSetOption(command).action(async ({ config, set }: { config: string; set?: string[] }) => {
    const { modelDir } = await fetchInputs(await loadConfig(config, set), { observer });
    console.log(`The data and the model (${modelDir}) are on this machine.`);
  });
}
