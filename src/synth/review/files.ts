/** A file of problems and the file of its verdicts, followed as they change. */
import { existsSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import pLimit from "p-limit";
import { z } from "zod";
import type { Verdict } from "../../data/review-terms.js";
import type { ColumnSettings } from "../../data/settings.js";
import {
  changeVerdict,
  readVerdicts,
  VERDICTS_ENDING,
  type Verdicts,
  verdictAt,
  verdictsPath,
} from "../../data/verdicts.js";
import { InputError } from "../../support/errors.js";
import { unreadable } from "../../support/files.js";
import { validated } from "../../support/validate.js";
import { type Quality, qualityOf } from "../quality.js";
import { type ReviewedProblem, type ReviewRow, readReviewRows } from "./rows.js";

export const PROBLEMS_FILE = "problems.jsonl";

/** The row was edited or removed after it was shown. */
export class ProblemGone extends InputError {}

/** Both files at one moment. It stays the same object until one of them changes. */
export interface Snapshot {
  rows: readonly ReviewRow[];
  /** Those of the rows, with their verdicts. */
  problems: readonly ReviewedProblem[];
  quality: Quality;
}

export interface ReviewFiles {
  file: string;
  verdictsFile: string;
  snapshot(): Promise<Snapshot>;
  /** Gives the verdict that is on the disk afterwards. */
  change(key: string, change: (stored: Verdict) => Verdict): Promise<Verdict>;
}

/** Calls `read` again only when the file has changed, or the last call has failed. */
function following<T>(path: string, read: () => Promise<T>): () => Promise<T> {
  let last: { stamp: string; value: Promise<T> } | undefined;
  return () => {
    const { ino, size, mtimeMs } = statSync(path, { throwIfNoEntry: false }) ?? {};
    const stamp = `${ino} ${size} ${mtimeMs}`;
    if (last?.stamp !== stamp) last = { stamp, value: read() };
    return last.value.catch((error) => {
      last = undefined;
      throw error;
    });
  };
}

function snapshotOf(rows: readonly ReviewRow[], verdicts: Verdicts): Snapshot {
  const problems = rows.map(({ problem, keys }) => {
    const verdict = verdictAt(verdicts, keys);
    return verdict ? { ...problem, verdict } : problem;
  });
  return { rows, problems, quality: qualityOf(problems) };
}

function problemsFileAt(path: string): string {
  validated(z.string().min(1), path, "The file to review");
  let file: string;
  try {
    file = statSync(path).isDirectory() ? join(path, PROBLEMS_FILE) : path;
    statSync(file);
  } catch (error) {
    throw unreadable(existsSync(path) ? join(path, PROBLEMS_FILE) : path, error);
  }
  if (!file.endsWith(VERDICTS_ENDING)) return file;
  throw new InputError(`${file} holds verdicts. Give ${basename(file, VERDICTS_ENDING)}, which has the problems.`);
}

/** `path` is a data file, or a folder that `synth` wrote. */
export async function openReviewFiles(path: string, columns: ColumnSettings): Promise<ReviewFiles> {
  const file = problemsFileAt(path);
  const verdictsFile = verdictsPath(file);
  const rowsNow = following(file, () => readReviewRows(file, columns));
  const followVerdicts = () => following(verdictsFile, () => readVerdicts(file));
  let verdictsNow = followVerdicts();
  let last: { verdicts: Verdicts; snapshot: Snapshot } | undefined;
  const inTurn = pLimit(1);

  async function snapshot(): Promise<Snapshot> {
    const [rows, verdicts] = await Promise.all([rowsNow(), verdictsNow()]);
    if (last?.snapshot.rows !== rows || last.verdicts !== verdicts)
      last = { verdicts, snapshot: snapshotOf(rows, verdicts) };
    return last.snapshot;
  }
  await snapshot();

  return {
    file,
    verdictsFile,
    snapshot,
    change: (key, change) =>
      inTurn(async () => {
        const found = (await rowsNow()).find(({ keys }) => keys.includes(key));
        if (!found) throw new ProblemGone(`${file} no longer has this problem as it was shown. Reload it.`);
        const stored = await changeVerdict(file, found.keys, found.problem.id, change);
        // Two writes may be too close for the file's time to tell them apart.
        verdictsNow = followVerdicts();
        return stored;
      }),
  };
}
