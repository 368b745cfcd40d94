import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { downloadFile } from "../support/download.js";
import { readJsonLines } from "./json-lines.js";
import type { SourceRow, Split } from "./problem.js";

export type DownloadProgress = Parameters<typeof downloadFile>[0]["onProgress"];

const PUBLISHER = "https://raw.githubusercontent.com/openai/grade-school-math/master/grade_school_math/data";

const SHA256: Readonly<Record<Split, string>> = {
  train: "17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465",
  test: "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
};

/** A split of GSM8K, from the cache or else from its publisher. RL_TRAIN_GSM8K_URL names a mirror's folder. */
export async function gsm8kRows(split: Split, onProgress?: DownloadProgress): Promise<SourceRow[]> {
  const to = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "rl-train", "gsm8k", `${split}.jsonl`);
  if (!existsSync(to)) {
    const folder = (process.env.RL_TRAIN_GSM8K_URL || PUBLISHER).replace(/\/$/, "");
    await downloadFile({ url: `${folder}/${split}.jsonl`, to, sha256: SHA256[split], onProgress });
  }
  return readJsonLines(to);
}
