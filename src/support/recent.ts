/** Failures are counted over recent calls, so what breaks late in a run is caught as fast as early on. */
export const RECENT_CALLS = 100;

export class RecentCalls {
  readonly #calls: boolean[] = [];

  add(hasFailed: boolean): { failures: number; calls: number } {
    if (this.#calls.push(hasFailed) > RECENT_CALLS) this.#calls.shift();
    return { failures: this.#calls.filter(Boolean).length, calls: this.#calls.length };
  }
}
