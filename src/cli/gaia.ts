/** `eval --task gaia`. */
import { join } from "node:path";
import { Option } from "commander";
import { GAIA_SCORERS } from "../data/gaia/match.js";
import { GAIA_SPLITS } from "../data/gaia/source.js";
import type { GaiaScore } from "../eval/gaia/scores.js";
import { SUBMISSION } from "../eval/gaia/submission.js";
import { evaluateGaia, type GaiaChoice, type GaiaEvaluation } from "../pipeline/gaia.js";
import { formatScore } from "../report/scores.js";
import type { Benchmark } from "./benchmarks.js";
import { number } from "./options.js";
import { summaryTable, table } from "./tables.js";

const percent = (share: number | null) => (share === null ? "-" : formatScore("accuracy", share));

function gaiaText(name: string, summary: GaiaEvaluation["summary"]): string {
  const { gaia, episodes } = summary;
  const row = (level: string, score: GaiaScore) => [
    level,
    percent(score.exact_match),
    score.exact_match_interval?.map(percent).join(" to ") ?? "-",
    percent(score.partial_match),
    percent(score.answered),
    score.mean_steps?.toFixed(1) ?? "-",
    String(score.total),
  ];
  const levels = table([
    ["level", "exact match", "95% interval", "partial", "answered", "steps", "questions"],
    ...gaia.levels.map((score) => row(String(score.level), score)),
    row("all", gaia),
  ]);
  if (summary.score === null) return `${levels}\n\nThe answers are hidden, so only the leaderboard can score these.`;
  const notes = [
    ...gaia.drop_rates.map(({ from, to, rate }) => `Drop from level ${from} to ${to}: ${percent(rate)}`),
    episodes?.faults && `With faults counted as wrong, as on the leaderboard: ${percent(gaia.correct! / gaia.total)}`,
    gaia.scorer !== "official" && `The ${gaia.scorer} scorer's results cannot be compared with the leaderboard's.`,
  ];
  const overall = summaryTable([[name, { ...summary, score: summary.score }]]);
  return [overall, levels, notes.filter(Boolean).join("\n")].filter(Boolean).join("\n\n");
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
