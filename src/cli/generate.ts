import type { Command } from "commander";
import { type GenerateSettings, generateSettings } from "../run/commands/settings.js";
import { type Display, printable } from "./display.js";
import {
  ASKING_HINTS,
  type DeviceOptions,
  type JsonOption,
  printJson,
  withJsonOption,
  withOptions,
  withProfileOption,
} from "./options.js";
import { withProfile } from "./profile.js";

export function addGenerate(program: Command, observer: Display): void {
  const command = program.command("generate").description("sample one reply");
  withOptions(command, generateSettings.shape, { ...ASKING_HINTS, prompt: { value: "text" } });
  withJsonOption(withProfileOption(command), "print token ids and log-probabilities too");
  command.action(async ({ json, profile, ...settings }: GenerateSettings & DeviceOptions & JsonOption) => {
    const { generate } = await import("../run/commands/generate.js");
    const reply = await generate(settings, { observer: withProfile(observer, profile) });
    if (reply.finish_reason === "length") observer.warn("The reply was cut off by --max-new-tokens.");
    if (json) printJson(reply, 0);
    else console.log(process.stdout.isTTY ? printable(reply.text) : reply.text);
  });
}
