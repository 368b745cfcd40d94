/** What a person said of the problems in a data file. The verdicts stand in a file beside it, which is never changed. */
import { hash } from "node:crypto";
import { existsSync, lstatSync, realpathSync } from "node:fs";
import { z } from "zod";
import { InputError, oneLine } from "../support/errors.js";
import { jsonLines, writeFileAtomic } from "../support/files.js";
import { takeLock } from "../support/lock.js";
import { readJsonLines } from "./json-lines.js";
import type { Problem } from "./problem.js";
import { DIMENSIONS, MAX_COMMENT, STATUSES, type Standing } from "./review-terms.js";

/** A row with this value in any column needs approval, wherever it is copied to. */
export const GENERATED_MARK = "rl-train synth";

const verdict = z.strictObject({
  /** Null keeps the scores and the comment of a problem that is not decided yet. */
  status: z.enum(STATUSES).nullable(),
  scores: z.partialRecord(z.enum(DIMENSIONS), z.int().min(1).max(5)),
  comment: z.string().max(MAX_COMMENT),
});
/** The parts of a verdict that change. */
export const verdictInput = verdict.partial();
export type VerdictInput = z.input<typeof verdictInput>;

const storedVerdict = verdict.extend({ key: z.string(), id: z.string(), time: z.string() });
export type StoredVerdict = z.output<typeof storedVerdict>;
export type Verdicts = ReadonlyMap<string, StoredVerdict>;

export const VERDICTS_ENDING = ".verdicts.jsonl";

/** A link with no verdicts of its own has those of the file that it leads to. */
export function verdictsPath(file: string): string {
  const isLink = existsSync(file) && lstatSync(file).isSymbolicLink();
  return (isLink && !existsSync(file + VERDICTS_ENDING) ? realpathSync(file) : file) + VERDICTS_ENDING;
}

/** Names a problem by its content. So a verdict follows its row through the file, and lapses when the row is edited. */
export function problemKey(problem: Problem): string {
  const { history = [], since = [], writtenAnswer, solution, turns = since } = problem;
  const { question } = problem.joined ?? problem;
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

/** Resolves once the change is on the disk. Whatever else another page or process has saved meanwhile is kept. */
export async function saveVerdict(file: string, key: string, id: string, change: VerdictInput): Promise<void> {
  const path = verdictsPath(file);
  const lock = await takeLock(`${path}.lock`, 15);
  if (!lock) throw new Error(`Another process is still writing ${path}.`);
  try {
    const verdicts = new Map(await readVerdicts(file));
    const earlier = verdicts.get(key);
    const { status = earlier?.status ?? null, comment = earlier?.comment ?? "" } = change;
    const scores = { ...earlier?.scores, ...change.scores };
    verdicts.set(key, { id, status, scores, comment, time: new Date().toISOString(), key });
    await writeFileAtomic(path, jsonLines([...verdicts.values()]));
  } finally {
    await lock.release();
  }
}

/** Where each of a source's problems stands, by its id. None needs approval unless it is generated or `file` has verdicts. */
export async function standingsOf(
  problems: readonly Problem[],
  file: string | undefined,
  asReviewed: (problem: Problem) => Problem,
): Promise<Map<string, Standing>> {
  const verdicts = file === undefined ? undefined : await readVerdicts(file);
  const pending = verdicts?.size ? problems : problems.filter(({ row }) => Object.values(row).includes(GENERATED_MARK));
  return new Map(pending.map((each) => [each.id, verdicts?.get(problemKey(asReviewed(each)))?.status ?? "unreviewed"]));
}
