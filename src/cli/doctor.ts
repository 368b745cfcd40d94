import type { Command } from "commander";
import type { Display } from "./display.js";
import { type JsonOption, printResult, withJsonOption } from "./options.js";
import { table } from "./tables.js";

export function addDoctor(program: Command, observer: Display): void {
  const command = program
    .command("doctor")
    .description("check this machine, build the kernels, and say how to install what is missing");
  withJsonOption(command).action(async (options: JsonOption) => {
    const { doctor } = await import("../run/commands/doctor.js");
    const checks = await doctor({ observer });
    const rows = checks.map(({ status, name, detail, fix }) => [status, name, fix ? `${detail}. Run: ${fix}` : detail]);
    printResult(options, checks, () => table(rows));
    if (checks.some(({ status }) => status === "failed")) process.exitCode = 1;
  });
}
