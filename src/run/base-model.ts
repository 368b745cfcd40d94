import { openModelFiles } from "../chat/setup.js";
import type { ModelFiles } from "../engine/model/files/open.js";
import type { Observer } from "../support/observer.js";
import type { Config } from "./config/config.js";

/** Opens a run's base model, which may have moved to `name`, with the chat template that the run uses. */
export function openBaseModel(
  { model, format_version }: Config,
  observer: Observer,
  name = model.base_model,
): Promise<ModelFiles> {
  // A run of version 1 began without its adapter's template.
  const adapter = format_version === 1 ? null : model.adapter;
  return openModelFiles(name, observer, { adapter, chatTemplate: model.chat_template });
}
