/** Where a multimodal checkpoint keeps its text model. */
import type { Architecture } from "../types.js";

/** Its towers for images and sound, and the head that drafts tokens. */
const OTHER_PARTS = /^(model\.)?(vision_tower|visual|multi_modal_projector|embed_vision|audio_tower|embed_audio|mtp)\./;

/** A tensor's or a module's name as a text model has it, or undefined if text has no use for it. */
export function textName(stored: string, { unused }: Pick<Architecture, "unused">): string | undefined {
  const name = stored.replace(/^model\.language_model\./, "model.").replace(/^language_model\./, "");
  const isUnused = unused?.some((module) => `${name}.`.startsWith(`${module}.`));
  return OTHER_PARTS.test(name) || isUnused ? undefined : name;
}

/** A module's name in the model that `transformers` builds from the checkpoint. */
export function moduleName(name: string, { wrapper }: Pick<Architecture, "wrapper">): string {
  return wrapper ? name.replace(/^model\./, "model.language_model.") : name;
}
