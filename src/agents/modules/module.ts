/** A user's tools or environment, as a module in processes of its own or as an object in this one. */
import { existsSync } from "node:fs";
import { briefly, InputError } from "../../support/errors.js";
import { LOAD_SECONDS, ModuleProcess } from "../../support/modules/process.js";
import { withTimeout } from "../../support/timeout.js";
import { checkSeconds, Link, type LinkOptions, type Peer, untilAborted } from "../link.js";
import {
  type Description,
  dispatch,
  type Kind,
  type Method,
  type RequestOf,
  type ResultOf,
  Service,
} from "./service.js";
import type { Answer, Question } from "./worker.js";

export interface ModulePeer extends Peer {
  description: Description;
  ask<M extends Method>(method: M, request: RequestOf<M>, signal: AbortSignal): Promise<ResultOf<M>>;
}

export interface UserModule {
  description: Description;
  /** The copies take turns. */
  link(): Link<ModulePeer>;
  close(): Promise<void>;
}

/** A process that takes many calls at once. It is ended only if it is stuck, so one slow call costs no other. */
class Copy implements ModulePeer {
  description!: Description;
  death: string | undefined;
  checked = Promise.resolve();
  readonly #process: ModuleProcess;
  readonly #waiting = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  #lastId = 0;

  static async start(path: string, kind: Kind, options: LinkOptions): Promise<Copy> {
    const copy = new Copy(path, kind, options);
    try {
      const seconds = Math.max(LOAD_SECONDS, options.timeout_seconds);
      copy.description = (await withTimeout(untilAborted(copy.#answerTo(0), options.closed), seconds)) as Description;
      return copy;
    } catch (error) {
      await copy.close();
      throw error;
    }
  }

  private constructor(
    path: string,
    kind: Kind,
    private readonly options: LinkOptions,
  ) {
    this.#process = new ModuleProcess(new URL("./worker.js", import.meta.url), [path, kind], {
      onMessage: (message) => this.#receive(message as Answer),
      onDeath: (why) => {
        this.death ??= why;
        for (const id of this.#waiting.keys()) this.#receive({ id, failure: this.death });
      },
    });
  }

  async ask<M extends Method>(method: M, request: RequestOf<M>, signal: AbortSignal): Promise<ResultOf<M>> {
    const id = ++this.#lastId;
    const answer = this.#send({ id, method, request });
    signal.addEventListener("abort", () => {
      this.#receive({ id, failure: "was cancelled" });
      this.checked = this.#cancel(id);
    });
    return (await answer) as ResultOf<M>;
  }

  close(): Promise<void> {
    return this.#process.end();
  }

  async #cancel(id: number): Promise<void> {
    await withTimeout(this.#send({ id: ++this.#lastId, cancel: id }), checkSeconds(this.options)).catch(() => {
      this.death ??= "was stuck in a call, and was ended";
      return this.close();
    });
  }

  async #send(question: Question): Promise<unknown> {
    if (this.death !== undefined) throw new Error(this.death);
    this.#process.send(question);
    return this.#answerTo(question.id);
  }

  #answerTo(id: number): Promise<unknown> {
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
  }

  #receive(answer: Answer): void {
    const waiting = this.#waiting.get(answer.id);
    this.#waiting.delete(answer.id);
    if ("failure" in answer) waiting?.reject(new Error(answer.failure));
    else waiting?.resolve(answer.value);
  }
}

/** A copy of the lists and plain objects in `value`. A state made of a row must not be shared, as in a process it is not. */
function copied<T>(value: T): T {
  if (Array.isArray(value)) return value.map(copied) as T;
  const isPlain = typeof value === "object" && value && [Object.prototype, null].includes(Object.getPrototypeOf(value));
  return isPlain ? (Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copied(item)])) as T) : value;
}

/** In process, a time-out can give up on a promise but cannot end a loop. `where` starts the error for bad input. */
export function inlineModule(kind: Kind, given: unknown, where: string, options: LinkOptions): UserModule {
  let service: Service;
  try {
    service = new Service(kind, given);
  } catch (error) {
    throw new InputError(`${where}: ${briefly(error)}. Fix it.`);
  }
  const { description } = service;
  const peer: ModulePeer = {
    description,
    death: undefined,
    checked: Promise.resolve(),
    ask: (method, request, signal) => dispatch(service, method, copied(request), signal),
    close: async () => {},
  };
  const name = kind === "tools" ? `The tool ${description.tools[0]!.name}` : "The environment";
  const link = new Link(name, peer, async () => peer, options);
  return { description, link: () => link, close: peer.close };
}

/** Starts `copies` processes of a module. One that is not of its `kind` is an InputError. */
export async function startModule(kind: Kind, path: string, copies: number, options: LinkOptions): Promise<UserModule> {
  if (!existsSync(path)) {
    const builtIn = kind === "tools" ? ", or name the built-in calculator" : "";
    throw new InputError(`The module ${path} does not exist. Check its path in "${kind}"${builtIn}.`);
  }
  const start = () => Copy.start(path, kind, options);
  const outcomes = await Promise.allSettled(Array.from({ length: copies }, start));
  const started = outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? outcome.value : []));
  const failed = outcomes.find((outcome) => outcome.status === "rejected");
  if (failed) {
    await Promise.all(started.map((copy) => copy.close()));
    throw new InputError(`Cannot load ${path}: it ${briefly(failed.reason)}. Fix the module or its default export.`);
  }
  const links = started.map((copy) => new Link<ModulePeer>(`The module ${path}`, copy, start, options));
  let turn = 0;
  return {
    description: started[0]!.description,
    link: () => links[turn++ % copies]!,
    close: async () => void (await Promise.all(links.map((link) => link.close()))),
  };
}
