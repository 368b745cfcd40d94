/** What an evaluation has got so far, kept as it comes, so that an interrupted one pays for nothing twice. */
import { hash } from "node:crypto";
import { jsonLines, writeFileAtomic } from "../support/files.js";
import { openSampleJournal } from "../support/journal.js";
import { masked } from "../support/masking.js";

export const JOURNAL_MARK = "rl-train's unfinished evaluation";

/** All that replies, and all else that scored samples, depend on. A kind that is left out is not kept. */
export type JournalConditions = Partial<Record<"reply" | "sample", unknown>>;

export interface Journal {
  /** How many entries it holds, under any conditions. */
  readonly size: number;
  /** How many have been used in place of work. */
  readonly reused: number;
  /** The value that was kept for `about` under the same conditions. Else that of `work`, which is kept if `isFinal`. */
  remember<T>(
    kind: keyof JournalConditions,
    about: () => [problem: unknown, ...details: unknown[]],
    work: () => Promise<T>,
    isFinal: (value: T) => boolean,
  ): Promise<T>;
  /** Drops the entries of the problems that were asked about under these conditions. Returns how many others stay. */
  finish(): Promise<number>;
  discard(): Promise<void>;
}

interface Entry {
  /** Stands for the problem, as this model is asked it. */
  problem: string;
  key: string;
  value: unknown;
}

export type Remembering = Pick<Journal, "remember">;

/** Keeps nothing. */
export const NO_JOURNAL: Remembering = { remember: (_kind, _about, work) => work() };

/** A hash of settings or rows. Code counts by its text. */
export function digestOf(value: unknown): string {
  const asText = (_: string, each: unknown) => (["function", "bigint"].includes(typeof each) ? String(each) : each);
  return hash("sha256", JSON.stringify([value], asText)).slice(0, 32);
}

/** Entries that were made under other conditions stay in the file, for when those are in force again. */
export async function openJournal(path: string, conditions: JournalConditions, goesOn = true): Promise<Journal> {
  const file = await openSampleJournal<Entry>(path, JOURNAL_MARK, goesOn);
  const earlier = new Map(file.earlier.map(({ key, value }) => [key, value]));
  const digests = { reply: digestOf(conditions.reply), sample: digestOf(conditions) };
  const seen = new Set<string>();
  const journal = {
    size: earlier.size,
    reused: 0,
    async remember(kind, about, work, isFinal) {
      if (conditions[kind] === undefined) return work();
      const [subject, ...details] = about();
      const problem = digestOf([digests.reply, subject]);
      const key = digestOf([kind, digests[kind], problem, details]);
      seen.add(problem);
      if (earlier.has(key)) {
        journal.reused++;
        return earlier.get(key) as never;
      }
      const value = await work();
      if (!isFinal(value)) return value;
      file.onSample({ problem, key, value: masked(value) });
      journal.size++;
      return value;
    },
    async finish() {
      const others = file.earlier.filter(({ problem }) => !seen.has(problem));
      await (others.length > 0 ? writeFileAtomic(path, jsonLines([JOURNAL_MARK, ...others])) : file.discard());
      return others.length;
    },
    discard: file.discard,
  } satisfies Journal as Journal & { size: number; reused: number };
  return journal;
}
