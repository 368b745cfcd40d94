/** Writes a sweep's ranking and its best config, from the trials' records alone. */

import { rm, writeFile } from "node:fs/promises";
import { withoutKeys } from "../run/config/keys.js";
import { asJson } from "../run/config/trees.js";
import { jsonText, replaceFile, writeFileAtomic } from "../support/files.js";
import { masked } from "../support/masking.js";
import type { SweepFolder } from "./folder.js";
import { valueText } from "./plan.js";
import { rankingOf, type SweepResults } from "./ranking.js";
import type { TrialRecord } from "./records.js";

/** A spreadsheet would run a text that starts like a formula. */
function csvCell(value: unknown): string {
  if (typeof value === "number" || value === undefined) return String(value ?? "");
  return `"${valueText(value)
    .replace(/^[=+\-@]/, "'$&")
    .replaceAll('"', '""')}"`;
}

function rankingCsv({ trials, keys, metric, seeds }: SweepResults): string {
  const heading = ["rank", "trial", "status", metric, "deviation", ...seeds.map((seed) => `seed ${seed}`)];
  const rows = trials.map(({ rank, trial, status, score, deviation, scores, settings, seconds, note }) => [
    ...[rank, trial, status, score, deviation, ...seeds.map((_, i) => scores[i])].map((cell) => cell ?? undefined),
    ...keys.map((key) => settings[key]),
    Math.round(seconds),
    note ?? undefined,
  ]);
  return [[...heading, ...keys, "seconds", "note"], ...rows].map((row) => `${row.map(csvCell).join()}\n`).join("");
}

async function writeBest(folder: SweepFolder, best: TrialRecord | undefined): Promise<void> {
  const { plan } = folder;
  if (!best) return rm(folder.path("best.json"), { force: true });
  const config = plan.written(best.point, plan.seeds[0]!, folder.path(`best-trial-${best.trial}`));
  await replaceFile(folder.path("best.json"), (path) =>
    writeFile(path, jsonText(withoutKeys(asJson(config))), { mode: 0o600 }),
  );
}

/** The records are read under the folder's lock, so the last process to write has seen every result. */
export function writeOutputs(folder: SweepFolder): Promise<SweepResults> {
  return folder.exclusively(async () => {
    const records = await folder.records();
    const results = masked(rankingOf(folder, records));
    await writeBest(
      folder,
      records.find(({ trial }) => trial === results.best?.trial),
    );
    await writeFileAtomic(folder.path("ranking.json"), jsonText(results));
    await writeFileAtomic(folder.path("ranking.csv"), rankingCsv(results));
    return results;
  });
}
