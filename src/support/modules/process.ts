import { type ChildProcess, fork, type Serializable } from "node:child_process";
import { childEnvironment } from "../../engine/ranks/launch.js";
import { briefly } from "../errors.js";
import { errorCode } from "../files.js";
import type { HostMessage } from "./host.js";

/** Loading compiles a module and its imports, or starts a server, so it gets at least this long. */
export const LOAD_SECONDS = 60;

/** Signals what is left of the process group that `pid` led. */
export function signalGroup(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-pid, signal);
  } catch (error) {
    if (errorCode(error) !== "ESRCH") throw error;
  }
}

export interface ProcessListeners {
  onMessage(message: unknown): void;
  /** May be called more than once. `why` follows the word "it". */
  onDeath(why: string): void;
}

/** A process in which `script` runs as a worker thread, with the first of `args`, the module's path, as its `workerData`. */
export class ModuleProcess {
  alive = true;
  readonly #process: ChildProcess;
  readonly #ended: Promise<void>;

  constructor(script: URL, args: readonly string[], { onMessage, onDeath }: ProcessListeners) {
    const died = (why: string) => {
      this.#kill();
      onDeath(why);
    };
    // Standard output carries results, so whatever the module prints goes to standard error. Options such as
    // --input-type apply to the main script only. Detached, the process leads a group that can be ended as one.
    this.#process = fork(new URL("./host.js", import.meta.url), [script.href, ...args], {
      stdio: ["ignore", 2, 2, "ipc"],
      execArgv: [],
      env: childEnvironment(),
      detached: true,
      serialization: "advanced",
    });
    this.#process.on("message", (message: HostMessage) =>
      "died" in message ? died(message.died) : onMessage(message.value),
    );
    this.#ended = new Promise<string>((resolve) => {
      this.#process.on("error", (error) => resolve(`could not be run: ${briefly(error)}`));
      this.#process.on("exit", (code, signal) => resolve(`was ended (${signal ?? `code ${code}`})`));
    }).then(died);
  }

  send(message: Serializable): void {
    this.#process.send(message);
  }

  /** Ends the process, and whatever it started. */
  end(): Promise<void> {
    this.#kill();
    return this.#ended;
  }

  #kill(): void {
    const { pid } = this.#process;
    if (this.alive && pid) signalGroup(pid, "SIGKILL");
    this.alive = false;
  }
}
