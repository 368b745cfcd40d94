/** The options that say which model answers. */

import { type Command, Option } from "commander";
import type { CallSettings } from "../chat/remote/calls.js";
import type { ModelSubject } from "../chat/subject.js";
import { InputError } from "../support/errors.js";
import { given, number } from "./options.js";

export interface SubjectOptions {
  model?: string;
  adapter?: string;
  endpoint?: string;
  servers?: string[];
  agent?: string;
}

/** Each option's argument, its meaning, and the options that it cannot go with. */
const OPTIONS: Record<keyof SubjectOptions, [argument: string, meaning: string, conflicts: string[]]> = {
  model: ["<model>", "a hub name or a folder; with --endpoint or --servers, the model's name there", []],
  adapter: ["<dir>", "a PEFT adapter", []],
  endpoint: ["<url>", "an OpenAI-compatible API", ["adapter"]],
  servers: ["<urls...>", "servers of one model, to share the work", ["adapter", "endpoint", "agent"]],
  agent: ["<url>", "an A2A agent", ["adapter", "endpoint", "model"]],
};

const attributeOf = (key: string, role?: string) => (role ? role + key[0]!.toUpperCase() + key.slice(1) : key);

/** With a `role` such as "judge", the options are `--judge-model` and so on. */
export function withSubjectOptions(command: Command, role?: string): Command {
  for (const [key, [argument, meaning, conflicts]] of Object.entries(OPTIONS)) {
    const option = role
      ? new Option(`--${role}-${key} ${argument}`, `as --${key}, for the ${role}`)
      : new Option(`--${key} ${argument}`, meaning);
    command.addOption(option.conflicts(conflicts.map((other) => attributeOf(other, role))));
  }
  return command;
}

export interface CallOptions {
  keyEnv?: string;
  concurrency?: number;
  requestsPerMinute?: number;
  timeoutSeconds?: number;
  retries?: number;
}

export function withCallOptions(command: Command): Command {
  return command
    .option("--key-env <name>", "the variable, or line of .env, with the key, or none (default: OPENAI_API_KEY)")
    .option("--concurrency <n>", "the most requests at once (default: 8)", number)
    .option("--requests-per-minute <n>", "the most requests in a minute (default: no limit)", number)
    .option("--timeout-seconds <n>", "a request that takes longer has failed (default: 600)", number)
    .option("--retries <n>", "how often a request that failed is made again (default: 2)", number);
}

/** The settings of those that were given. */
export function callsOf(options: CallOptions): Partial<CallSettings> {
  const { keyEnv, concurrency, requestsPerMinute, timeoutSeconds, retries } = options;
  return given({
    key_env: keyEnv === "none" ? null : keyEnv,
    concurrency,
    requests_per_minute: requestsPerMinute,
    timeout_seconds: timeoutSeconds,
    retries,
  });
}

/** Undefined if the options name no model, and there is no `baseModel` to fall back on. */
export function subjectOf(options: SubjectOptions & CallOptions, baseModel?: string): ModelSubject | undefined {
  const { endpoint, servers, agent, model, adapter } = options;
  const calls = callsOf(options);
  if (endpoint !== undefined) return { endpoint, model, ...calls };
  const [stray] = Object.keys(calls);
  if (stray) throw new InputError(`--${stray.replaceAll("_", "-")} is only for an --endpoint. Leave it out.`);
  if (servers !== undefined) return { servers, model };
  if (agent !== undefined) return { agent };
  const name = model ?? baseModel;
  return name === undefined ? undefined : { model: name, adapter };
}

/** The model that the options of a `role` name, if they do. */
export function roleOf(options: object, role: string): ModelSubject | undefined {
  const own = Object.fromEntries(
    Object.keys(OPTIONS).map((key) => [key, Reflect.get(options, attributeOf(key, role))]),
  );
  const subject = subjectOf(own);
  if (!subject && own.adapter !== undefined) throw new InputError(`--${role}-adapter needs --${role}-model.`);
  return subject;
}
