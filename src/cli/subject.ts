/** The options that say which model answers. */

import { type Command, Option } from "commander";
import { type CallSettings, callSettings } from "../chat/remote/calls.js";
import type { ModelSpec } from "../chat/spec.js";
import { InputError } from "../support/errors.js";
import { givenFor, withOptions } from "./options.js";

export interface SubjectOptions {
  model?: string;
  adapter?: string;
  chatTemplate?: string;
  endpoint?: string;
  servers?: string[];
  agent?: string;
}

/** Each option's argument, its meaning, and the options that it cannot go with. */
const OPTIONS: Record<keyof SubjectOptions, [argument: string, meaning: string, conflicts: string[]]> = {
  model: ["<model>", "a hub name or a folder; with --endpoint or --servers, the model's name there", []],
  adapter: ["<dir>", "a PEFT adapter", []],
  chatTemplate: ["<file>", "a .jinja file in place of the chat template", ["endpoint", "servers", "agent"]],
  endpoint: ["<url>", "an OpenAI-compatible API", ["adapter"]],
  servers: ["<urls...>", "servers of one model, to share the work", ["adapter", "endpoint", "agent"]],
  agent: ["<url>", "an A2A agent", ["adapter", "endpoint", "model"]],
};

const attributeOf = (key: string, role?: string) => (role ? role + key[0]!.toUpperCase() + key.slice(1) : key);

/** With a `role` such as "judge", the options are `--judge-model` and so on. */
export function withSubjectOptions(command: Command, role?: string): Command {
  for (const [key, [argument, meaning, conflicts]] of Object.entries(OPTIONS)) {
    const flag = key.replace(/[A-Z]/, (letter) => `-${letter.toLowerCase()}`);
    if (role && flag !== key) continue;
    const option = role
      ? new Option(`--${role}-${flag} ${argument}`, `as --${flag}, for the ${role}`)
      : new Option(`--${flag} ${argument}`, meaning);
    command.addOption(option.conflicts(conflicts.map((other) => attributeOf(other, role))));
  }
  return command;
}

export type CallOptions = Partial<CallSettings>;

export function withCallOptions(command: Command): Command {
  return withOptions(command, callSettings.shape, {
    key_env: { value: "name", help: "the variable, or line of .env, with the key, or none" },
  });
}

/** The settings of those that were given. */
export function callsOf(options: CallOptions): CallOptions {
  return { ...givenFor(options, callSettings.shape), ...(options.key_env === "none" && { key_env: null }) };
}

/** Undefined if the options name no model, and there is no `baseModel` to fall back on. */
export function subjectOf(options: SubjectOptions & CallOptions, baseModel?: string): ModelSpec | undefined {
  const { endpoint, servers, agent, model, adapter, chatTemplate } = options;
  const calls = callsOf(options);
  if (endpoint !== undefined) return { endpoint, model, ...calls };
  const [stray] = Object.keys(calls);
  if (stray) throw new InputError(`--${stray.replaceAll("_", "-")} is only for an --endpoint. Leave it out.`);
  if (servers !== undefined) return { servers, model };
  if (agent !== undefined) return { agent };
  const name = model ?? baseModel;
  return name === undefined
    ? undefined
    : { model: name, adapter, ...(chatTemplate && { chat_template: chatTemplate }) };
}

/** The model that the options of a `role` name, if they do. */
export function roleOf(options: object, role: string): ModelSpec | undefined {
  const own = Object.fromEntries(
    Object.keys(OPTIONS).map((key) => [key, Reflect.get(options, attributeOf(key, role))]),
  );
  const subject = subjectOf(own);
  if (!subject && own.adapter !== undefined) throw new InputError(`--${role}-adapter needs --${role}-model.`);
  return subject;
}

/** Stored answers, in place of any model. */
export function predictionsOption(help: string): Option {
  return new Option("--predictions <file>", help).conflicts(Object.keys(OPTIONS));
}
