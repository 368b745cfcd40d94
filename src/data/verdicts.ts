/** What a person said of the problems in a data file. The verdicts stand in a file beside it, which is never changed. */
import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { z } from "zod";
import { InputError } from "../support/errors.js";
import { jsonLines, oneLine, writeFileAtomic } from "../support/files.js";
import { takeLock } from "../support/lock.js";
import { readJsonLines } from "./json-lines.js";
import type { Problem } from "./problem.js";
import { DIMENSIONS, MAX_COMMENT, STATUSES, type Standing } from "./review-terms.js";

/** A row with this value in any column needs approval, wherever it is copied to. */
export const GENERATED_MARK = "rl-train synth";

export const verdictInput = z.strictObject({
  /** Null keeps the scores and the comment of a problem that is not decided yet. */
  status: z.enum(STATUSES).nullable(),
  scores: z.partialRecord(z.enum(DIMENSIONS), z.int().min(1).max(5)).default({}),
  comment: z.string().max(MAX_COMMENT).default(""),
});
export type VerdictInput = z.input<typeof verdictInput>;

const storedVerdict = verdictInput.extend({ key: z.string(), id: z.string(), time: z.string() });
export type StoredVerdict = z.output<typeof storedVerdict>;
export type Verdicts = ReadonlyMap<string, StoredVerdict>;

export const verdictsPath = (file: string): string => `${file}.verdicts.jsonl`;

/** Names a problem by its content. So a verdict follows its row through the file, and lapses when the row is edited. */
export function problemKey({ history = [], question, writtenAnswer, solution, turns = [] }: Problem): string {
  return hash("sha256", JSON.stringify([history, question, writtenAnswer, solution, turns])).slice(0, 24);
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

/** Resolves once the verdict is on the disk. Those that another process has saved meanwhile are kept. */
export async function saveVerdict(file: string, verdict: StoredVerdict): Promise<void> {
  const path = verdictsPath(file);
  const lock = await takeLock(`${path}.lock`, 15);
  if (!lock) throw new Error(`Another process is still writing ${path}.`);
  try {
    const verdicts = new Map(await readVerdicts(file)).set(verdict.key, verdict);
    await writeFileAtomic(path, jsonLines([...verdicts.values()]));
  } finally {
    await lock.release();
  }
}

/** Where each of a source's problems stands, by its id. None needs approval unless it is generated or `file` has verdicts. */
export async function standingsOf(problems: readonly Problem[], file?: string): Promise<Map<string, Standing>> {
  const verdicts = file === undefined ? undefined : await readVerdicts(file);
  const pending = verdicts?.size ? problems : problems.filter(({ row }) => Object.values(row).includes(GENERATED_MARK));
  return new Map(pending.map((each) => [each.id, verdicts?.get(problemKey(each))?.status ?? "unreviewed"]));
}
