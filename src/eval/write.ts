/** The files of an evaluation, of its analysis, and of a judge's comparison. */
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { jsonLines, jsonText, writeFileAtomic } from "../support/files.js";
import { masked } from "../support/masking.js";
import { foreignFile, type Output, requireOwn } from "../support/own-files.js";
import type { Analysis } from "./analysis/analyze.js";
import type { Evaluation } from "./evaluate.js";
import { JOURNAL_MARK } from "./journal.js";

export const EVALUATION_FILES = { samples: "samples.jsonl", summary: "summary.json", journal: "unfinished.jsonl" };
const { samples: SAMPLES, summary: SUMMARY, journal: JOURNAL } = EVALUATION_FILES;

export const EVALUATION: Output = {
  maker: "evaluation",
  marks: { [SAMPLES]: '"reward_terms":', [SUMMARY]: '"reward_failures":', [JOURNAL]: JOURNAL_MARK },
};
const ANALYSIS: Output = {
  maker: "analysis",
  marks: { "errors.jsonl": '"false_equation":', "analysis.json": '"unclassified":' },
  advice: "Move it.",
};
export const PAIRS: Output = {
  maker: "judge",
  marks: { "pairs.jsonl": '"orders":', "win-rates.json": '"position_bias":', [JOURNAL]: JOURNAL_MARK },
};

/** Writes an output's lines and then its summary, which are the first two of its files. */
async function write(folder: string, output: Output, lines: readonly object[], summary: object): Promise<void> {
  await requireOwn(folder, output);
  const [linesName, summaryName] = Object.keys(output.marks);
  await writeFileAtomic(join(folder, linesName!), jsonLines(lines.map((line) => masked(line))));
  await writeFileAtomic(join(folder, summaryName!), jsonText(masked(summary)));
}

/** Removes an output's files, unless one of them is the user's. */
export async function removeOutput(folder: string, output: Output): Promise<void> {
  if (await foreignFile(folder, output).catch(() => true)) return;
  for (const name of Object.keys(output.marks)) await rm(join(folder, name), { force: true });
}

/** An analysis of earlier samples goes, and all else in the folder stays. */
export async function writeEvaluation(folder: string, { summary, samples }: Evaluation): Promise<void> {
  await requireOwn(folder, EVALUATION);
  await removeOutput(folder, ANALYSIS);
  await write(folder, EVALUATION, samples, summary);
}

export function writeAnalysis(folder: string, { diagnoses, ...summary }: Analysis): Promise<void> {
  return write(folder, ANALYSIS, diagnoses, summary);
}

export function writePairs(folder: string, summary: object, pairs: readonly object[]): Promise<void> {
  return write(folder, PAIRS, pairs, summary);
}
