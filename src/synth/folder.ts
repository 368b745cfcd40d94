/** The folder of `synth`. Its journal has every reply so far, from which a later run works out the rest again. */
import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { InputError, messageOf } from "../support/errors.js";
import { hashFiles, jsonLines, jsonText, wholeJsonLines, writeFileAtomic } from "../support/files.js";
import { openSampleJournal } from "../support/journal.js";
import { takeLock } from "../support/lock.js";
import { masked } from "../support/masking.js";
import { largest } from "../support/numbers.js";
import { PROBLEMS_FILE } from "./review/files.js";

const [JOURNAL, DROPPED, SUMMARY] = ["journal.jsonl", "dropped.jsonl", "summary.json"] as const;

/** A reply, the model that a role's server had, or the hash and the size of a problems file that was written. */
type Entry =
  | { key: string; value: unknown }
  | { role: string; model: string }
  | { published: string; count: number; attempts: number };

/** Everything that decides which problems are kept, by the names of the settings. */
export type Conditions = Record<string, unknown>;

export type SynthFolder = Awaited<ReturnType<typeof openJournal>> & { lost: AbortSignal };

function begunOtherwise(dir: string, key: string, value: unknown): InputError {
  const was = ["reference", "avoid"].includes(key) ? "" : ` (${JSON.stringify(value)})`;
  return new InputError(`${dir} was begun with another "${key}"${was}. Set it back, or choose another folder.`);
}

/** Refuses a folder whose files a run under `conditions` would spoil. */
async function checkEarlier(dir: string, conditions: Conditions): Promise<void> {
  const path = join(dir, JOURNAL);
  const taken = [JOURNAL, PROBLEMS_FILE, DROPPED, SUMMARY].find((name) => existsSync(join(dir, name)));
  if (!taken) return;
  const text = taken === JOURNAL ? await readFile(path, "utf8") : "";
  const lines = wholeJsonLines(text) as [Conditions?, ...Entry[]];
  const [earlier, ...entries] = lines;
  if (!earlier?.reference)
    throw new InputError(`${join(dir, taken)} is not from a run of synth. Choose another folder.`);
  if (lines.length < text.split("\n").length - 1)
    throw new InputError(`${path} line ${lines.length + 1} is damaged. Remove that line.`);
  const changed = Object.keys(conditions).find(
    (key) => JSON.stringify(earlier[key]) !== JSON.stringify(conditions[key]),
  );
  if (changed) throw begunOtherwise(dir, changed, earlier[changed]);
  const problems = join(dir, PROBLEMS_FILE);
  const now = await hashFiles([problems]);
  if (existsSync(problems) && !entries.some((entry) => "published" in entry && entry.published === now))
    throw new InputError(`${problems} has been edited, and would be written over. Choose another folder and seed.`);
}

async function openJournal(dir: string, conditions: Conditions) {
  await checkEarlier(dir, conditions);
  const { earlier, onSample: append } = await openSampleJournal<Entry>(join(dir, JOURNAL), conditions, true);
  const replies = new Map(earlier.flatMap((entry) => ("key" in entry ? [[entry.key, entry.value] as const] : [])));
  const published = earlier.filter((entry) => "published" in entry);
  return {
    problemsFile: join(dir, PROBLEMS_FILE),
    replies: replies.size,
    /** How far earlier runs got. Their problems may have verdicts, so no later run writes fewer. */
    reached: {
      count: largest(published.map(({ count }) => count)),
      attempts: largest(published.map(({ attempts }) => attempts)),
    },
    /** A server may have been started again with another model. */
    checkModel(role: string, model: string): void {
      const before = earlier.filter((entry) => "role" in entry).find((entry) => entry.role === role);
      if (!before) append({ role, model });
      else if (before.model !== model) throw begunOtherwise(dir, role, before.model);
    },
    /** A result that is not `final` is asked for again by the next run. */
    async remember<T>(key: string, work: () => Promise<T>, final = (_: T) => true): Promise<T> {
      if (replies.has(key)) return replies.get(key) as T;
      const value = await work();
      if (final(value)) append({ key, value: masked(value) });
      return value;
    },
    async publish(rows: readonly object[], dropped: readonly object[]): Promise<void> {
      // The file may have been edited while this run was at work.
      await checkEarlier(dir, conditions);
      const text = jsonLines(masked(rows));
      append({ published: hash("sha256", text), count: rows.length, attempts: rows.length + dropped.length });
      await writeFileAtomic(join(dir, PROBLEMS_FILE), text);
      await writeFileAtomic(join(dir, DROPPED), jsonLines(masked(dropped)));
    },
    writeSummary: (summary: object) => writeFileAtomic(join(dir, SUMMARY), jsonText(summary)),
  };
}

/** Lends `work` the folder, which no other process can take meanwhile. */
export async function withSynthFolder<T>(
  dir: string,
  conditions: Conditions,
  work: (folder: SynthFolder) => Promise<T>,
): Promise<T> {
  const lock = await mkdir(dir, { recursive: true })
    .then(() => takeLock(join(dir, ".lock"), 0))
    .catch((error) => {
      throw new InputError(`Cannot write to the folder ${dir} (${messageOf(error)}). Choose another.`);
    });
  if (!lock) throw new InputError(`Another process is writing to ${dir}. Wait for it, or choose another folder.`);
  try {
    return await work({ ...(await openJournal(dir, conditions)), lost: lock.lost });
  } finally {
    await lock.release();
  }
}
