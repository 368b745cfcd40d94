import { stopwatch } from "../support/time.js";

const FIRST_SECONDS = 2;
const LEAST_SECONDS = 5;
/** After a job, the pacer rests this many times as long as the job took. That holds its share of the time to 0.4%. */
const REST = 250;

/** Runs a job in the background after something has changed: one at a time, and seldom enough to cost next to nothing. */
export class Pacer {
  #wait = FIRST_SECONDS;
  #rested = stopwatch();
  #isChanged = false;
  #isStopped = false;
  #timer: NodeJS.Timeout | undefined;
  #running: Promise<void> | undefined;

  /** `job` must not reject. */
  constructor(readonly job: () => Promise<void>) {}

  changed(): void {
    this.#isChanged = true;
    if (this.#timer || this.#running || this.#isStopped) return;
    const start = () => {
      this.#running = this.#run();
    };
    this.#timer = setTimeout(start, 1000 * Math.max(0, this.#wait - this.#rested())).unref();
  }

  /** Starts no more jobs, and waits for the one in hand. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    clearTimeout(this.#timer);
    await this.#running;
  }

  async #run(): Promise<void> {
    [this.#timer, this.#isChanged] = [undefined, false];
    const seconds = stopwatch();
    await this.job();
    [this.#wait, this.#rested] = [Math.max(LEAST_SECONDS, REST * seconds()), stopwatch()];
    this.#running = undefined;
    if (this.#isChanged) this.changed();
  }
}
