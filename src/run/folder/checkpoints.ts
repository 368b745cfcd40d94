/**
 * A training stage's checkpoints. Each is a folder that PEFT can load as it is, with the rest of the state in PEFT's
 * layout too, so that it does not depend on the device. `checkpoint.json` has the position and every file's SHA-256.
 */
import { createHash } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { FILES } from "../../engine/model/files/names.js";
import { type PeftOptions, readPeftAdapter, writePeftAdapter } from "../../engine/model/files/peft.js";
import type { AdapterWeights } from "../../engine/model/types.js";
import { InputError, messageOf, oneLine } from "../../support/errors.js";
import {
  errorCode,
  hashFiles,
  jsonLines,
  jsonText,
  readJsonFile,
  replaceFolder,
  wholeJsonLines,
} from "../../support/files.js";
import { validated } from "../../support/validate.js";
import type { GroupRecord } from "../../train/prompt-choice.js";
import type { TrainerState } from "../../train/trainer.js";
import type { Check } from "./results.js";

const FORMAT_VERSION = 1;
const MANIFEST = "checkpoint.json";
const OUTCOMES = "outcomes.jsonl";

const positionSchema = z.object({
  step: z.int().positive(),
  /** AdamW's own count, which a skipped step does not advance. */
  updates: z.int().nonnegative(),
  /** Null where a value was not finite. */
  validation: z.array(
    z.object({ step: z.int().positive(), value: z.number().nullable() }).catchall(z.number().nullable()),
  ),
  best_step: z.int().positive().nullable(),
});
const manifestSchema = z.object({ position: positionSchema, sha256: z.record(z.string(), z.string()) });

export interface Checkpoint {
  step: number;
  trainer: TrainerState;
  reference: AdapterWeights | undefined;
  validation: Check[];
  /** The best adapter that was validated so far. */
  best: { step: number; weights: AdapterWeights } | undefined;
  /** What GRPO chooses its prompts by, if it does. */
  outcomes?: readonly GroupRecord[];
}

/** The steps that have a checkpoint in `dir`, newest first. */
export function checkpointSteps(dir: string): number[] {
  const names = existsSync(dir) ? readdirSync(dir) : [];
  return names
    .flatMap((name) => /^step-(\d+)$/.exec(name)?.[1] ?? [])
    .map(Number)
    .sort((a, b) => b - a);
}

export const ADAPTER_FILES = [FILES.adapterConfig, FILES.adapterWeights];

export function adapterChecksum(dir: string): Promise<string> {
  return hashFiles(ADAPTER_FILES.map((name) => join(dir, name)));
}

/** The adapters that the checkpoints in `dir` hold, each with its step and the checksum that it should have. */
export async function adapterCopies(dir: string): Promise<{ step: number; dir: string; sha256: string }[]> {
  const copies = [];
  for (const folder of checkpointSteps(dir).map((each) => join(dir, `step-${each}`))) {
    const { data } = manifestSchema.safeParse(await readJsonFile(join(folder, MANIFEST)).catch(() => null));
    if (!data) continue;
    const { position, sha256 } = data;
    copies.push({ step: position.step, dir: folder, sha256: sha256["."]! });
    if (position.best_step) copies.push({ step: position.best_step, dir: join(folder, "best"), sha256: sha256.best! });
  }
  return copies;
}

async function checksums(dir: string, position: unknown): Promise<Record<string, string>> {
  const sums: Record<string, string> = {
    position: createHash("sha256").update(JSON.stringify(position)).digest("hex"),
  };
  for (const part of [".", "mean", "variance", "reference", "best"].filter((name) => existsSync(join(dir, name)))) {
    sums[part] = await adapterChecksum(join(dir, part));
  }
  if (existsSync(join(dir, OUTCOMES))) sums.outcomes = await hashFiles([join(dir, OUTCOMES)]);
  return sums;
}

/** Writes a checkpoint atomically, and then removes all but the newest `kept`, unless that is null. */
export async function saveCheckpoint(
  dir: string,
  checkpoint: Checkpoint,
  options: PeftOptions,
  kept: number | null,
): Promise<void> {
  const { step, trainer, reference, validation, best, outcomes } = checkpoint;
  await replaceFolder(join(dir, `step-${step}`), async (folder) => {
    await writePeftAdapter(folder, trainer.adapter, options);
    const parts = { mean: trainer.mean, variance: trainer.variance, reference, best: best?.weights };
    for (const [name, weights] of Object.entries(parts))
      if (weights) await writePeftAdapter(join(folder, name), weights, options);
    if (outcomes) await writeFile(join(folder, OUTCOMES), jsonLines(outcomes));
    const position = { step, updates: trainer.updates, validation, best_step: best?.step ?? null };
    await writeFile(
      join(folder, MANIFEST),
      jsonText({ format_version: FORMAT_VERSION, position, sha256: await checksums(folder, position) }),
    );
  });
  // One that is newer than this was found damaged. It is left for its step to replace.
  for (const old of checkpointSteps(dir)
    .filter((each) => each <= step)
    .slice(kept ?? Infinity))
    await rm(join(dir, `step-${old}`), { recursive: true });
}

class NewerFormat extends InputError {}

async function readCheckpoint(folder: string, { architecture }: PeftOptions): Promise<Checkpoint> {
  const json = JSON.parse(await readFile(join(folder, MANIFEST), "utf8"));
  const version = Reflect.get(Object(json), "format_version");
  if (version > FORMAT_VERSION)
    throw new NewerFormat(`${folder} has format version ${version}. Resume it with a newer rl-train.`);
  const { position, sha256 } = validated(
    manifestSchema.extend({ format_version: z.literal(FORMAT_VERSION) }),
    json,
    MANIFEST,
  );
  const found = await checksums(folder, position);
  const wrong = Object.keys({ ...sha256, ...found }).find((part) => sha256[part] !== found[part]);
  if (wrong) throw new Error(`the checksum of its ${wrong === "." ? "adapter" : wrong} is wrong`);
  const read = (part: string) => readPeftAdapter(join(folder, part), architecture);
  return {
    step: position.step,
    trainer: {
      adapter: await read("."),
      mean: await read("mean"),
      variance: await read("variance"),
      updates: position.updates,
    },
    reference: "reference" in found ? await read("reference") : undefined,
    validation: position.validation.map((check) => ({ ...check, value: check.value ?? Number.NaN })),
    best: position.best_step === null ? undefined : { step: position.best_step, weights: await read("best") },
    outcomes:
      "outcomes" in found
        ? (wholeJsonLines(await readFile(join(folder, OUTCOMES), "utf8")) as GroupRecord[])
        : undefined,
  };
}

/** The newest whole checkpoint. `warn` is told of each damaged one that is passed over. */
export async function newestCheckpoint(
  dir: string,
  options: PeftOptions,
  warn: (message: string) => void,
): Promise<Checkpoint | undefined> {
  for (const step of checkpointSteps(dir)) {
    const folder = join(dir, `step-${step}`);
    try {
      return await readCheckpoint(folder, options);
    } catch (error) {
      // A disk that fails to read may work again, so that is no reason to fall back and forget steps.
      if (error instanceof NewerFormat || (errorCode(error) ?? "ENOENT") !== "ENOENT") throw error;
      warn(`The checkpoint ${folder} is damaged, and is passed over: ${oneLine(messageOf(error))}`);
    }
  }
  return undefined;
}
