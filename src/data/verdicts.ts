/** What a person said of the problems in a data file. The verdicts stand in a file beside it, which is never changed. */
import { existsSync, lstatSync, realpathSync } from "node:fs";
import { z } from "zod";
import { InputError, oneLine } from "../support/errors.js";
import { jsonLines, writeFileAtomic } from "../support/files.js";
import { takeLock } from "../support/lock.js";
import { readJsonLines } from "./json-lines.js";
import type { Problem } from "./problem.js";
import {
  DIMENSIONS,
  isSameVerdict,
  MAX_COMMENT,
  NO_VERDICT,
  STATUSES,
  type Standing,
  type Verdict,
} from "./review-terms.js";

/** A row with this value in any column needs approval, wherever it is copied to. */
export const GENERATED_MARK = "rl-train synth";

export const wholeVerdict = z.strictObject({
  status: z.enum(STATUSES).nullable(),
  scores: z.partialRecord(z.enum(DIMENSIONS), z.int().min(1).max(5)),
  comment: z.string().max(MAX_COMMENT),
});
/** The parts of a verdict that change. */
export const verdictInput = wholeVerdict.partial();
export type VerdictInput = z.input<typeof verdictInput>;

const storedVerdict = z.strictObject({ id: z.string(), ...wholeVerdict.shape, time: z.string(), key: z.string() });
export type StoredVerdict = z.output<typeof storedVerdict>;
export type Verdicts = ReadonlyMap<string, StoredVerdict>;

export const VERDICTS_ENDING = ".verdicts.jsonl";

/** A link with no verdicts of its own has those of the file that it leads to. */
export function verdictsPath(file: string): string {
  const isLink = existsSync(file) && lstatSync(file).isSymbolicLink();
  return (isLink && !existsSync(file + VERDICTS_ENDING) ? realpathSync(file) : file) + VERDICTS_ENDING;
}

/** A problem's key, and then any that an earlier version stored its verdict under. */
export type VerdictKeys = readonly [string, ...string[]];

export function verdictAt(verdicts: Verdicts, keys: VerdictKeys): StoredVerdict | undefined {
  return verdicts.get(keys.find((key) => verdicts.has(key)) ?? keys[0]);
}

/** The verdicts on `file`, by key. */
export async function readVerdicts(file: string): Promise<Verdicts> {
  const path = verdictsPath(file);
  const rows = existsSync(path) ? await readJsonLines(path) : [];
  return new Map(
    rows.map(({ row, origin }) => {
      const { data, error } = storedVerdict.safeParse(row);
      if (data) return [data.key, data];
      const { path, message } = error.issues[0]!;
      throw new InputError(oneLine(`${origin}: not a verdict (${path.join(".")} ${message}). Fix or remove the line.`));
    }),
  );
}

/**
 * Replaces a verdict with what `change` makes of it, and gives that once it is on the disk. No other page or process
 * writes in between.
 */
export async function changeVerdict(
  file: string,
  keys: VerdictKeys,
  id: string,
  change: (stored: Verdict) => Verdict,
): Promise<Verdict> {
  const path = verdictsPath(file);
  const lock = await takeLock(`${path}.lock`, 15);
  if (!lock) throw new Error(`Another process is still writing ${path}.`);
  try {
    const verdicts = new Map(await readVerdicts(file));
    const { key, ...stored } = verdictAt(verdicts, keys) ?? { ...NO_VERDICT, key: keys[0] };
    const { status, scores, comment } = change(stored);
    const changed = { status, scores, comment };
    if (isSameVerdict(changed, stored)) return changed;
    if (isSameVerdict(changed, NO_VERDICT)) verdicts.delete(key);
    else verdicts.set(key, { id, ...changed, time: new Date().toISOString(), key });
    await writeFileAtomic(path, jsonLines([...verdicts.values()]));
    return changed;
  } finally {
    await lock.release();
  }
}

/**
 * Where each of a source's problems stands, by its id. None needs approval unless it is generated, or a problem of
 * `file` has been decided. Scores and comments decide nothing.
 */
export async function standingsOf(
  problems: readonly Problem[],
  file: string | undefined,
  keysOf: (problem: Problem) => VerdictKeys,
): Promise<Map<string, Standing>> {
  const verdicts: Verdicts = file === undefined ? new Map() : await readVerdicts(file);
  const isUnderReview = [...verdicts.values()].some(({ status }) => status !== null);
  const pending = isUnderReview ? problems : problems.filter(({ row }) => Object.values(row).includes(GENERATED_MARK));
  return new Map(pending.map((each) => [each.id, verdictAt(verdicts, keysOf(each))?.status ?? "unreviewed"]));
}
