import type { Command } from "commander";
import type { AnalyzeOptions } from "../run/commands/analyze.js";
import { analyzeOptions } from "../run/evaluation/settings.js";
import type { Display } from "./display.js";
import { type JsonOption, printJson, withJsonOption, withOptions } from "./options.js";

/** Of the options that `analyze` and `compare` share. */
export const BREAKDOWN_FLAGS = { by: { value: "column" }, data: { value: "file" } };

export function addAnalyze(program: Command, observer: Display): void {
  const command = program
    .command("analyze")
    .description("say why answers are wrong, and how accuracy falls with difficulty")
    .argument("<dir>", "a run's folder, or the --out folder of eval");
  withJsonOption(withOptions(command, analyzeOptions.omit({ write: true }).shape, BREAKDOWN_FLAGS)).action(
    async (dir: string, { json, ...options }: AnalyzeOptions & JsonOption) => {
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
