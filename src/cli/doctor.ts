import type { Command } from "commander";
import { doctor } from "../run/commands/doctor.js";
import type { Display } from "./display.js";
import { table } from "./tables.js";

export function addDoctor(program: Command, observer: Display): void {
  program
    .command("doctor")
    .description("check this machine, build the kernels, and say how to install what is missing")
    .action(async () => {
      const checks = await doctor({ observer });
      console.log(
        table(checks.map(({ status, name, detail, fix }) => [status, name, fix ? `${detail}. Run: ${fix}` : detail])),
      );
      if (checks.some(({ status }) => status === "failed")) process.exitCode = 1;
    });
}
