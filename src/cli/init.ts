import type { Command } from "commander";
import type { Display } from "./display.js";
import { type JsonOption, printResult, withJsonOption } from "./options.js";

export function addInit(program: Command, observer: Display): void {
  const command = program
    .command("init")
    .description("write a config that suits this machine")
    .option("--config <file>", "the file to write", "config.json");
  withJsonOption(command).action(async ({ config, json }: JsonOption & { config: string }) => {
    const { init } = await import("../run/commands/init.js");
    printResult(
      { json },
      { config, ...(await init(config, { observer })) },
      ({ recipe }) => `Wrote ${config} from the ${recipe} recipe. Run it with: rl-train --config ${config}`,
    );
  });
}
