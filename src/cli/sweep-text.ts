/** A sweep's results, and its dry run, as text for people. */
import { join, relative } from "node:path";
import { POLICY_NAMES } from "../run/folder/results.js";
import type { SweepDryRun } from "../sweep/dry-run.js";
import { valueText } from "../sweep/plan.js";
import { type BestTrial, describeCounts, rankingRows, type SweepResults } from "../sweep/ranking.js";
import { table } from "./tables.js";

/** A path as it can be pasted into a shell. */
function pasted(path: string): string {
  const short = /^[.-]/.test(relative(".", path)) ? path : relative(".", path);
  return /^[\w./@+-]+$/.test(short) ? short : `'${short.replaceAll("'", "'\\''")}'`;
}

function nextSteps({ config, run, stages, needs_stages }: BestTrial): string[] {
  const command = `  rl-train --config ${pasted(config)}${needs_stages ? ` --stages ${stages}` : ""}`;
  return [
    "To test and export the best trial's model:",
    `${command} --resume --set output_dir=${pasted(run)}`,
    "To train it again from the start:",
    command,
  ];
}

export function sweepText(results: SweepResults): string {
  const { trials, conclusion, best, dir } = results;
  return [
    table(rankingRows(results)),
    "",
    ...trials.filter(({ status }) => status === "failed").map(({ trial, note }) => `Trial ${trial} failed: ${note}`),
    `${describeCounts(results)}.`,
    conclusion,
    `Charts: ${join(dir, "report.html")}`,
    ...(best ? nextSteps(best) : []),
  ].join("\n");
}

export function sweepDryRunText(dry: SweepDryRun): string {
  const { trials, keys, seeds, stages, early_stopping: stopping } = dry;
  const known = trials.filter(({ settings }) => settings);
  const rows = known.map(({ trial, settings, status, runs }) => [
    String(trial),
    ...keys.map((key) => valueText(settings![key])),
    runs ? "would run" : status,
  ]);
  const open = trials.length - known.length;
  return [
    ...(known.length > 0 ? [table([["trial", ...keys, "status"], ...rows])] : []),
    ...(open > 0 ? [`TPE will choose ${open}${known.length > 0 ? " more" : ""} from the results.`] : []),
    "",
    `Method: ${dry.method}, with seed${seeds.length > 1 ? "s" : ""} ${seeds.join(", ")}`,
    `Judged by: ${dry.metric} on ${dry.validation_problems} validation problems`,
    `Runs, at most: ${stages.map((stage) => `${dry.runs[stage]} of ${POLICY_NAMES[stage]}`).join(", ")}`,
    stopping.enabled
      ? `Early stopping: below the median of ${stopping.min_trials} or more trials, from ${Math.round(100 * stopping.min_progress)}% of the steps`
      : "Early stopping: off",
    `Checked: ${dry.checked_points} points of the space fit the config's schema`,
    `Folder: ${dry.dir}`,
  ].join("\n");
}
