/** The samples of an evaluation or a sampling that is under way, so that a resumed run need not ask for them again. */
import { appendFileSync, existsSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { jsonLines, wholeJsonLines, writeFileAtomic } from "./files.js";

/** Opens the journal at `path`. What it holds is kept if `goesOn`, and if it was written under the same `conditions`. */
export async function openSampleJournal<Sample>(path: string, conditions: unknown, goesOn: boolean) {
  const [header, ...samples] = goesOn && existsSync(path) ? wholeJsonLines(await readFile(path, "utf8")) : [];
  const earlier = JSON.stringify(header) === JSON.stringify(conditions) ? (samples as Sample[]) : [];
  await writeFileAtomic(path, jsonLines([conditions, ...earlier]));
  return {
    earlier,
    onSample: (sample: Sample): void => appendFileSync(path, jsonLines([sample])),
    discard: (): Promise<void> => rm(path),
  };
}
