/** GAIA's scores as the terminal and the report both show them. */

import { percent } from "../../support/numbers.js";
import type { BenchmarkView } from "../exam.js";
import type { GaiaScore, GaiaScores } from "./scores.js";

/** A heading row, a row for each level, and one for all. */
function levelRows(gaia: GaiaScores): string[][] {
  const row = (level: string, score: GaiaScore) => [
    level,
    percent(score.exact_match),
    score.exact_match_interval?.map(percent).join(" to ") ?? "-",
    percent(score.partial_match),
    percent(score.answered),
    score.mean_steps?.toFixed(1) ?? "-",
    String(score.total),
  ];
  return [
    ["level", "exact match", "95% interval", "partial", "answered", "steps", "questions"],
    ...gaia.levels.map((score) => row(String(score.level), score)),
    row("all", gaia),
  ];
}

/** The drop rates, and how the scores stand to the leaderboard's. */
function gaiaNotes({ drop_rates, correct, total, exact_match, scorer }: GaiaScores): string[] {
  if (correct === null) return ["The answers are hidden, so only the leaderboard can score these."];
  const notes = drop_rates.map(({ from, to, rate }) => `Drop from level ${from} to ${to}: ${percent(rate)}.`);
  if (correct / total !== exact_match)
    notes.push(`With faults counted as wrong, as on the leaderboard: ${percent(correct / total)}.`);
  if (scorer !== "official") notes.push(`The ${scorer} scorer's results cannot be compared with the leaderboard's.`);
  return notes;
}

export const gaiaView = (scores: GaiaScores): BenchmarkView => ({
  tables: [levelRows(scores)],
  notes: gaiaNotes(scores),
});
