import type { Command } from "commander";
import { type ReportOptions, reportOptions } from "../run/commands/settings.js";
import { type JsonOption, printResult, withJsonOption, withOptions } from "./options.js";

export function addReport(program: Command): void {
  const command = program
    .command("report")
    .description("write a run's report.html, which a run also keeps current itself")
    .argument("<run>", "a run folder, or the --out folder of eval");
  withJsonOption(withOptions(command, reportOptions.shape, { out: { value: "file" } }));
  command.action(async (run: string, { json, ...options }: ReportOptions & JsonOption) => {
    const { report } = await import("../run/commands/report.js");
    printResult({ json }, await report(run, options), ({ path }) => path);
  });
}
