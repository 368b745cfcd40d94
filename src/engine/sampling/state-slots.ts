/**
 * The slots that hold the states of recurrent layers. A row has one of its own. Others hold the state after a shared
 * page, so that rows can start from there. Those are only a saving, and are given up when slots run out.
 */
export class StateSlots<Page> {
  readonly #free: number[];
  /** The one that was used longest ago comes first. */
  readonly #saved = new Map<Page, number>();
  /** The pages whose states the coming round reads or writes. */
  readonly #needed = new Set<Page>();

  constructor(count: number) {
    this.#free = Array.from({ length: count }, (_, i) => count - 1 - i);
  }

  get available(): number {
    return this.#free.length;
  }

  /** One must be available. */
  take(): number {
    return this.#free.pop()!;
  }

  giveBack(slot: number): void {
    this.#free.push(slot);
  }

  after(page: Page | undefined): number | undefined {
    return page && this.#saved.get(page);
  }

  /** Takes a slot for the state after `page`, which the caller must fill. */
  save(page: Page): number {
    const slot = this.take();
    this.#saved.set(page, slot);
    this.#needed.add(page);
    return slot;
  }

  /** Keeps the state after the last of a prefix's `pages` for this round. The earlier ones serve more prompts, so they stay longer. */
  need(pages: readonly Page[]): void {
    if (pages.length > 0) this.#needed.add(pages.at(-1)!);
    for (const page of pages.toReversed()) {
      const slot = this.#saved.get(page);
      if (this.#saved.delete(page)) this.#saved.set(page, slot!);
    }
  }

  endRound(): void {
    this.#needed.clear();
  }

  forget(page: Page): void {
    const slot = this.#saved.get(page);
    if (this.#saved.delete(page)) this.giveBack(slot!);
  }

  /** Gives up one saved state, and returns whether there was one to spare. */
  evict(): boolean {
    for (const page of this.#saved.keys()) {
      if (this.#needed.has(page)) continue;
      this.forget(page);
      return true;
    }
    return false;
  }
}

/** The slots for so many rows. The spare ones hold prompts' states, of which a starting row may read one and save two. */
export function slotsFor(rows: number): number {
  return rows + Math.max(3, Math.ceil(rows / 4));
}
