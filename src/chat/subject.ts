/** Opens whatever answers in an evaluation: a local model, an endpoint, servers, an agent or the caller's own model. */

import { z } from "zod";
import type { Observer } from "../support/observer.js";
import { validated } from "../support/validate.js";
import { a2aModel } from "./a2a-model.js";
import type { ChatModel } from "./chat-model.js";
import { endpointModel } from "./endpoint.js";
import { callSettings } from "./remote/calls.js";
import { serverPoolModel } from "./server-pool.js";
import { type InferenceJob, openForSampling, withChatModel } from "./setup.js";

const name = z.string().min(1);
const SUBJECTS = {
  chatModel: z.strictObject({ chatModel: z.looseObject({ reply: z.instanceof(Function) }) }),
  endpoint: z.strictObject({ endpoint: name, model: name.optional(), ...callSettings.shape }),
  servers: z.strictObject({ servers: z.array(name).min(1).readonly(), model: name.optional() }),
  agent: z.strictObject({ agent: name }),
  model: z.strictObject({ model: name, adapter: name.optional() }),
};

export type ModelSubject =
  z.input<(typeof SUBJECTS)[Exclude<keyof typeof SUBJECTS, "chatModel">]> | { chatModel: ChatModel };

/** Throws an InputError that names `caller`, unless `subject` is one kind of model. */
export function checkSubject(subject: ModelSubject, caller: string): void {
  const [, schema = SUBJECTS.model] = Object.entries(SUBJECTS).find(([key]) => key in Object(subject)) ?? [];
  validated(schema, subject, caller);
}

/** How a local model is to run. It is asked for only then, as it takes the model's tokenizer to size the work. */
export type LocalJob = (
  files: InferenceJob["files"],
) => Pick<InferenceJob, "thinking" | "workload" | "settings" | "signal">;

export interface OpenedSubject {
  /** Present for a local model. Its weights are not loaded yet. */
  files?: InferenceJob["files"];
  /** Lends `work` the model. */
  lend<T>(job: LocalJob, work: (model: ChatModel) => Promise<T>): Promise<T>;
}

export async function openSubject(subject: ModelSubject, observer: Observer): Promise<OpenedSubject> {
  const ready = (model: ChatModel): OpenedSubject => ({ lend: (_job, work) => work(model) });
  if ("chatModel" in subject) return ready(subject.chatModel);
  const warn = (message: string) => observer.warn?.(message);
  if ("endpoint" in subject) {
    const { endpoint: url, ...settings } = subject;
    return ready(endpointModel({ url, ...settings, warn }));
  }
  if ("agent" in subject) return ready(a2aModel({ url: subject.agent }));
  if ("servers" in subject) return ready(serverPoolModel({ urls: subject.servers, model: subject.model, warn }));
  const files = await openForSampling(subject, observer);
  return {
    files,
    lend: (job, work) => withChatModel({ ...job(files), files, adapter: subject.adapter, observer }, work),
  };
}
