/** The names in a run's folder, for all that reads one. `RunFolder` is what writes them. */
import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";

export const RUN_FILES = {
  results: "results.json",
  config: "config.json",
  status: "status.json",
  log: "log.jsonl",
  metrics: "metrics.jsonl",
  rollouts: "rollouts.jsonl",
  report: "report.html",
} as const;

/** So many of each batch's groups are kept in `rollouts.jsonl`. */
export const LOGGED_GROUPS = 2;

/** The folders that every run may have, besides those of its adapters and exports. */
export const RUN_FOLDERS = {
  checkpoints: "checkpoints",
  data: "data",
  evaluations: "eval",
  tensorboard: "tensorboard",
  wandb: "wandb",
} as const;

export function isRun(dir: string): boolean {
  return existsSync(join(dir, RUN_FILES.results));
}

/** The run that an evaluation's folder belongs to, or would if it were written. */
export function runOfEvaluation(dir: string): string | undefined {
  const parent = dirname(resolve(dir));
  return basename(parent) === RUN_FOLDERS.evaluations && isRun(dirname(parent)) ? dirname(parent) : undefined;
}

/** What a stored config has in the place of a function or an object from a program. */
export const GIVEN_IN_CODE = "(given in code)";
