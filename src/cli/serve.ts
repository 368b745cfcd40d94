import type { Command } from "commander";
import type { ServeSettings } from "../serve/serve.js";
import { InputError } from "../support/errors.js";
import type { Display } from "./display.js";
import { number, withDeviceOptions } from "./options.js";

const collect = (value: string, earlier: string[] = []) => [...earlier, value];

/** `--max-queue` stands for `max_queue`, and `--allow-host` for the list `allow_hosts`. */
function settingsOf(options: object): ServeSettings {
  const keyOf = (flag: string) => flag.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  const entries = Object.entries(options).map(([flag, value]) => [
    keyOf(flag) + (Array.isArray(value) ? "s" : ""),
    value,
  ]);
  return Object.fromEntries(entries);
}

export function addServe(program: Command, observer: Display): void {
  const command = program
    .command("serve")
    .description("serve a model by OpenAI's API, A2A and ANP")
    .requiredOption("--model <model>", "a hub name or a folder")
    .option("--adapter <dir>", "a PEFT adapter")
    .option("--name <name>", "what clients call the model (default: the adapter or the model, as given)")
    .option("--description <text>", "what other agents are told that it does")
    .option("--system <text>", "the system message of conversations that have none (default: as trained)")
    .option("--thinking", "let a model that can think do so (default: as trained)")
    .option("--no-thinking", "do not")
    .option("--host <address>", "where to listen; any but loopback needs a key (default: 127.0.0.1)")
    .option("--port <n>", "0 takes a free one (default: 8000)", number)
    .option("--api-key <key>", "the key that clients must send; RL_TRAIN_API_KEY keeps it out of the process list")
    .option("--allow-did <did>", "admit a did:wba, or a DID document's file, by signature; may be repeated", collect)
    .option("--allow-host <name>", "another name that the server goes by; may be repeated", collect)
    .option("--allow-origin <url>", "a web page that may call the server; may be repeated", collect)
    .option("--public-url <url>", "where clients reach the server, if through a proxy")
    .option("--context <n>", "the most tokens of a prompt and its reply (default: 4096)", number)
    .option("--max-batch <n>", "the most replies that are sampled together (default: 64)", number)
    .option("--max-queue <n>", "the most replies that wait; more get a 429 (default: 128)", number)
    .option("--max-body-bytes <n>", "the largest request (default: 1048576)", number);
  withDeviceOptions(command).action(async ({ profile, ...options }) => {
    if (profile) throw new InputError("--profile reports at the end, and a server has none. Use it with eval.");
    const { serve } = await import("../serve/serve.js");
    console.log((await serve(settingsOf(options), { observer })).url);
  });
}
