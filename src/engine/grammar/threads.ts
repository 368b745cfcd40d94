/** The threads that run the grammar library for one vocabulary, so that neither its time nor its faults reach the server. */
import { Worker } from "node:worker_threads";
import { messageOf } from "../../support/errors.js";
import type { Answer, Job } from "./jobs.js";
import type { Vocabulary } from "./vocabulary.js";

export interface ThreadLimits {
  /** Each holds the vocabulary, which takes about 100 MB for Gemma's. */
  threads: number;
  /** The compiled grammars that a thread keeps. */
  grammars: number;
  compileMs: number;
  maskMs: number;
  /** A thread with nothing to do ends after this long. */
  idleMs: number;
}

export const LIMITS: ThreadLimits = { threads: 3, grammars: 32, compileMs: 30_000, maskMs: 5000, idleMs: 600_000 };

/** A job failed for another's fault, and can be asked of another thread. */
export class Lost extends Error {}

interface Waiting {
  compiles: boolean;
  resolve(answer: Answer): void;
  reject(error: Error): void;
}

export class GrammarThread {
  /** The replies that it follows. */
  readonly replies = new Set<number>();
  isAlive = true;
  /** The forms that it has been given, the last used last. */
  readonly #forms = new Map<string, Promise<Answer>>();
  readonly #worker: Worker;
  readonly #waiting: Waiting[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(
    vocabulary: Vocabulary,
    private readonly limits: ThreadLimits,
  ) {
    const options = { workerData: vocabulary, execArgv: [], resourceLimits: { maxOldGenerationSizeMb: 1024 } };
    this.#worker = new Worker(new URL("./worker.js", import.meta.url), options);
    this.#worker.on("error", (error) => this.#end(messageOf(error)));
    this.#worker.on("exit", () => this.#end("its thread has ended"));
    this.#worker.on("message", (answer: Answer) => {
      if (answer.failure !== undefined) return this.#end(answer.failure);
      this.#waiting.shift()?.resolve(answer);
      this.#watch();
    });
    this.#watch();
  }

  get compiling(): number {
    return this.#waiting.filter(({ compiles }) => compiles).length;
  }

  knows(form: string): boolean {
    return this.#forms.has(form);
  }

  compile(form: string): Promise<Answer> {
    const answer = this.#forms.get(form) ?? this.ask({ kind: "compile", form });
    this.#forms.delete(form);
    this.#forms.set(form, answer);
    if (this.#forms.size > this.limits.grammars) {
      const [oldest] = this.#forms.keys();
      this.#forms.delete(oldest!);
      this.ask({ kind: "forget", form: oldest! }).catch(() => {});
    }
    return answer;
  }

  ask(job: Job): Promise<Answer> {
    if (!this.isAlive) return Promise.reject(new Lost());
    return new Promise((resolve, reject) => {
      this.#worker.postMessage(job);
      if (this.#waiting.push({ compiles: job.kind === "compile", resolve, reject }) === 1) this.#watch();
    });
  }

  /** Times the job in hand. A thread with none keeps no process alive. */
  #watch(): void {
    clearTimeout(this.#timer);
    const [job] = this.#waiting;
    const ms = job ? (job.compiles ? this.limits.compileMs : this.limits.maskMs) : this.limits.idleMs;
    // An answer may lie unread because this thread was busy, so it gets a turn first.
    const expire = () => setImmediate(() => this.#timer === timer && this.#end(`it takes over ${ms / 1000} s`));
    const timer = setTimeout(expire, ms);
    this.#timer = job ? timer : timer.unref();
    this.#worker.unref();
  }

  #end(reason: string): void {
    this.isAlive = false;
    clearTimeout(this.#timer);
    void this.#worker.terminate();
    for (const [i, { reject }] of this.#waiting.splice(0).entries()) reject(i === 0 ? new Error(reason) : new Lost());
  }
}

export class GrammarThreads {
  #threads: GrammarThread[] = [];

  constructor(
    private readonly vocabulary: Vocabulary,
    private readonly limits = LIMITS,
  ) {}

  /** The thread that has been given `form`, or else one where compiling it holds up as few others as can be. */
  threadFor(form: string): GrammarThread {
    this.#threads = this.#threads.filter(({ isAlive }) => isAlive);
    const known = this.#threads.find((thread) => thread.knows(form));
    if (known) return known;
    const load = (thread: GrammarThread) => thread.replies.size + thread.compiling;
    const [least] = this.#threads.toSorted((a, b) => load(a) - load(b));
    if (least && (load(least) === 0 || this.#threads.length === this.limits.threads)) return least;
    this.#threads.push(new GrammarThread(this.vocabulary, this.limits));
    return this.#threads.at(-1)!;
  }
}
