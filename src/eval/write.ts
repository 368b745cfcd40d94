import { existsSync, realpathSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { InputError, messageOf } from "../support/errors.js";
import { errorCode, jsonLines, jsonText, writeFileAtomic } from "../support/files.js";
import type { Analysis } from "./analysis/analyze.js";
import type { Evaluation } from "./evaluate.js";

/** A key that tells each of our files from a user's file of the same name. */
const OWN_KEYS = { "samples.jsonl": '"reward_terms":', "summary.json": '"reward_failures":' };
const ANALYSIS_KEYS = { "errors.jsonl": '"false_equation":', "analysis.json": '"unclassified":' };
const PAIRS_KEYS = { "pairs.jsonl": '"orders":', "win-rates.json": '"position_bias":' };

/** The first of the files that holds something of the user's. */
async function foreignFile(folder: string, ownKeys: Record<string, string>): Promise<string | undefined> {
  for (const [name, key] of Object.entries(ownKeys)) {
    const path = join(folder, name);
    const content = await readFile(path).catch((error) => {
      if (errorCode(error) === "ENOENT") return null;
      throw new InputError(`Cannot write ${path}: ${messageOf(error)}. Choose another folder.`);
    });
    // An analysis with no wrong answers has an empty list of them.
    const isOwn = !content || content.includes(key) || (ownKeys === ANALYSIS_KEYS && content.length === 0);
    if (!isOwn) return path;
  }
  return undefined;
}

/** Refuses a folder where a file named in `ownKeys` lacks its key, and so is not from an rl-train `maker`. */
export async function checkOwnFiles(folder: string, ownKeys: Record<string, string>, maker: string): Promise<void> {
  const path = await foreignFile(folder, ownKeys);
  if (path)
    throw new InputError(`${path} exists and is not from an rl-train ${maker}. Move it, or choose another folder.`);
}

/**
 * Refuses a folder where writing an evaluation would replace anything but an earlier one. Call it before the work, so
 * that no result is lost.
 */
export function checkEvaluationFolder(folder: string): Promise<void> {
  return checkOwnFiles(folder, OWN_KEYS, "evaluation");
}

/** Refuses to write over the files that stored answers are read from, as those may hold more than is scored. */
export function checkNotReplaced(sources: readonly string[], written: readonly string[]): void {
  const replaced = written.filter(existsSync).map((path) => realpathSync(path));
  const source = sources.find((path) => existsSync(path) && replaced.includes(realpathSync(path)));
  if (source)
    throw new InputError(`${source} holds the answers, and would be replaced. Choose another folder to write to.`);
}

/** Writes `samples.jsonl`, then `summary.json`. An analysis of earlier samples goes, and all else in the folder stays. */
export async function writeEvaluation(folder: string, { summary, samples }: Evaluation): Promise<void> {
  await checkEvaluationFolder(folder);
  if (!(await foreignFile(folder, ANALYSIS_KEYS).catch(() => true))) {
    for (const name of Object.keys(ANALYSIS_KEYS)) await rm(join(folder, name), { force: true });
  }
  await writeFileAtomic(join(folder, "samples.jsonl"), jsonLines(samples));
  await writeFileAtomic(join(folder, "summary.json"), jsonText(summary));
}

/** Writes `errors.jsonl`, then `analysis.json`, beside the samples. */
export async function writeAnalysis(folder: string, { diagnoses, ...summary }: Analysis): Promise<void> {
  const path = await foreignFile(folder, ANALYSIS_KEYS);
  if (path) throw new InputError(`${path} exists and is not from an rl-train analysis. Move it.`);
  await writeFileAtomic(join(folder, "errors.jsonl"), jsonLines(diagnoses));
  await writeFileAtomic(join(folder, "analysis.json"), jsonText(summary));
}

export async function checkPairsFolder(folder: string): Promise<void> {
  const path = await foreignFile(folder, PAIRS_KEYS);
  if (path) throw new InputError(`${path} exists and is not from rl-train judge. Move it, or choose another folder.`);
}

/** Writes a judge's A/B comparison: `pairs.jsonl`, then `win-rates.json`. */
export async function writePairs(folder: string, summary: object, pairs: readonly object[]): Promise<void> {
  await checkPairsFolder(folder);
  await writeFileAtomic(join(folder, "pairs.jsonl"), jsonLines(pairs));
  await writeFileAtomic(join(folder, "win-rates.json"), jsonText(summary));
}
