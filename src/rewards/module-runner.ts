import { type ChildProcess, fork } from "node:child_process";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { InputError } from "../support/errors.js";
import { errorCode } from "../support/files.js";
import type { HostMessage } from "./host.js";
import { briefly, type Form, type Outcome, type Runner, withTimeout } from "./invoke.js";

/** Loading compiles the module and its imports, so it gets at least this long. */
export const LOAD_SECONDS = 60;

/** One copy of a module, which takes one call at a time. Any failure ends it. */
export class Copy {
  alive = true;
  readonly #process: ChildProcess;
  readonly #ended: Promise<void>;
  #waiting?: { resolve(message: unknown): void; reject(error: Error): void };

  /** `worker` is the script of the thread that loads `path` and answers the calls. */
  constructor(path: string, worker = new URL("./worker.js", import.meta.url)) {
    // Standard output carries results, so whatever the module prints goes to standard error. Options such as
    // --input-type apply to the main script only. Detached, the process leads a group that can be ended as one.
    this.#process = fork(new URL("./host.js", import.meta.url), [path, worker.href], {
      stdio: ["ignore", 2, 2, "ipc"],
      execArgv: [],
      detached: true,
      serialization: "advanced",
    });
    this.#process.on("message", (message: HostMessage) =>
      "died" in message ? this.#died(message.died) : this.#waiting?.resolve(message.value),
    );
    this.#ended = new Promise<string>((resolve) => {
      this.#process.on("error", (error) => resolve(`could not be run: ${briefly(error)}`));
      this.#process.on("exit", (code, signal) => resolve(`was ended (${signal ?? `code ${code}`})`));
    }).then((why) => this.#died(why));
  }

  #died(why: string): void {
    this.#kill();
    this.#waiting?.reject(new Error(why));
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

  #kill(): void {
    const { pid } = this.#process;
    try {
      if (this.alive && pid) process.kill(-pid, "SIGKILL");
    } catch (error) {
      if (errorCode(error) !== "ESRCH") throw error;
    }
    this.alive = false;
  }

  end(): Promise<void> {
    this.#kill();
    return this.#ended;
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
      const outcomes = await copy.next<Outcome[]>(seconds, inputs);
      idle.push(copy);
      return outcomes;
    },
    async close() {
      await Promise.all(copies.map((copy) => copy.end()));
    },
  };
}
