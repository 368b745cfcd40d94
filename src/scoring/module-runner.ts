import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { briefly, InputError } from "../support/errors.js";
import { LOAD_SECONDS, ModuleProcess } from "../support/modules/process.js";
import { withTimeout } from "../support/timeout.js";
import type { Form, Runner } from "./invoke.js";
import type { RewardOutcome } from "./reward.js";

export { LOAD_SECONDS };

/** One copy of a module, which takes one call at a time. Any failure ends it. */
export class Copy {
  readonly #process: ModuleProcess;
  #waiting?: { resolve(message: unknown): void; reject(error: Error): void };

  /** `worker` is the script of the thread that loads `path` and answers the calls. */
  constructor(path: string, worker = new URL("./worker.js", import.meta.url)) {
    this.#process = new ModuleProcess(worker, [path], {
      onMessage: (message) => this.#waiting?.resolve(message),
      onDeath: (why) => this.#waiting?.reject(new Error(why)),
    });
  }

  get alive(): boolean {
    return this.#process.alive;
  }

  /** The copy's next message, after sending it `inputs` if there are any. */
  async next<T>(seconds: number, inputs?: object): Promise<T> {
    try {
      if (inputs) this.#process.send(inputs);
      const message = new Promise((resolve, reject) => {
        this.#waiting = { resolve, reject };
      });
      return (await withTimeout(message, seconds)) as T;
    } catch (error) {
      await this.end();
      throw error;
    }
  }

  end(): Promise<void> {
    return this.#process.end();
  }
}

/**
 * Runs a module in processes, one for each call in progress, so a call that hangs or crashes takes no other
 * with it. A module that cannot serve as a reward is an InputError.
 */
export async function moduleRunner(file: string, timeoutSeconds: number): Promise<Runner> {
  const path = resolve(file);
  if (!existsSync(path)) throw new InputError(`The reward module ${path} does not exist. Check its path in "rewards".`);
  let copies: Copy[] = [];
  let idle: Copy[] = [];

  async function start(): Promise<{ copy: Copy; form: Form | null }> {
    const copy = new Copy(path);
    copies = [...copies.filter(({ alive }) => alive), copy];
    return { copy, form: await copy.next<Form | null>(Math.max(LOAD_SECONDS, timeoutSeconds)) };
  }

  const first = await start().catch((error) => {
    throw new InputError(`Cannot load the reward module ${path}: it ${briefly(error)}. Fix the module.`);
  });
  if (first.form === null) {
    await first.copy.end();
    throw new InputError(
      `${path} exports no reward. Make its default export a function, or an object with scoreGroup.`,
    );
  }
  idle.push(first.copy);

  return {
    form: first.form,
    async call(inputs, seconds) {
      idle = idle.filter(({ alive }) => alive);
      const copy = idle.pop() ?? (await start()).copy;
      const outcomes = await copy.next<RewardOutcome[]>(seconds, inputs);
      idle.push(copy);
      return outcomes;
    },
    async close() {
      await Promise.all(copies.map((copy) => copy.end()));
    },
  };
}
