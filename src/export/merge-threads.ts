/** Merges blocks on other threads, which start when they are needed and end once they are idle. */
import { Worker } from "node:worker_threads";
import { defaultThreads } from "../engine/device/host.js";
import type { MergedBlock, MergeJob } from "./merge-block.js";

/** More would only wait for the one thread that reads, checks and writes. */
const MOST_THREADS = 6;
const IDLE_MS = 1000;

const threads = new Set<MergeThread>();
let limit: number | undefined;

export function mergeThreads(): number {
  limit ??= Math.min(MOST_THREADS, defaultThreads());
  return limit;
}

class MergeThread {
  /** In the order in which the answers come. */
  readonly jobs: { resolve(block: MergedBlock): void; reject(error: Error): void }[] = [];
  readonly #worker = new Worker(new URL("./merge-worker.js", import.meta.url), { execArgv: [] });
  readonly #idle = setTimeout(() => this.jobs.length === 0 && this.#end(), IDLE_MS).unref();

  constructor() {
    threads.add(this);
    this.#worker.on("message", (block: MergedBlock) => {
      this.jobs.shift()?.resolve(block);
      if (this.jobs.length > 0) return;
      this.#worker.unref();
      this.#idle.refresh();
    });
    this.#worker.on("error", (error: Error) => {
      this.#end();
      for (const job of this.jobs.splice(0)) job.reject(error);
    });
  }

  merge(job: MergeJob): Promise<MergedBlock> {
    return new Promise((resolve, reject) => {
      this.#worker.postMessage(job);
      this.#worker.ref();
      this.jobs.push({ resolve, reject });
    });
  }

  #end(): void {
    threads.delete(this);
    void this.#worker.terminate();
  }
}

export function mergeOnThread(job: MergeJob): Promise<MergedBlock> {
  const [freest] = [...threads].sort((a, b) => a.jobs.length - b.jobs.length);
  const needsAnother = !freest || (freest.jobs.length > 0 && threads.size < mergeThreads());
  return (needsAnother ? new MergeThread() : freest).merge(job);
}
