/** Finds and reads the evaluations in a run's folder, or the one in a folder that `eval` wrote. */

import { existsSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { isMath } from "../../eval/analysis/diagnose.js";
import { identitiesOf } from "../../eval/analysis/pairing.js";
import { readSamples } from "../../eval/read.js";
import { InputError } from "../../support/errors.js";
import { readJsonFile } from "../../support/files.js";
import { isRun, RUN_FILES, RUN_FOLDERS, runOfEvaluation } from "../../support/run-layout.js";
import { readAs } from "../../tasks/kinds.js";
import { readSource } from "../../tasks/load.js";
import { referenceOf, type Sample } from "../../tasks/sample.js";
import type { Config } from "../config/config.js";
import { POLICIES, type Policy, readResults } from "./results.js";

const SAMPLES = "samples.jsonl";

export interface EvaluationPlace {
  /** The folder of `samples.jsonl`. */
  folder: string;
  /** Null outside a run. */
  stage: Policy | null;
}

/** The stage of the run that a folder belongs to. */
function stageOf(folder: string): Policy | null {
  return (runOfEvaluation(folder) && POLICIES.find((policy) => policy === basename(resolve(folder)))) || null;
}

/** A stage that trains further leaves its earlier evaluation behind, which `results.json` then no longer lists. */
async function evaluationsOfRun(dir: string): Promise<EvaluationPlace[]> {
  const tested = (await readResults(dir))?.test;
  return POLICIES.filter((stage) => !tested || tested[stage])
    .map((stage) => ({ folder: join(dir, RUN_FOLDERS.evaluations, stage), stage }))
    .filter(({ folder }) => existsSync(join(folder, SAMPLES)));
}

/** The evaluations at `path`, from the earliest stage to the latest, or only that of `stage`. There is at least one. */
export async function findEvaluations(path: string, stage?: Policy): Promise<EvaluationPlace[]> {
  const advice = "Give a run's folder, or the --out folder of rl-train eval.";
  if (!existsSync(path)) throw new InputError(`${path} does not exist. ${advice}`);
  const dir = basename(path) === SAMPLES && statSync(path).isFile() ? dirname(path) : path;
  const places = existsSync(join(dir, SAMPLES)) ? [{ folder: dir, stage: stageOf(dir) }] : await evaluationsOfRun(dir);
  if (places.length === 0) {
    throw new InputError(
      isRun(dir)
        ? `The run in ${dir} has no evaluation yet. Run its eval-sft or eval-grpo stage.`
        : `${path} holds no evaluation. ${advice}`,
    );
  }
  const chosen = places.filter((place) => stage === undefined || place.stage === stage);
  if (chosen.length > 0) return chosen;
  const stages = places.flatMap((place) => place.stage ?? []);
  const others = stages.length > 0 ? `Choose from: ${stages.join(", ")}` : "It is not a run, so name no stage";
  throw new InputError(`${path} has no evaluation of the stage ${stage}. ${others}.`);
}

async function withData(samples: Sample[], data: string, columns?: Config["data"]["columns"]): Promise<Sample[]> {
  const math = isMath(samples[0]!);
  const use = { tools: false, environment: samples.some(({ episode }) => episode?.step_rewards) };
  const { problems } = await readSource(data, "test", { columns, use });
  const asRead = problems.map((problem) => (problem.format ? problem : readAs(math ? "math" : "text", problem)));
  const index = new Map(identitiesOf(asRead).map((key, i) => [key, asRead[i]!]));
  const found = identitiesOf(samples).map((key) => index.get(key));
  const missing = samples.filter((_, i) => !found[i]);
  if (missing.length === 0) return samples.map((sample, i) => ({ ...sample, ...referenceOf(found[i]!, math) }));
  throw new InputError(
    `${data} lacks ${missing.length} of the ${samples.length} evaluated problems, such as ` +
      `${JSON.stringify(missing[0]!.id)}. Give the data that was evaluated with --data.`,
  );
}

async function dataSettingsOf(run: string): Promise<Partial<Config["data"]> | undefined> {
  const path = join(run, RUN_FILES.config);
  return existsSync(path) ? ((await readJsonFile(path)) as Partial<Config> | null)?.data : undefined;
}

/**
 * An evaluation's samples. Reference solutions and columns come from `data` if it is given. In a run whose samples
 * keep no columns, those come from the file that its config names.
 */
export async function loadSamples(
  { folder, stage }: EvaluationPlace,
  { data, by = [] }: { data?: string; by?: readonly string[] },
): Promise<Sample[]> {
  const samples = await readSamples(join(folder, SAMPLES));
  if (!stage) return data === undefined ? samples : withData(samples, data);
  const run = join(folder, "../..");
  if (data !== undefined || (by.length > 0 && samples.every(({ columns }) => !columns))) {
    const { test, train, columns } = (await dataSettingsOf(run)) ?? {};
    const named = test ?? train;
    const source = data ?? (typeof named === "string" && existsSync(named) ? named : undefined);
    if (source !== undefined) return withData(samples, source, columns);
  }
  return samples;
}
