import type { Command } from "commander";
import { type ReportOptions, report } from "../run/commands/report.js";
import { printable } from "./display.js";

export function addReport(program: Command): void {
  program
    .command("report")
    .description("write a run's report.html, which a run also keeps current itself")
    .argument("<run>", "a run folder, or the --out folder of eval")
    .option("--out <file>", "where to write it, in place of the run folder")
    .action(async (run: string, options: ReportOptions) => {
      console.log(printable((await report(run, options)).path));
    });
}
