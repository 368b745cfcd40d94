/** The adapter alone as GGUF, which llama.cpp applies to any quantisation of its base. */
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { FILES } from "../../engine/model/files/names.js";
import { ChatTemplate } from "../../engine/text/template.js";
import { InputError } from "../../support/errors.js";
import { readTextFile } from "../../support/files.js";
import { adapterOf, type Format, misread } from "../format.js";
import { ADAPTER, BASE, NOT_IN_OLLAMA, usage } from "../gguf/adapter-card.js";
import { familyOf } from "../gguf/families.js";
import { writeGguf } from "../gguf/file.js";
import { as } from "../gguf/header.js";
import { MODELFILE, modelfile } from "../gguf/modelfile.js";
import { templateOf } from "../gguf/template.js";
import { ggufAdapterTensors } from "../gguf/tensors.js";
import { gguf } from "./gguf.js";

const OTHER_ROUNDING =
  "llama.cpp rounds in another way, so only a merged export is the model that was trained. Evaluate this one.";

export const ggufLora: Format<"f32"> = {
  types: () => ["f32"],
  quantizes: false,
  unmerged: ({ model }) =>
    "The adapter is not merged, so nothing of it is rounded. A quantised base changes the replies, so evaluate the " +
    `two together.${familyOf(model.architecture).isOllamasOwn ? ` ${NOT_IN_OLLAMA}` : ""}`,
  quantisedBase: { int8: OTHER_ROUNDING, nf4: OTHER_ROUNDING },
  files: () => [ADAPTER, FILES.chatTemplate, MODELFILE],
  mark: gguf.mark,
  library: gguf.library,
  usage,

  async requireSupported(model, lora) {
    await gguf.requireSupported?.(model, lora);
    const ignored = lora?.targets.find((target) => target === familyOf(model.architecture).ignoresAdapterOf);
    if (ignored) {
      throw new InputError(
        `llama.cpp ignores an adapter on ${ignored}. Export as gguf, which merges it, or train without that module.`,
      );
    }
  },

  async write(draft) {
    const { dir, model } = draft;
    const { architecture } = model;
    const adapter = adapterOf(draft);
    const metadata = {
      "general.architecture": as.text(familyOf(architecture).name),
      "general.type": as.text("adapter"),
      "adapter.type": as.text("lora"),
      "adapter.lora.alpha": as.f32(adapter.alpha),
    };
    const readBack = await writeGguf(join(dir, ADAPTER), metadata, ggufAdapterTensors(architecture, adapter));
    const template = join(dir, FILES.chatTemplate);
    await writeFile(template, templateOf(draft));
    await writeFile(join(dir, MODELFILE), modelfile(draft, BASE, `./${ADAPTER}`));
    return async () => {
      if ((await readBack())["adapter.lora.alpha"] !== Math.fround(adapter.alpha)) throw misread("the adapter's scale");
      return new ChatTemplate(await readTextFile(template), model.chat.template.tokens, template);
    };
  },
};
