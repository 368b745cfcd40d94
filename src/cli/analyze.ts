import { type Command, Option } from "commander";
import { POLICIES, type Policy } from "../run/folder/results.js";
import type { Display } from "./display.js";
import { printJson } from "./options.js";

export interface BreakdownOptions {
  by?: string[];
  data?: string;
  json?: boolean;
}

/** The options that `analyze` and `compare` share. */
export function withBreakdownOptions(command: Command): Command {
  const collect = (name: string, earlier: string[] = []) => [...earlier, name];
  return command
    .option("--by <column>", "also break the scores down by a column of the data; may be repeated", collect)
    .option("--data <file>", "the data that was evaluated, for samples without its solutions or columns")
    .option("--json", "print JSON");
}

export function addAnalyze(program: Command, observer: Display): void {
  const command = program
    .command("analyze")
    .description("say why answers are wrong, and how accuracy falls with difficulty")
    .argument("<dir>", "a run's folder, or the --out folder of eval")
    .addOption(new Option("--stage <stage>", "of a run, only this stage (default: all)").choices(POLICIES));
  withBreakdownOptions(command).action(
    async (dir: string, { json, ...options }: BreakdownOptions & { stage?: Policy }) => {
      const { analyze } = await import("../run/commands/analyze.js");
      const analyzed = await analyze(dir, { ...options, observer });
      if (!json) {
        const { analysisText } = await import("./analysis-text.js");
        return console.log(analysisText(analyzed));
      }
      const summaries = analyzed.map(({ folder, stage, analysis: { diagnoses, ...summary } }) => ({
        folder,
        stage,
        ...summary,
      }));
      const latest = summaries.at(-1)!;
      const stages = latest.stage && Object.fromEntries(summaries.map((summary) => [summary.stage, summary]));
      printJson({ ...latest, stages });
    },
  );
}
