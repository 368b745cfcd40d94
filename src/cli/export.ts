import type { Command } from "commander";
import {
  type ExportModelSettings,
  type ExportSettings,
  exportModelSettings,
  exportSettings,
} from "../run/commands/settings.js";
import { describePolicy } from "../run/folder/results.js";
import { type Display, printable } from "./display.js";
import { ASKING_HINTS, type JsonOption, printJson, withJsonOption, withOptions } from "./options.js";

type Options = ExportSettings & Partial<ExportModelSettings>;

const HINTS = {
  ...ASKING_HINTS,
  quantize: { value: "type" },
  out: { value: "dir" },
  model: { help: "a hub name or a folder. With a run, where its base model is now, if it has moved" },
};

export function addExport(program: Command, observer: Display): void {
  const command = program
    .command("export")
    .description(
      "write a run's model, or any adapter, for PEFT, transformers, llama.cpp and Ollama, or Transformers.js",
    )
    .argument("[run]", "a run folder. Without one, give --model and perhaps --adapter");
  withJsonOption(withOptions(command, { ...exportModelSettings.shape, ...exportSettings.shape }, HINTS));
  command.action(async (run: string | undefined, { json, ...options }: Options & JsonOption) => {
    const { exportEither } = await import("../run/commands/export.js");
    const exported = await exportEither(run, options, { observer });
    const { policy, step = null, format, path, dtype, reason } = exported;
    const name = policy ? describePolicy(policy, step) : [options.model, options.adapter ?? []].flat().join(" with ");
    if (json) printJson(exported, 0);
    else console.log(printable(`Exported ${name} to ${path}, as ${format} in ${dtype}. ${reason}`));
  });
}
