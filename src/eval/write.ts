import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { InputError, messageOf } from "../support/errors.js";
import { errorCode, jsonLines, jsonText, writeFileAtomic } from "../support/files.js";
import type { Evaluation } from "./evaluate.js";

/** A key that tells each of our files from a user's file of the same name. */
const OWN_KEYS = { "samples.jsonl": '"reward_terms":', "summary.json": '"reward_failures":' };

/**
 * Refuses a folder where writing an evaluation would replace anything but an earlier one. Call it before the work, so
 * that no result is lost.
 */
export async function checkEvaluationFolder(folder: string): Promise<void> {
  for (const [name, key] of Object.entries(OWN_KEYS)) {
    const path = join(folder, name);
    const content = await readFile(path).catch((error) => {
      if (errorCode(error) === "ENOENT") return null;
      throw new InputError(`Cannot write ${path}: ${messageOf(error)}. Choose another folder.`);
    });
    if (content && !content.includes(key)) {
      throw new InputError(`${path} exists and is not from an rl-train evaluation. Move it, or choose another folder.`);
    }
  }
}

/** Writes `samples.jsonl`, then `summary.json`. Everything else in the folder stays. */
export async function writeEvaluation(folder: string, { summary, samples }: Evaluation): Promise<void> {
  await checkEvaluationFolder(folder);
  await writeFileAtomic(join(folder, "samples.jsonl"), jsonLines(samples));
  await writeFileAtomic(join(folder, "summary.json"), jsonText(summary));
}
