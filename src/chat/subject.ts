/** Opens whatever answers in an evaluation: a local model, an endpoint, servers, an agent or the caller's own model. */

import type { Observer } from "../support/observer.js";
import { a2aModel } from "./a2a-model.js";
import type { ChatModel } from "./chat-model.js";
import { endpointModel } from "./endpoint.js";
import { type InferenceJob, openForSampling, withChatModel } from "./local-model.js";
import { serverPoolModel } from "./server-pool.js";
import type { ModelSpec } from "./spec.js";

export { checkSpec as checkSubject, type ModelSpec as ModelSubject } from "./spec.js";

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

export async function openSubject(subject: ModelSpec, observer: Observer): Promise<OpenedSubject> {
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
