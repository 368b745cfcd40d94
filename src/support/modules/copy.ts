/** One copy of a user's module: a file in a process of its own, or an object in this one. */

import { type ChildProcess, fork } from "node:child_process";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { type BirpcReturn, createBirpc } from "birpc";
import { briefly, InputError } from "../errors.js";
import { childEnvironment } from "../launch.js";
import { signalGroup } from "../process-group.js";
import { relayOutput } from "../relay.js";
import { GIVEN_IN_CODE } from "../run-layout.js";
import { withTimeout } from "../timeout.js";
import { either } from "../wording.js";
import type { HostMessage } from "./host.js";
import { dispatch, type Method, type RequestOf, type ResultOf, type Service, type ServiceMaker } from "./service.js";
import type { Assignment, Begun, WorkerFunctions } from "./worker.js";

/** Loading compiles a module and its imports, or starts a server, so it gets at least this long. */
export const LOAD_SECONDS = 60;

/** How long what is in doubt has to show that it is alive, where a call may take `seconds`. */
export const checkSeconds = (seconds: number) => Math.min(5, seconds);

export interface Copy<S extends Service> {
  readonly description: S["description"];
  /** Why it can take no more calls, as words that follow its name. */
  readonly death: string | undefined;
  /** Settles once it has answered or died, if a call has put it in doubt. */
  readonly checked: Promise<void>;
  /** It takes many calls at once. `signal` is passed on to the module, and a process that does not take it is ended. */
  ask<M extends Method<S>>(method: M, request: RequestOf<S, M>, signal?: AbortSignal): Promise<ResultOf<S, M>>;
  /** False if the call with this signal never reached the module, as that was dead or stuck. */
  hasBegun?(signal: AbortSignal): boolean;
  /** Ends its process, and whatever that started. */
  close(): Promise<void>;
}

export interface ModuleSource<S extends Service> {
  /** The path of a file, or else what its default export would be. */
  module: unknown;
  maker: ServiceMaker<S>;
  role: string;
  /** The time limit of a call. */
  seconds: number;
  /** Ends the wait for a file to load. */
  signal?: AbortSignal;
}

class ProcessCopy<S extends Service> implements Copy<S> {
  description!: S["description"];
  death: string | undefined;
  checked = Promise.resolve();
  readonly rpc: BirpcReturn<WorkerFunctions>;
  readonly #process: ChildProcess;
  readonly #ended: Promise<void>;
  readonly #ids = new WeakMap<AbortSignal, number>();
  #lastId = 0;
  #lastBegun = 0;

  constructor(
    { path, url, role }: Assignment,
    private readonly seconds: number,
  ) {
    // Standard output carries results, so whatever the module prints goes to standard error. Options such as
    // --input-type apply to the main script only. Detached, the process leads a group that can be ended as one.
    const child = fork(new URL("./host.js", import.meta.url), [path, url, role], {
      stdio: ["ignore", "pipe", "pipe", "ipc"],
      execArgv: [],
      env: childEnvironment(),
      detached: true,
      serialization: "advanced",
    });
    relayOutput(child, ["stdout", "stderr"]);
    this.#process = child;
    this.rpc = createBirpc<WorkerFunctions>(
      {},
      {
        // A message that cannot be delivered is no news: the process's end says why.
        post: (message) => child.send(message, () => {}),
        on: (receive) =>
          void child.on("message", (sent: HostMessage) => {
            if ("died" in sent) this.#die(sent.died);
            else if ("begun" in sent.value) this.#lastBegun = (sent.value as Begun).begun;
            else receive(sent.value);
          }),
        timeout: -1,
      },
    );
    this.#ended = new Promise<string>((resolve) => {
      child.on("error", (error) => resolve(`could not be run: ${briefly(error)}`));
      child.on("exit", (code, signal) => resolve(`was ended (${signal ?? `code ${code}`})`));
    }).then((why) => this.#die(why));
  }

  async ask<M extends Method<S>>(method: M, request: RequestOf<S, M>, signal?: AbortSignal): Promise<ResultOf<S, M>> {
    if (this.death !== undefined) throw new Error(this.death);
    const id = ++this.#lastId;
    if (signal) this.#ids.set(signal, id);
    signal?.addEventListener("abort", () => {
      const answered = withTimeout(this.rpc.cancel(id), checkSeconds(this.seconds));
      this.checked = answered.catch(() => this.close("was stuck in a call, and was ended"));
    });
    return this.rpc.ask(method, request, signal && id).catch(({ name, message }) => {
      throw Object.assign(new Error(message), { name });
    }) as Promise<ResultOf<S, M>>;
  }

  hasBegun(signal: AbortSignal): boolean {
    return (this.#ids.get(signal) ?? Number.POSITIVE_INFINITY) <= this.#lastBegun;
  }

  close(why = "was closed"): Promise<void> {
    this.#die(why);
    return this.#ended;
  }

  #die(why: string): void {
    if (this.death !== undefined) return;
    this.death = why;
    if (this.#process.pid) signalGroup(this.#process.pid, "SIGKILL");
    this.rpc.$close(new Error(why));
  }
}

/** In this process, a time-out can give up on a promise but cannot end a loop. */
export function inlineCopy<S extends Service>(service: S): Copy<S> {
  return {
    description: service.description,
    death: undefined,
    checked: Promise.resolve(),
    ask: (method, request, signal = new AbortController().signal) => dispatch(service, method, request, signal),
    close: async () => {},
  };
}

/** Rejects with what went wrong, in words that follow "it". */
export async function startCopy<S extends Service>(source: ModuleSource<S>): Promise<Copy<S>> {
  const { module, maker, role, seconds, signal } = source;
  if (typeof module !== "string") return inlineCopy(await maker.open(module, role));
  const copy = new ProcessCopy<S>({ path: resolve(module), url: maker.url, role }, seconds);
  try {
    copy.description = await withTimeout(copy.rpc.describe(), Math.max(LOAD_SECONDS, seconds), signal);
    return copy;
  } catch (error) {
    await copy.close();
    throw error;
  }
}

/** As `startCopy`, at the start of a job: a module that does not load is an InputError. `key` is where it is named. */
export async function firstCopy<S extends Service>(source: ModuleSource<S>, key: string): Promise<Copy<S>> {
  const { module } = source;
  if (typeof module === "string" && module.endsWith(GIVEN_IN_CODE)) {
    throw new InputError(
      `${key} was given in code, which a stored config cannot hold. Call rl-train from that program, or put the code ` +
        `in a module and name its path with ${either("that key", "--set")}.`,
    );
  }
  if (typeof module === "string" && !existsSync(module))
    throw new InputError(`The module ${resolve(module)} does not exist. Check its path in ${key}.`);
  return startCopy(source).catch((error) => {
    throw new InputError(`Cannot load ${module}: it ${briefly(error)}. Fix the module or its default export.`);
  });
}

/** Waits for the only call of `copy`. Any failure ends the copy, so a call that hangs leaves nothing running. */
export function alone<T>(copy: Pick<Copy<Service>, "close">, call: Promise<T>, seconds: number): Promise<T> {
  return withTimeout(call, seconds).catch(async (error) => {
    await copy.close();
    throw error;
  });
}
