/** Writes a sweep's ranking, its page and its best config, from the trials' records alone. */

import { rm, writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { isShare } from "../eval/analysis/compare.js";
import { pageHtml } from "../report/html.js";
import type { SweepPage } from "../report/page/sweep-data.js";
import { withoutKeys } from "../run/config/keys.js";
import { asJson } from "../run/config/trees.js";
import { jsonText, replaceFile, writeFileAtomic } from "../support/files.js";
import { masked } from "../support/masking.js";
import type { SweepFolder } from "./folder.js";
import { valueText } from "./plan.js";
import { describeCounts, rankingOf, rankingRows, type SweepResults } from "./ranking.js";
import type { TrialRecord } from "./records.js";
import type { Dimension } from "./space.js";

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

function axisOf(dimension: Dimension, i: number, records: readonly TrialRecord[]): SweepPage["axes"][number] {
  const { key, isLog } = dimension;
  const places = Object.fromEntries(records.map(({ trial, point }) => [trial, point[i]!]));
  if ("choices" in dimension) return { key, places, labels: dimension.choices.map(valueText) };
  return { key, places, range: { least: dimension.least, most: dimension.most, isLog } };
}

function pageOf({ plan }: SweepFolder, results: SweepResults, records: readonly TrialRecord[]): SweepPage {
  const { dir, metric, method, seeds, trials, conclusion, best } = results;
  return {
    name: basename(dir),
    about: `${method} search · ${describeCounts(results)} · seed${seeds.length > 1 ? "s" : ""} ${seeds.join(", ")}`,
    metric,
    isShare: isShare(metric),
    conclusion,
    isWithinNoise: Boolean(best?.within_noise.length),
    table: rankingRows(results),
    trials,
    axes: plan.space.map((dimension, i) => axisOf(dimension, i, records)),
  };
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
    await writeFileAtomic(
      folder.path("report.html"),
      pageHtml("sweep", pageOf(folder, results, records), "ranking.csv"),
    );
    return results;
  });
}
