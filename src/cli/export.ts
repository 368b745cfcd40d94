import { type Command, Option } from "commander";
import { FORMAT_NAMES } from "../export/formats.js";
import { type ExportSettings, exportRun } from "../run/commands/export.js";
import { describePolicy, POLICIES } from "../run/folder/results.js";
import { type Display, printable } from "./display.js";

export function addExport(program: Command, observer: Display): void {
  program
    .command("export")
    .description("write a run's model for PEFT, transformers, llama.cpp and Ollama, or Transformers.js")
    .argument("<run>", "a run folder")
    .addOption(new Option("--format <format>", "what to write").choices(FORMAT_NAMES).makeOptionMandatory())
    .addOption(new Option("--quantize <type>", "round the weights of gguf or onnx").choices(["int8"]))
    .requiredOption("--out <dir>", "a new folder, or an earlier export to replace")
    .addOption(new Option("--policy <policy>", "which model (default: the best on validation data)").choices(POLICIES))
    .option("--model <model>", "where the run's base model is now, if it has moved")
    .option("--json", "print the outcome as JSON")
    .action(async (run: string, { json, ...settings }: ExportSettings & { json?: boolean }) => {
      const exported = await exportRun(run, settings, { observer });
      const { policy, step, format, path, dtype, reason } = exported;
      const text = `Exported ${describePolicy(policy, step)} to ${path}, as ${format} in ${dtype}. ${reason}`;
      console.log(json ? JSON.stringify(exported) : printable(text));
    });
}
