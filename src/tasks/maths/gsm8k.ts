import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { readJsonLines } from "../../data/json-lines.js";
import type { SourceRow, Split } from "../../data/problem.js";
import { type Download, downloadFile } from "../../support/download.js";
import { cacheDir } from "../../support/package.js";

const COMMIT = "3101c7d5072418e28b9008a6636bde82a006892c";
const PUBLISHER = `https://raw.githubusercontent.com/openai/grade-school-math/${COMMIT}/grade_school_math/data`;

const SHA256: Readonly<Record<Split, string>> = {
  train: "17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465",
  test: "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
};

/** A split of GSM8K, from the cache or else from its publisher. RL_TRAIN_GSM8K_URL names a mirror's folder. */
export async function gsm8kRows(split: Split, onProgress?: Download["onProgress"]): Promise<SourceRow[]> {
  const to = join(cacheDir(), "gsm8k", `${split}.jsonl`);
  const cached = await readFile(to).catch(() => "");
  if (createHash("sha256").update(cached).digest("hex") !== SHA256[split]) {
    const folder = (process.env.RL_TRAIN_GSM8K_URL || PUBLISHER).replace(/\/$/, "");
    const advice = "Check the network, set RL_TRAIN_GSM8K_URL to a mirror, or give the path of a copy of the file.";
    await downloadFile({ url: `${folder}/${split}.jsonl`, to, sha256: SHA256[split], advice, onProgress });
  }
  return readJsonLines(to);
}
