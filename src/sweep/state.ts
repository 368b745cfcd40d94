/** `sweep-state.json`: all that the trials of one sweep must have in common. */

import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { Fingerprints } from "../run/folder/results.js";
import { upToDate } from "../run/folder/version-1.js";
import { readJsonFile } from "../support/files.js";
import { isRun } from "../support/run-layout.js";

export const STATE = "sweep-state.json";

export interface SweepState {
  format_version: 1;
  search: object;
  seeds: readonly number[];
  /** The stored config of each of the plan's variations. */
  configs: object[];
  fingerprints: Fingerprints[];
}

/** The state of the sweep in `dir`, with its configs in today's keys. Nothing, if `dir` holds no sweep. */
export async function readState(dir: string): Promise<SweepState | undefined> {
  const path = join(dir, STATE);
  const state = (existsSync(path) ? await readJsonFile(path) : null) as SweepState | null;
  if (state?.format_version !== 1 || !state.configs) return undefined;
  const runs = ["shared", "runs"]
    .map((name) => join(dir, name))
    .flatMap((parent) => (existsSync(parent) ? readdirSync(parent).map((name) => join(parent, name)) : []));
  const run = runs.find(isRun) ?? dir;
  return { ...state, configs: await Promise.all(state.configs.map((config) => upToDate(config, run))) };
}
