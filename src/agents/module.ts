/** A user's tools, environment or rollout, as a module in processes of its own or as an object in this one. */
import { briefly, InputError } from "../support/errors.js";
import { type Copy, firstCopy, inlineCopy, type ModuleSource, startCopy } from "../support/modules/copy.js";
import type { Service } from "../support/modules/service.js";
import { Link, type LinkOptions } from "./link.js";
import maker, { AgentService, type Kind } from "./service.js";

export interface Hosted<S extends Service> {
  description: S["description"];
  /** The copies take turns. Each takes many calls at once, and is ended only if it is stuck. */
  link(): Link<Copy<S>>;
  close(): Promise<void>;
}
export type UserModule = Hosted<AgentService>;

/** A copy of the lists and plain objects in `value`. A state made of a row must not be shared, as in a process it is not. */
function copied<T>(value: T): T {
  if (Array.isArray(value)) return value.map(copied) as T;
  const isPlain = typeof value === "object" && value && [Object.prototype, null].includes(Object.getPrototypeOf(value));
  return isPlain ? (Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copied(item)])) as T) : value;
}

/** `name` starts a sentence about it. */
export function hostObject<S extends Service>(service: S, name: string, options: LinkOptions): Hosted<S> {
  const shared = inlineCopy(service);
  const copy: Copy<S> = { ...shared, ask: (method, request, signal) => shared.ask(method, copied(request), signal) };
  const link = new Link(name, copy, async () => copy, options);
  return { description: copy.description, link: () => link, close: copy.close };
}

/** Starts `copies` processes of a module. One that does not load is an InputError, and `key` is where it is named. */
export async function hostFile<S extends Service>(
  file: Pick<ModuleSource<S>, "module" | "maker" | "role">,
  key: string,
  copies: number,
  options: LinkOptions,
): Promise<Hosted<S>> {
  const source = { ...file, seconds: options.timeout_seconds, signal: options.closed };
  const outcomes = await Promise.allSettled(Array.from({ length: copies }, () => firstCopy(source, key)));
  const started = outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? outcome.value : []));
  const failed = outcomes.find((outcome) => outcome.status === "rejected");
  if (failed) {
    await Promise.all(started.map((copy) => copy.close()));
    throw failed.reason;
  }
  const links = started.map((copy) => new Link(`The module ${file.module}`, copy, () => startCopy(source), options));
  let turn = 0;
  return {
    description: started[0]!.description,
    link: () => links[turn++ % copies]!,
    close: async () => void (await Promise.all(links.map((link) => link.close()))),
  };
}

/** `where` starts the error for bad input. */
export function inlineModule(kind: Kind, given: unknown, where: string, options: LinkOptions): UserModule {
  let service: AgentService;
  try {
    service = new AgentService(kind, given);
  } catch (error) {
    throw new InputError(`${where}: ${briefly(error)}. Fix it.`);
  }
  const name = kind === "tools" ? `The tool ${service.description.tools[0]!.name}` : "The environment";
  return hostObject(service, name, options);
}

export function startModule(kind: Kind, path: string, copies: number, options: LinkOptions): Promise<UserModule> {
  const key = kind === "tools" ? '"tools", or name the built-in calculator' : '"environment"';
  return hostFile({ module: path, maker, role: kind }, key, copies, options);
}
