/** The samples of an evaluation or a sampling that is under way, so that a resumed run need not ask for them again. */
import { appendFileSync, existsSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { jsonLines, wholeJsonLines, writeFileAtomic } from "./files.js";

/** Opens the journal at `path`. What it holds is kept if `goesOn`, and if it was written under the same `conditions`. */
export async function openSampleJournal<Sample>(path: string, conditions: unknown, goesOn: boolean) {
  const text = goesOn && existsSync(path) ? new TextDecoder().decode(await readFile(path)) : "";
  // Each sample stands alone, and may have been paid for, so a damaged line costs no other.
  const [header, ...samples] = text.split(/(?<=\n)/).flatMap(wholeJsonLines);
  const earlier = JSON.stringify(header) === JSON.stringify(conditions) ? (samples as Sample[]) : [];
  await writeFileAtomic(path, jsonLines([conditions, ...earlier]));
  return {
    earlier,
    onSample: (sample: Sample): void => appendFileSync(path, jsonLines([sample])),
    discard: (): Promise<void> => rm(path),
  };
}
