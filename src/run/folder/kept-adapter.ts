/** The adapter that a training stage kept. Its checksum is in the results, and a copy of it in a checkpoint. */
import { existsSync } from "node:fs";
import { copyFile, cp } from "node:fs/promises";
import { join } from "node:path";
import { InputError } from "../../support/errors.js";
import { replaceFile } from "../../support/files.js";
import { RUN_FOLDERS } from "../../support/run-layout.js";
import { setting } from "../../support/wording.js";
import type { Config } from "../config/config.js";
import { ADAPTER_FILES, adapterChecksum, adapterCopies } from "./checkpoints.js";
import type { Results, TrainingStage } from "./results.js";

interface RunPlace {
  dir: string;
  config: Pick<Config, TrainingStage>;
  results: Results;
}

export function adapterDir({ dir, config }: Omit<RunPlace, "results">, stage: TrainingStage): string {
  return config[stage].output_dir ?? join(dir, stage);
}

export function checkpointsDir(run: string, stage: TrainingStage): string {
  return join(run, RUN_FOLDERS.checkpoints, stage);
}

type Copies = Awaited<ReturnType<typeof adapterCopies>>;

async function copiesOfStep(run: string, stage: TrainingStage, step: number): Promise<Copies> {
  return (await adapterCopies(checkpointsDir(run, stage))).filter((copy) => copy.step === step);
}

async function firstWhole(copies: Copies): Promise<string | undefined> {
  for (const copy of copies) if ((await adapterChecksum(copy.dir)) === copy.sha256) return copy.dir;
  return undefined;
}

/** The steps of a stage whose adapters the run still has, from first to last. */
export async function keptSteps({ dir, results }: RunPlace, stage: TrainingStage): Promise<number[]> {
  const saved = (await adapterCopies(checkpointsDir(dir, stage))).map(({ step }) => step);
  return [...new Set(saved.concat(results[stage]?.chosen_step ?? []))].sort((a, b) => a - b);
}

/** Where a checkpoint has a whole copy of the adapter of one of `keptSteps`. */
export async function checkpointAdapter(run: string, stage: TrainingStage, step: number): Promise<string> {
  const copies = await copiesOfStep(run, stage, step);
  const found = await firstWhole(copies);
  if (found) return found;
  throw new InputError(`The adapter in ${copies[0]!.dir} is damaged. Put it back from a backup, or take another step.`);
}

/** Where a whole copy of a finished stage's adapter is: in its own folder, or else in a checkpoint. */
async function findAdapter(run: RunPlace, stage: TrainingStage): Promise<string | undefined> {
  const own = adapterDir(run, stage);
  const { sha256, chosen_step } = run.results[stage]!;
  const found = await adapterChecksum(own);
  if (found === sha256) return own;
  const copies = await copiesOfStep(run.dir, stage, chosen_step);
  // Version 1 has checksums in its checkpoints only.
  if (!sha256 && (copies.length === 0 || copies.some((copy) => copy.sha256 === found))) return own;
  return firstWhole(copies);
}

/** As `findAdapter`, for work that cannot do without it. */
export async function wholeAdapter(run: RunPlace, stage: TrainingStage): Promise<string> {
  const found = await findAdapter(run, stage);
  if (found) return found;
  throw new InputError(
    `The adapter in ${adapterDir(run, stage)} is damaged or gone, and no checkpoint has a whole copy. Put it back ` +
      `from a backup, or train again with ${setting("output_dir", "DIR")}.`,
  );
}

/** Puts a damaged adapter back from its checkpoint, and returns what to tell the user if it did. */
export async function restoreAdapter(run: RunPlace, stage: TrainingStage): Promise<string | undefined> {
  const [own, whole] = [adapterDir(run, stage), await findAdapter(run, stage)];
  if (!whole || whole === own) return undefined;
  // What is there may be an adapter of the user's own, so it is kept.
  const aside = existsSync(own) ? `${checkpointsDir(run.dir, stage)}-replaced` : undefined;
  for (const name of ADAPTER_FILES) {
    if (aside && existsSync(join(own, name))) await cp(join(own, name), join(aside, name), { dereference: true });
    await replaceFile(join(own, name), (temporary) => copyFile(join(whole, name), temporary));
  }
  return `The adapter in ${own} was ${aside ? `damaged (it is now in ${aside})` : "gone"}, and is restored from ${whole}.`;
}
