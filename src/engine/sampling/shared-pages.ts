import { PAGE_TOKENS } from "../device/ops.js";
import type { PagePool } from "./pages.js";
import type { StateSlots } from "./state-slots.js";

/** A page that holds part of a prefix. Only a prefix's last page may be part-filled. */
export interface SharedPage {
  readonly page: number;
  /** Its tokens, as its key in `siblings`. */
  readonly key: string;
  readonly siblings: Map<string, SharedPage>;
  readonly next: Map<string, SharedPage>;
  users: number;
}

/** A group's rows come with one array as their prefix, whose keys are then made once. */
const keys = new WeakMap<readonly number[], string[]>();

function keyAt(prefix: readonly number[], index: number): string {
  if (!keys.has(prefix)) keys.set(prefix, []);
  const made = keys.get(prefix)!;
  made[index] ??= prefix.slice(index * PAGE_TOKENS, (index + 1) * PAGE_TOKENS).join();
  return made[index];
}

/** The pages of prompts, as a tree by their tokens, so that prefixes which begin alike hold the same pages. */
export class SharedPages {
  readonly #first = new Map<string, SharedPage>();
  readonly #unused = new Set<SharedPage>();

  constructor(
    readonly pool: PagePool,
    readonly slots?: StateSlots<SharedPage>,
  ) {}

  /** The pages that have the first tokens of `prefix`. */
  alike(prefix: readonly number[]): SharedPage[] {
    const found: SharedPage[] = [];
    for (let page = this.#first.get(keyAt(prefix, 0)); page; page = page.next.get(keyAt(prefix, found.length))) {
      found.push(page);
    }
    return found;
  }

  /** Those of them that a row can go on from: with recurrent layers, up to the last that has a saved state. */
  find(prefix: readonly number[]): SharedPage[] {
    const { slots } = this;
    const pages = this.alike(prefix);
    return slots ? pages.slice(0, pages.findLastIndex((page) => slots.after(page) !== undefined) + 1) : pages;
  }

  /** Makes `held` the pages that `find` gives. */
  hold(held: SharedPage[], prefix: readonly number[]): void {
    this.letGo(held);
    for (const page of this.find(prefix)) {
      page.users++;
      this.#unused.delete(page);
      held.push(page);
    }
    this.slots?.need(held);
  }

  /**
   * After `hold`, extends `held` to all of `prefix` by new pages, which the pool must have and the caller must fill. One
   * takes the place in the tree of a page with its tokens, whose users keep it.
   */
  complete(held: SharedPage[], prefix: readonly number[]): void {
    const pages: number[] = [];
    this.pool.grow(pages, prefix.length - held.length * PAGE_TOKENS);
    for (const page of pages) {
      const [key, siblings] = [keyAt(prefix, held.length), held.at(-1)?.next ?? this.#first];
      held.push({ page, key, siblings, next: new Map(), users: 1 });
      siblings.set(key, held.at(-1)!);
    }
  }

  /** Empties `held`. A page with no user can still be found until the next `sweep`. */
  letGo(held: SharedPage[]): void {
    for (const page of held.splice(0)) if (--page.users === 0) this.#unused.add(page);
  }

  /** Gives the pool the pages that have no user, and returns whether there were any. */
  sweep(): boolean {
    if (this.#unused.size === 0) return false;
    const unused = [...this.#unused];
    this.#unused.clear();
    for (const page of unused) {
      if (page.siblings.get(page.key) === page) page.siblings.delete(page.key);
      this.slots?.forget(page);
    }
    this.pool.giveBack(unused.map(({ page }) => page));
    return true;
  }
}
