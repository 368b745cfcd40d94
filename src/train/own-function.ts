/** Runs a user's advantage or loss: a module in a process that a time-out can end, or a function in this one. */
import { existsSync } from "node:fs";
import { Copy, LOAD_SECONDS } from "../scoring/module-runner.js";
import { briefly, InputError } from "../support/errors.js";
import { withTimeout } from "../support/timeout.js";
import type { OwnSettings } from "./objective-settings.js";
import { type Answer, type Calls, invoke, type Kind, type Request } from "./own-calls.js";

export interface OwnFunction<K extends Kind> {
  /** Its key, and its file if it has one. */
  name: string;
  options: OwnSettings["options"];
  /** One call at a time. Unlike a reward it is not passed over when it fails, as that would change the objective. */
  call(inputs: Calls[K]["input"][]): Promise<Calls[K]["output"][]>;
  close(): Promise<void>;
}

async function loadModule(path: string, key: string, seconds: number): Promise<Copy> {
  if (!existsSync(path)) throw new InputError(`The module ${path} does not exist. Check its path in ${key}.`);
  const copy = new Copy(path, new URL("./own-worker.js", import.meta.url));
  const isFunction = await copy.next<boolean>(Math.max(LOAD_SECONDS, seconds)).catch((error) => {
    throw new InputError(`Cannot load ${key} (${path}): it ${briefly(error)}. Fix the module.`);
  });
  if (isFunction) return copy;
  await copy.end();
  throw new InputError(`${path} is no ${key}. Make its default export a function.`);
}

export async function openOwnFunction<K extends Kind>(kind: K, settings: OwnSettings): Promise<OwnFunction<K>> {
  const { module, options, timeout_seconds: seconds } = settings;
  const key = `grpo.${kind}`;
  const name = typeof module === "string" ? `${key} (${module})` : key;
  const copy = typeof module === "string" ? await loadModule(module, key, seconds) : undefined;
  async function ask(request: Request<K>): Promise<Answer<K>> {
    if (!copy) return withTimeout(invoke(module, request), seconds);
    return copy.alive ? copy.next(seconds, request) : { failure: "ended between two calls" };
  }
  return {
    name,
    options,
    async call(inputs) {
      const answer = await ask({ kind, inputs }).catch((error) => ({ failure: briefly(error) }));
      if (Array.isArray(answer)) return answer;
      const more = answer.failure.startsWith("timed out") ? `, or raise ${key}.timeout_seconds` : "";
      throw new Error(`${name} ${answer.failure}. Fix the function${more}.`);
    },
    close: async () => copy?.end(),
  };
}
