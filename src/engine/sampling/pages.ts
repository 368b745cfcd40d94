import { PAGE_TOKENS } from "../device/ops.js";

export function pagesFor(tokens: number): number {
  return Math.ceil(tokens / PAGE_TOKENS);
}

/** The KV cache's free pages. A page that was given back is the next to be taken, so few pages are ever touched. */
export class PagePool {
  readonly #free: number[];

  constructor(pages: number) {
    this.#free = Array.from({ length: pages }, (_, i) => pages - 1 - i);
  }

  get available(): number {
    return this.#free.length;
  }

  /** Grows `pages` to hold `tokens`. Returns false, and takes nothing, if too few are free. */
  grow(pages: number[], tokens: number): boolean {
    const needed = pagesFor(tokens) - pages.length;
    if (needed > this.#free.length) return false;
    for (let i = 0; i < needed; i++) pages.push(this.#free.pop()!);
    return true;
  }

  /** Empties `pages`. */
  giveBack(pages: number[]): void {
    while (pages.length > 0) this.#free.push(pages.pop()!);
  }
}
