/** `eval --task gaia`. */
import { join } from "node:path";
import { Option } from "commander";
import { callsText } from "../report/judges.js";
import { evaluateGaia, type GaiaChoice, type GaiaEvaluation } from "../tasks/gaia/evaluate.js";
import { GAIA_SCORERS } from "../tasks/gaia/match.js";
import { GAIA_SPLITS } from "../tasks/gaia/source.js";
import { SUBMISSION } from "../tasks/gaia/submission.js";
import { gaiaNotes, levelRows } from "../tasks/gaia/view.js";
import type { Benchmark } from "./benchmarks.js";
import { number } from "./options.js";
import { summaryTable, table } from "./tables.js";

function gaiaText(name: string, { score, gaia, ...summary }: GaiaEvaluation["summary"]): string {
  const overall = score === null ? callsText(name, summary) : [summaryTable([[name, { ...summary, score }]])];
  return [...overall, table(levelRows(gaia)), gaiaNotes(gaia).join("\n")].filter(Boolean).join("\n\n");
}

export const gaia: Benchmark<Omit<GaiaChoice, "data" | "levels"> & { level?: string[] }> = {
  options: [
    new Option("--split <split>", "GAIA: the split (default: validation)").choices(GAIA_SPLITS),
    new Option("--level <levels...>", "GAIA: only these levels").choices(["1", "2", "3"]),
    new Option("--scorer <scorer>", "GAIA: how answers are matched (default: official)").choices(GAIA_SCORERS),
    new Option("--attachments <dir>", "GAIA: where attachments are copied for tools").conflicts("predictions"),
    new Option("--episodes-at-once <n>", "GAIA: the most questions that use the tools at once")
      .argParser(number)
      .conflicts("predictions"),
  ],
  async run({ subject, name, data, settings, out, observer }, { level, ...own }) {
    const choice = { ...own, data, levels: level?.map(Number) };
    const { summary } = await evaluateGaia(subject, choice, settings, { out, observer });
    return `${gaiaText(name, summary)}\n\nSubmission: ${join(out, SUBMISSION)}`;
  },
};
