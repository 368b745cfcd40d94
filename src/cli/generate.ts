import type { Command } from "commander";
import { type GenerateSettings, generate } from "../run/commands/generate.js";
import { type Display, printable } from "./display.js";
import { number, withDeviceOptions } from "./options.js";
import { withProfile } from "./profile.js";

type Options = GenerateSettings & { maxNewTokens?: number; json?: boolean; profile?: boolean };

export function addGenerate(program: Command, observer: Display): void {
  const command = program
    .command("generate")
    .description("sample one reply")
    .requiredOption("--model <model>", "a hub name or a folder")
    .option("--adapter <dir>", "a PEFT adapter")
    .requiredOption("--prompt <text>", "the user message")
    .option("--system <text>", "a system message")
    .option("--thinking", "let a model that can think do so")
    .option("--max-new-tokens <n>", "the reply's token limit (default: 256)", number)
    .option("--temperature <t>", "0 is greedy (default: 0)", number)
    .option("--seed <n>", "the sampling seed (default: 42)", number)
    .option("--json", "print token ids and log-probabilities too");
  withDeviceOptions(command).action(async ({ json, profile, maxNewTokens, ...settings }: Options) => {
    const reply = await generate(
      { ...settings, max_new_tokens: maxNewTokens },
      { observer: withProfile(observer, profile) },
    );
    if (reply.finish_reason === "length") observer.warn("The reply was cut off by --max-new-tokens.");
    console.log(json ? JSON.stringify(reply) : process.stdout.isTTY ? printable(reply.text) : reply.text);
  });
}
