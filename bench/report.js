/** Prints the benchmark's results as Markdown, and draws them as a chart. */
import { Command } from "commander";
import { InputError } from "#dist/support/errors.js";
import { writeFileAtomic } from "#dist/support/files.js";
import { chartSvg } from "./chart.js";
import { runCommand } from "./command.js";
import { machineMarkdown } from "./markdown.js";
import { benchPath } from "./process.js";
import { currentResults, readResults } from "./results.js";

async function main({ results, machine = "", chart }) {
  const machines = Object.entries(currentResults(await readResults(results))).filter(([name]) =>
    name.includes(machine),
  );
  if (machines.length === 0) throw new InputError(`${results} has no such results. Run npm run bench first.`);
  if (chart && machines.length > 1) throw new InputError("A chart shows one machine. Choose it with --machine.");
  if (chart) await writeFileAtomic(chart, chartSvg(...machines[0]));
  console.log(machines.map(([name, cases]) => machineMarkdown(name, cases)).join("\n\n"));
}

const command = new Command("node bench/report.js")
  .description("Prints a table for each machine, of the version of rl-train that was measured last.")
  .option("--results <file>", "the file that npm run bench wrote", benchPath("results.json"))
  .option("--machine <text>", "only the machines whose names hold this text")
  .option("--chart <file>", "also write an SVG chart");

await runCommand(command, main);
