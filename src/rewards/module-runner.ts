import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Worker } from "node:worker_threads";
import { InputError } from "../support/errors.js";
import { briefly, type Form, type Outcome, type Runner, withTimeout } from "./invoke.js";
import type { RewardInput } from "./types.js";

/** Loading compiles the module and its imports, so it gets at least this long. */
const LOAD_SECONDS = 60;

/** One copy of a module, which takes one call at a time. Any failure ends it. */
class Thread {
  alive = true;
  readonly #worker: Worker;
  #waiting?: { resolve(message: unknown): void; reject(error: Error): void };

  constructor(path: string) {
    // Options such as --input-type apply to the main script, and would stop a worker from starting.
    this.#worker = new Worker(new URL("./worker.js", import.meta.url), {
      workerData: path,
      stdout: true,
      stderr: true,
      execArgv: [],
    });
    // Standard output carries results, so whatever the module prints goes to standard error.
    for (const stream of [this.#worker.stdout, this.#worker.stderr])
      stream.on("data", (text) => process.stderr.write(text));
    this.#worker.on("message", (message) => this.#waiting?.resolve(message));
    this.#worker.on("error", (error) => this.#died(`threw: ${briefly(error)}`));
    this.#worker.on("exit", (code) => this.#died(`exited with code ${code}`));
  }

  #died(why: string): void {
    this.alive = false;
    this.#waiting?.reject(new Error(why));
  }

  /** The thread's next message, after sending it `inputs` if there are any. */
  async next<T>(seconds: number, inputs?: RewardInput[]): Promise<T> {
    try {
      if (inputs) this.#worker.postMessage(inputs);
      const message = new Promise((resolve, reject) => {
        this.#waiting = { resolve, reject };
      });
      return (await withTimeout(message, seconds)) as T;
    } catch (error) {
      await this.end();
      throw error;
    }
  }

  async end(): Promise<void> {
    this.alive = false;
    await this.#worker.terminate();
  }
}

/**
 * Runs a module in worker threads, one for each call in progress, so a call that hangs or crashes takes no other
 * with it. A module that cannot serve as a reward is an InputError.
 */
export async function moduleRunner(file: string, timeoutSeconds: number): Promise<Runner> {
  const path = resolve(file);
  if (!existsSync(path)) throw new InputError(`The reward module ${path} does not exist. Check its path in "rewards".`);
  let threads: Thread[] = [];
  let idle: Thread[] = [];

  async function start(): Promise<{ thread: Thread; form: Form | null }> {
    const thread = new Thread(path);
    threads = [...threads.filter(({ alive }) => alive), thread];
    return { thread, form: await thread.next<Form | null>(Math.max(LOAD_SECONDS, timeoutSeconds)) };
  }

  const first = await start().catch((error) => {
    throw new InputError(`Cannot load the reward module ${path}: it ${briefly(error)}. Fix the module.`);
  });
  if (first.form === null) {
    await first.thread.end();
    throw new InputError(
      `${path} exports no reward. Make its default export a function, or an object with scoreGroup.`,
    );
  }
  idle.push(first.thread);

  return {
    form: first.form,
    async call(inputs, seconds) {
      idle = idle.filter(({ alive }) => alive);
      const thread = idle.pop() ?? (await start()).thread;
      const outcomes = await thread.next<Outcome[]>(seconds, inputs);
      idle.push(thread);
      return outcomes;
    },
    async close() {
      await Promise.all(threads.map((thread) => thread.end()));
    },
  };
}
