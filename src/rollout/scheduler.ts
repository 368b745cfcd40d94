/**
 * Continuous batching, on integers only: which rows decode next, and which pages they hold.
 *
 * Rows that arrive together share the pages of their common prefix. Each row feeds its prompt's last token itself, so
 * its first step is like any other.
 */
import { familiesOf } from "../model/prefixes.js";
import { PagePool, pagesFor } from "./pages.js";

export interface Row {
  readonly prompt: readonly number[];
  readonly maxNewTokens: number;
  /** What has been sampled so far. The caller appends to it. */
  readonly tokens: number[];
}

/** Tokens whose keys and values must be computed before decoding goes on. */
export interface Fill {
  tokens: readonly number[];
  position: number;
  prefixLength: number;
  pages: readonly number[];
}

export interface Round<R> {
  /** To be run in this order: new prefixes, what new rows have after their prefix, and a decode call. */
  prefixes: Fill[];
  tails: Fill[];
  rows: { row: R; prefixLength: number; pages: number[] }[];
}

export interface SchedulerLimits {
  rows: number;
  pages: number;
  /** Decode steps in one round. */
  steps: number;
}

interface Prefix {
  pages: number[];
  users: number;
}

interface Entry<R> {
  row: R;
  prefixLength: number;
  /** Names the prefix. */
  key: string;
  pages: number[];
}

/** The pages that a row of this length needs, where its prefix and its own tokens each end in a part-filled page. */
export function pagesToFinish(tokens: number): number {
  return pagesFor(tokens) + 1;
}

export class Scheduler<R extends Row> {
  readonly #pool: PagePool;
  readonly #prefixes = new Map<string, Prefix>();
  readonly #arrived: R[] = [];
  readonly #waiting: Entry<R>[] = [];
  /** Oldest first. */
  #running: Entry<R>[] = [];

  constructor(readonly limits: SchedulerLimits) {
    this.#pool = new PagePool(limits.pages);
  }

  get isIdle(): boolean {
    return this.#arrived.length + this.#waiting.length + this.#running.length === 0;
  }

  add(row: R): void {
    if (pagesToFinish(row.prompt.length + row.maxNewTokens) > this.limits.pages) {
      throw new Error("A reply needs more pages than the KV cache has.");
    }
    this.#arrived.push(row);
  }

  /** Takes finished rows out of the batch. */
  retire(rows: readonly R[]): void {
    for (const entry of this.#running) if (rows.includes(entry.row)) this.#release(entry);
    this.#running = this.#running.filter(({ row }) => !rows.includes(row));
    // The prefix of the row next in line is kept, as the rest of its group may just have finished.
    this.#dropUnusedPrefixes(this.#waiting[0]?.key);
  }

  /** Forgets every row, and returns them. */
  clear(): R[] {
    const waiting = this.#waiting.splice(0).map(({ row }) => row);
    const running = this.#running.map(({ row }) => row);
    this.retire(running);
    return [...running, ...waiting, ...this.#arrived.splice(0)];
  }

  next(): Round<R> {
    const round: Round<R> = { prefixes: [], tails: [], rows: [] };
    for (const { members, shared: prefixLength } of familiesOf(this.#arrived.splice(0), ({ prompt }) => prompt)) {
      const key = members[0]!.prompt.slice(0, prefixLength).join();
      for (const row of members) this.#waiting.push({ row, prefixLength, key, pages: [] });
    }
    this.#growRunning();
    while (this.#waiting.length > 0 && this.#running.length < this.limits.rows && this.#admit(round));
    round.rows = this.#running.map((entry) => ({ ...entry, pages: this.#pagesOf(entry) }));
    return round;
  }

  /** The row's own cells after this round. */
  #reach({ row: { prompt, tokens, maxNewTokens }, prefixLength }: Entry<R>): number {
    return prompt.length - 1 - prefixLength + Math.min(tokens.length + this.limits.steps, maxNewTokens);
  }

  #pagesOf({ key, pages }: Entry<R>): number[] {
    return [...this.#prefixes.get(key)!.pages, ...pages];
  }

  /** When pages run out, the youngest row gives its own back and waits, so the oldest always finishes. */
  #growRunning(): void {
    for (let i = 0; i < this.#running.length; ) {
      const entry = this.#running[i]!;
      if (this.#pool.grow(entry.pages, this.#reach(entry))) i++;
      else if (!this.#dropUnusedPrefixes()) {
        const youngest = this.#running.pop()!;
        this.#release(youngest);
        this.#waiting.unshift(youngest);
      }
    }
  }

  #admit(round: Round<R>): boolean {
    const entry = this.#waiting[0]!;
    const { row, prefixLength } = entry;
    this.#dropUnusedPrefixes(entry.key);
    const known = this.#prefixes.get(entry.key);
    // A spare page for each running row keeps a newcomer from being set aside at once.
    const needed = (known ? 0 : pagesFor(prefixLength)) + pagesFor(this.#reach(entry)) + this.#running.length;
    if (needed > this.#pool.available) return false;

    const prefix = known ?? { pages: [], users: 0 };
    this.#prefixes.set(entry.key, prefix);
    prefix.users++;
    this.#pool.grow(prefix.pages, prefixLength);
    this.#pool.grow(entry.pages, this.#reach(entry));
    this.#running.push(this.#waiting.shift()!);
    const fed = [...row.prompt, ...row.tokens].slice(0, -1);
    if (!known)
      round.prefixes.push({ tokens: fed.slice(0, prefixLength), position: 0, prefixLength, pages: prefix.pages });
    round.tails.push({
      tokens: fed.slice(prefixLength),
      position: prefixLength,
      prefixLength,
      pages: this.#pagesOf(entry),
    });
    return true;
  }

  #release(entry: Entry<R>): void {
    this.#pool.giveBack(entry.pages);
    this.#prefixes.get(entry.key)!.users--;
  }

  /** Returns whether there were any. */
  #dropUnusedPrefixes(keep?: string): boolean {
    const before = this.#prefixes.size;
    for (const [key, prefix] of this.#prefixes) {
      if (prefix.users > 0 || key === keep) continue;
      this.#pool.giveBack(prefix.pages);
      this.#prefixes.delete(key);
    }
    return this.#prefixes.size < before;
  }
}

/** Cuts fills into runs of at most `tokens` tokens and `rows` fills. The pieces of one fill go in successive runs. */
export function fillRuns(fills: readonly Fill[], limits: { tokens: number; rows: number }): Fill[][] {
  const runs: Fill[][] = [];
  let room = 0;
  for (const fill of fills) {
    for (let done = 0; done < fill.tokens.length; ) {
      if (room === 0 || runs.at(-1)!.length === limits.rows) {
        runs.push([]);
        room = limits.tokens;
      }
      const tokens = fill.tokens.slice(done, done + room);
      runs.at(-1)!.push({ ...fill, tokens, position: fill.position + done });
      done += tokens.length;
      room -= tokens.length;
    }
  }
  return runs;
}
