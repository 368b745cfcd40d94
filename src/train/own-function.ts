/** Runs a user's advantage or loss: a module in a process that a time-out can end, or a function in this one. */
import { briefly, InputError } from "../support/errors.js";
import { alone, firstCopy } from "../support/modules/copy.js";
import { TimeoutError } from "../support/timeout.js";
import type { OwnSettings } from "./objective-settings.js";
import maker, { type Calls, type Kind } from "./own-calls.js";

export interface OwnFunction<K extends Kind> {
  /** Its key, and its file if it has one. */
  name: string;
  options: OwnSettings["options"];
  /** One call at a time. Unlike a reward it is not passed over when it fails, as that would change the objective. */
  call(inputs: Calls[K]["input"][]): Promise<Calls[K]["output"][]>;
  close(): Promise<void>;
}

export async function openOwnFunction<K extends Kind>(kind: K, settings: OwnSettings): Promise<OwnFunction<K>> {
  const { module, options, timeout_seconds: seconds } = settings;
  const key = `grpo.${kind}`;
  const name = typeof module === "string" ? `${key} (${module})` : key;
  const copy = await firstCopy({ module, maker, role: kind, seconds }, key);
  if (!copy.description.isFunction) {
    await copy.close();
    throw new InputError(`${module} is no ${key}. Make its default export a function.`);
  }
  return {
    name,
    options,
    async call(inputs) {
      const answer = await alone(copy, copy.ask("call", inputs), seconds).catch((error) => {
        const more = error instanceof TimeoutError ? `, or raise ${key}.timeout_seconds` : "";
        throw new Error(`${name} ${briefly(error)}. Fix the function${more}.`);
      });
      if (Array.isArray(answer)) return answer;
      throw new Error(`${name} ${answer.failure}. Fix the function.`);
    },
    close: () => copy.close(),
  };
}
