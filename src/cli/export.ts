import type { Command } from "commander";
import { type ExportSettings, exportSettings } from "../run/commands/settings.js";
import { describePolicy } from "../run/folder/results.js";
import { type Display, printable } from "./display.js";
import { type JsonOption, printJson, withJsonOption, withOptions } from "./options.js";

export function addExport(program: Command, observer: Display): void {
  const command = program
    .command("export")
    .description("write a run's model for PEFT, transformers, llama.cpp and Ollama, or Transformers.js")
    .argument("<run>", "a run folder");
  withJsonOption(withOptions(command, exportSettings.shape, { quantize: { value: "type" }, out: { value: "dir" } }));
  command.action(async (run: string, { json, ...settings }: ExportSettings & JsonOption) => {
    const { exportRun } = await import("../run/commands/export.js");
    const exported = await exportRun(run, settings, { observer });
    const { policy, step, format, path, dtype, reason } = exported;
    const text = `Exported ${describePolicy(policy, step)} to ${path}, as ${format} in ${dtype}. ${reason}`;
    if (json) printJson(exported, 0);
    else console.log(printable(text));
  });
}
