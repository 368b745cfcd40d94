/** Reads a run's folder, and changes nothing in it. */
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../support/errors.js";
import { readJsonFile } from "../../support/files.js";
import { RUN_FILES } from "../../support/run-layout.js";
import { validated } from "../../support/validate.js";
import { type Config, configSchema } from "../config/config.js";
import { type Results, readResults } from "./results.js";
import { upToDate } from "./version-1.js";

export interface StoredRun {
  dir: string;
  results: Results;
  /** With every key of today's. What was given in code is only named, and a variable stands for each key. */
  config: Config;
}

export async function readStoredConfig(dir: string): Promise<Config> {
  const path = join(dir, RUN_FILES.config);
  return validated(configSchema, await upToDate(Object(await readJsonFile(path)), dir), path);
}

/** The run in `dir`, of any format version. Any other folder is an InputError. */
export async function readRun(dir: string): Promise<StoredRun> {
  const results = await readResults(validated(z.string().min(1), dir, "the run folder"));
  if (!results)
    throw new InputError(`${dir} has no ${RUN_FILES.results}. Give a run folder, which is a config's output_dir.`);
  return { dir, results, config: await readStoredConfig(dir) };
}
