/**
 * Continuous batching, on integers only: which rows decode next, and which pages they hold.
 *
 * A row holds a prefix, whose pages it shares with rows that begin alike, and then pages of its own. Its own tokens
 * start on a fresh page, so no page is ever copied. The prompt's last token is left out of the prefix, so that an
 * ordinary decode step on that token draws the first token of the reply.
 *
 * An episode's row is parked between turns: it leaves the batch and keeps its pages. Pages can always be taken from a
 * row that is not running, which is then filled again.
 *
 * With recurrent layers a row also holds a slot for its state. A state cannot be taken back to an earlier token, so a
 * prefix is shared only up to a page after which one was saved.
 */
import { PAGE_TOKENS } from "../device/ops.js";
import { clansOf, commonLength } from "../model/prefixes.js";
import { PagePool, pagesFor } from "./pages.js";
import { type SharedPage, SharedPages } from "./shared-pages.js";
import { StateSlots } from "./state-slots.js";

export interface Row {
  readonly prompt: readonly number[];
  readonly maxNewTokens: number;
  /** What has been sampled so far. The caller appends to it. */
  readonly tokens: number[];
  readonly episode?: object;
}

/** Where a sequence's past lies in the cache. */
export interface Place {
  prefixLength: number;
  pages: readonly number[];
  /** With recurrent layers: the slot of its state, which starts as a copy of `source` when it comes to `position`. */
  state?: { slot: number; source: number; position: number };
}

/** Tokens whose keys and values must be computed before decoding goes on. */
export interface Fill extends Place {
  /** A row that has these tokens. */
  row: Row;
  tokens: readonly number[];
  position: number;
}

export interface Round<R> {
  /** To be run in order, before the decode call. A wave's fills read only their own pages and those of earlier waves. */
  waves: Fill[][];
  rows: ({ row: R } & Place)[];
}

export interface SchedulerLimits {
  rows: number;
  pages: number;
  /** The slots for states, if the model has recurrent layers. At least 4. */
  slots?: number;
  /** Decode steps in one round. */
  steps: number;
}

/** A row, or an episode's rows one after another. */
interface Entry<R> {
  row: R;
  /** Its place in the order of arrival. */
  readonly order: number;
  readonly prefix: readonly number[];
  /** How many of the prefix's first tokens other groups have too. */
  readonly common: number;
  readonly shared: SharedPage[];
  readonly own: number[];
  state?: Place["state"];
  /** While it is not running: the tokens after its prefix that its own pages hold. */
  cached: readonly number[];
}

/** For this many decode steps, a parked row's pages are not given to a waiting one: a quick tool is back by then. */
const GRACE_STEPS = 16;

/** The pages that a row of this length needs, where its prefix and its own tokens each end in a part-filled page. */
export function pagesToFinish(tokens: number): number {
  return pagesFor(tokens) + 1;
}

/** The tokens after the prefix that must be in the cache before the row's next step. */
function ownTokens({ row, prefix }: Entry<Row>): number[] {
  return row.prompt.concat(row.tokens).slice(prefix.length, -1);
}

function placeOf<R>({ row, prefix, shared, own, state }: Entry<R>): Round<R>["rows"][number] {
  const pages = shared.map(({ page }) => page);
  for (const page of own) pages.push(page);
  return { row, prefixLength: prefix.length, pages, state };
}

const oldestFirst = (a: Entry<Row>, b: Entry<Row>) => a.order - b.order;

/** Only `next` takes pages, so every other method may be called while a round is on the device. */
export class Scheduler<R extends Row> {
  readonly #pool: PagePool;
  readonly #shared: SharedPages;
  readonly #slots: StateSlots<SharedPage> | undefined;
  #arrived: R[] = [];
  /** Both oldest first. */
  #waiting: Entry<R>[] = [];
  #running: Entry<R>[] = [];
  /** The parked entries that hold pages, with the step at which each was parked, earliest first. */
  readonly #parked = new Map<Entry<R>, number>();
  /** Each open episode's latest row, and once that has finished, its entry. */
  readonly #episodes = new WeakMap<object, { row: R; entry?: Entry<R> }>();
  #entries = 0;
  #step = 0;

  constructor(readonly limits: SchedulerLimits) {
    this.#pool = new PagePool(limits.pages);
    this.#slots = limits.slots ? new StateSlots(limits.slots) : undefined;
    this.#shared = new SharedPages(this.#pool, this.#slots);
  }

  get isIdle(): boolean {
    return this.#arrived.length + this.#waiting.length + this.#running.length === 0;
  }

  get freePages(): number {
    return this.#pool.available;
  }

  get freeSlots(): number | undefined {
    return this.#slots?.available;
  }

  add(row: R): void {
    if (pagesToFinish(row.prompt.length + row.maxNewTokens) > this.limits.pages) {
      throw new Error("A reply needs more pages than the KV cache has.");
    }
    const entry = row.episode && this.#episodes.get(row.episode)?.entry;
    const goesOn = entry && commonLength(entry.prefix, row.prompt, row.prompt.length - 1) === entry.prefix.length;
    if (goesOn) this.#resume(entry, row);
    else {
      if (row.episode) this.release(row.episode);
      this.#arrived.push(row);
    }
    if (row.episode) this.#episodes.set(row.episode, { row });
  }

  /** Takes finished rows out of the batch, and parks those of open episodes. */
  retire(rows: readonly R[]): void {
    if (rows.length === 0) return;
    const finished = new Set(rows);
    for (const entry of this.#running.filter(({ row }) => finished.has(row))) {
      const turn = entry.row.episode && this.#episodes.get(entry.row.episode);
      if (turn?.row === entry.row) {
        turn.entry = entry;
        entry.cached = ownTokens(entry);
        this.#parked.set(entry, this.#step);
      } else this.#empty(entry);
    }
    this.#running = this.#running.filter(({ row }) => !finished.has(row));
    this.#sweepIfIdle();
  }

  /** Forgets an unfinished row. Its episode's next turn starts afresh. */
  cancel(row: R): void {
    for (const entry of [...this.#running, ...this.#waiting]) if (entry.row === row) this.#empty(entry);
    this.#arrived = this.#arrived.filter((other) => other !== row);
    this.#waiting = this.#waiting.filter((entry) => entry.row !== row);
    this.#running = this.#running.filter((entry) => entry.row !== row);
    this.#sweepIfIdle();
  }

  /** Ends an episode. A turn that is under way goes on, and is not parked. */
  release(episode: object): void {
    const entry = this.#episodes.get(episode)?.entry;
    this.#episodes.delete(episode);
    if (entry) this.#empty(entry);
    this.#sweepIfIdle();
  }

  /** Takes the cache to hold nothing. No row may be running. */
  invalidate(): void {
    for (const entry of [...this.#parked.keys(), ...this.#waiting]) this.#empty(entry);
    this.#shared.sweep();
  }

  /** Forgets every unfinished row and all that the cache holds, and returns the rows. */
  clear(): R[] {
    this.#waiting.unshift(...this.#running.splice(0));
    this.invalidate();
    return [...this.#waiting.splice(0).map(({ row }) => row), ...this.#arrived.splice(0)];
  }

  next(): Round<R> {
    this.#queueArrivals();
    this.#waiting.sort(oldestFirst);
    this.#growRunning();
    const waves = new Waves();
    while (this.#waiting.length > 0) {
      // The row next in line holds its prefix even if it must wait, as the rest of its group may just have finished.
      const entry = this.#waiting[0]!;
      if (!entry.state) this.#shared.hold(entry.shared, entry.prefix);
      if (this.#running.length === this.limits.rows || !this.#makeRoom(entry)) break;
      this.#admit(this.#waiting.shift()!, waves);
    }
    this.#shared.sweep();
    this.#slots?.endRound();
    this.#running.sort(oldestFirst);
    this.#step += this.limits.steps;
    return { waves: waves.all, rows: this.#running.map(placeOf) };
  }

  /** An episode keeps its age, so its next turn goes before rows that have not started. */
  #resume(entry: Entry<R>, row: R): void {
    this.#parked.delete(entry);
    entry.row = row;
    const tokens = ownTokens(entry);
    const same = commonLength(tokens, entry.cached, tokens.length);
    if (same < entry.cached.length) this.#dropState(entry);
    entry.cached = tokens.slice(0, this.#slots && !entry.state ? 0 : same);
    this.#pool.giveBack(entry.own.splice(pagesFor(entry.cached.length)));
    this.#waiting.push(entry);
  }

  #queueArrivals(): void {
    if (this.#arrived.length === 0) return;
    for (const clan of clansOf(this.#arrived.splice(0), ({ prompt }) => prompt)) {
      for (const { members, shared } of clan.families) {
        const ofFamily = members[0]!.prompt.slice(0, shared);
        for (const row of members) {
          const most = row.prompt.length - 1;
          const known =
            shared < most ? Math.min(this.#shared.find(row.prompt.slice(0, -1)).length * PAGE_TOKENS, most) : 0;
          const prefix = known > shared ? row.prompt.slice(0, known) : ofFamily;
          this.#waiting.push({
            row,
            order: this.#entries++,
            prefix,
            common: clan.shared,
            shared: [],
            own: [],
            cached: [],
          });
        }
      }
    }
  }

  /** The row's own cells after this round. */
  #reach({ row: { prompt, tokens, maxNewTokens }, prefix }: Entry<R>): number {
    return prompt.length - 1 - prefix.length + Math.min(tokens.length + this.limits.steps, maxNewTokens);
  }

  /** When no other pages are left, the youngest row gives its own back and waits, so the oldest always finishes. */
  #growRunning(): void {
    for (let i = 0; i < this.#running.length; ) {
      const entry = this.#running[i]!;
      if (this.#pool.grow(entry.own, this.#reach(entry))) i++;
      else if (!(this.#shared.sweep() || this.#evictParked(0) || this.#evictWaiting())) {
        const youngest = this.#running.pop()!;
        this.#empty(youngest);
        this.#waiting.push(youngest);
        this.#waiting.sort(oldestFirst);
      }
    }
  }

  /** Frees what it may for the row next in line, and returns whether that is enough. It is, if no row is running. */
  #makeRoom(entry: Entry<R>): boolean {
    const { prefix, shared, own } = entry;
    const missing = pagesFor(prefix.length) - shared.length + pagesFor(this.#reach(entry)) - own.length;
    // A spare page for each running row keeps a newcomer from being set aside at once.
    const needed = missing + this.#running.length;
    const evict = () =>
      this.#running.length > 0 ? this.#evictParked(GRACE_STEPS) : this.#evictParked(0) || this.#evictWaiting();
    while (needed > this.#pool.available) if (!(this.#shared.sweep() || evict())) return false;
    const slots = entry.state ? undefined : this.#slots;
    while (slots && 1 + this.#stops(entry).length > slots.available)
      if (!(this.#shared.sweep() || slots.evict() || evict())) return false;
    return true;
  }

  /**
   * The page counts at which filling the rest of a prefix stops: its end, and with recurrent layers also where it parts
   * from other prompts, so that the state there is saved for them.
   */
  #stops({ prefix, common, shared }: Entry<R>): number[] {
    const end = pagesFor(prefix.length);
    if (shared.length === end) return [];
    const fork = this.#slots ? Math.max(Math.floor(common / PAGE_TOKENS), this.#shared.alike(prefix).length) : 0;
    return fork > shared.length && fork < end ? [fork, end] : [end];
  }

  #admit(entry: Entry<R>, waves: Waves): void {
    const { prefix, shared, cached } = entry;
    const slots = this.#slots;
    const stops = this.#stops(entry);
    let known = shared.length;
    this.#shared.complete(shared, prefix);
    this.#pool.grow(entry.own, this.#reach(entry));
    this.#running.push(entry);
    const stateAfter = (pages: number, slot: number) => {
      const position = Math.min(pages * PAGE_TOKENS, prefix.length);
      return { slot, source: slots!.after(shared[pages - 1]) ?? slot, position };
    };
    for (const stop of stops) {
      const state = slots && stateAfter(known, slots.save(shared[stop - 1]!));
      const position = known * PAGE_TOKENS;
      const fill = { ...placeOf(entry), tokens: prefix.slice(position, stop * PAGE_TOKENS), position, state };
      waves.add(fill, shared[known - 1], shared.slice(known, stop));
      known = stop;
    }
    if (slots) entry.state ??= stateAfter(known, slots.take());
    const tokens = ownTokens(entry).slice(cached.length);
    waves.add({ ...placeOf(entry), tokens, position: prefix.length + cached.length }, shared.at(-1), []);
  }

  /** The one that has been parked longest goes first, so an episode that is never released costs nothing. */
  #evictParked(leastSteps: number): boolean {
    const [first] = this.#parked;
    if (!first || this.#step - first[1] < leastSteps) return false;
    this.#empty(first[0]);
    return true;
  }

  #evictWaiting(): boolean {
    const youngest = this.#waiting.findLast(({ shared, own }) => shared.length + own.length > 0);
    if (youngest) this.#empty(youngest);
    return youngest !== undefined;
  }

  #empty(entry: Entry<R>): void {
    this.#parked.delete(entry);
    this.#pool.giveBack(entry.own);
    this.#shared.letGo(entry.shared);
    this.#dropState(entry);
    entry.cached = [];
  }

  #dropState(entry: Entry<R>): void {
    if (entry.state) this.#slots!.giveBack(entry.state.slot);
    entry.state = undefined;
  }

  /** On a GPU a page's bytes depend on the batch that filled it, so one job leaves none for the next to find. */
  #sweepIfIdle(): void {
    if (this.isIdle) this.#shared.sweep();
  }
}

/** Puts each of a round's fills in the first wave that comes after the pages it reads. */
class Waves {
  readonly all: Fill[][] = [];
  readonly #writtenIn = new Map<SharedPage | undefined, number>();

  add(fill: Fill, lastRead: SharedPage | undefined, written: readonly SharedPage[]): void {
    if (fill.tokens.length === 0) return;
    const wave = (this.#writtenIn.get(lastRead) ?? -1) + 1;
    this.all[wave] ??= [];
    this.all[wave].push(fill);
    for (const page of written) this.#writtenIn.set(page, wave);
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
