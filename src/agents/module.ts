/** A user's tools or environment, as a module in processes of its own or as an object in this one. */
import { briefly, InputError } from "../support/errors.js";
import { type Copy, firstCopy, inlineCopy, startCopy } from "../support/modules/copy.js";
import { Link, type LinkOptions } from "./link.js";
import maker, { AgentService, type Description, type Kind } from "./service.js";

export interface UserModule {
  description: Description;
  /** The copies take turns. Each takes many calls at once, and is ended only if it is stuck. */
  link(): Link<Copy<AgentService>>;
  close(): Promise<void>;
}

/** A copy of the lists and plain objects in `value`. A state made of a row must not be shared, as in a process it is not. */
function copied<T>(value: T): T {
  if (Array.isArray(value)) return value.map(copied) as T;
  const isPlain = typeof value === "object" && value && [Object.prototype, null].includes(Object.getPrototypeOf(value));
  return isPlain ? (Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copied(item)])) as T) : value;
}

/** `where` starts the error for bad input. */
export function inlineModule(kind: Kind, given: unknown, where: string, options: LinkOptions): UserModule {
  let shared: Copy<AgentService>;
  try {
    shared = inlineCopy(new AgentService(kind, given));
  } catch (error) {
    throw new InputError(`${where}: ${briefly(error)}. Fix it.`);
  }
  const copy: typeof shared = {
    ...shared,
    ask: (method, request, signal) => shared.ask(method, copied(request), signal),
  };
  const { description, close } = copy;
  const name = kind === "tools" ? `The tool ${description.tools[0]!.name}` : "The environment";
  const link = new Link(name, copy, async () => copy, options);
  return { description, link: () => link, close };
}

/** Starts `copies` processes of a module. One that is not of its `kind` is an InputError. */
export async function startModule(kind: Kind, path: string, copies: number, options: LinkOptions): Promise<UserModule> {
  const source = { module: path, maker, role: kind, seconds: options.timeout_seconds, signal: options.closed };
  const key = kind === "tools" ? '"tools", or name the built-in calculator' : '"environment"';
  const outcomes = await Promise.allSettled(Array.from({ length: copies }, () => firstCopy(source, key)));
  const started = outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? outcome.value : []));
  const failed = outcomes.find((outcome) => outcome.status === "rejected");
  if (failed) {
    await Promise.all(started.map((copy) => copy.close()));
    throw failed.reason;
  }
  const links = started.map((copy) => new Link(`The module ${path}`, copy, () => startCopy(source), options));
  let turn = 0;
  return {
    description: started[0]!.description,
    link: () => links[turn++ % copies]!,
    close: async () => void (await Promise.all(links.map((link) => link.close()))),
  };
}
