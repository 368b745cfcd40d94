import type { Command } from "commander";
import { init } from "../run/commands/init.js";
import type { Display } from "./display.js";

export function addInit(program: Command, observer: Display): void {
  program
    .command("init")
    .description("write a config that suits this machine")
    .option("--config <file>", "the file to write", "config.json")
    .action(async ({ config }: { config: string }) => {
      const { recipe } = await init(config, { observer });
      console.log(`Wrote ${config} from the ${recipe} recipe. Run it with: rl-train --config ${config}`);
    });
}
