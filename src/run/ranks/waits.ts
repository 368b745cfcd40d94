import { stopwatch } from "../../support/time.js";

/** Counts the seconds in which each rank waits: it has no work while another has, or all are in a sum. */
export class Waits {
  readonly #seconds: number[];
  /** How many tasks each rank has in hand. The last entry counts sums. */
  readonly #tasks: number[];
  #counted = 0;

  constructor(
    ranks: number,
    private readonly clock = stopwatch(),
  ) {
    this.#seconds = Array(ranks).fill(0);
    this.#tasks = Array(ranks + 1).fill(0);
  }

  /** Follows a task of one rank, or a sum. */
  async during<T>(who: number | "sum", task: Promise<T>): Promise<T> {
    const index = who === "sum" ? this.#seconds.length : who;
    this.#count();
    this.#tasks[index]!++;
    try {
      return await task;
    } finally {
      this.#count();
      this.#tasks[index]!--;
    }
  }

  /** Returns a function that gives each rank's seconds since this call. */
  stopwatch(): () => number[] {
    const before = [...this.#count()];
    return () => this.#count().map((seconds, rank) => seconds - before[rank]!);
  }

  #count(): number[] {
    const now = this.clock();
    if (this.#tasks.some(Boolean)) {
      for (const rank of this.#seconds.keys()) if (!this.#tasks[rank]) this.#seconds[rank]! += now - this.#counted;
    }
    this.#counted = now;
    return this.#seconds;
  }
}
