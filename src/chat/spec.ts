/** Which model is meant: a local one, an endpoint, several servers, an A2A agent or the caller's own. */
import { z } from "zod";
import { defined } from "../support/defined.js";
import { validated } from "../support/validate.js";
import type { ChatModel } from "./chat-model.js";
import { callSettings } from "./remote/calls.js";
import { localSpec } from "./settings.js";

const name = z.string().min(1);
const SPECS = {
  chatModel: z.strictObject({ chatModel: z.looseObject({ reply: z.instanceof(Function) }) }),
  endpoint: z.strictObject({ endpoint: name, model: name.optional(), ...callSettings.shape }),
  servers: z.strictObject({ servers: z.array(name).min(1).readonly(), model: name.optional() }),
  agent: z.strictObject({ agent: name }),
  model: localSpec,
};

export type ModelSpec = z.input<(typeof SPECS)[Exclude<keyof typeof SPECS, "chatModel">]> | { chatModel: ChatModel };

function schemaOf(settings: unknown) {
  return Object.entries(SPECS).find(([kind]) => kind in Object(settings))?.[1] ?? SPECS.model;
}

/** Throws an InputError that names `caller`, unless `spec` is one kind of model. */
export function checkSpec(spec: ModelSpec, caller: string): void {
  validated(schemaOf(spec), spec, caller);
}

/** The spec among settings that name a model and hold more, as a judge's do. */
export function specIn(settings: object): ModelSpec {
  const given = defined(settings);
  return Object.fromEntries(Object.entries(given).filter(([key]) => key in schemaOf(given).shape)) as ModelSpec;
}
