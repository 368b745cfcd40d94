/** The merged model as one GGUF file for llama.cpp, with a Modelfile for Ollama. */
import { writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { ChatTemplate } from "../../engine/text/template.js";
import { fenced } from "../card.js";
import { type Format, misread, type Source } from "../format.js";
import { ALIGNMENT, as, GGML_TYPES, ggufHeader } from "../gguf/header.js";
import { MODELFILE_MARK, modelfile } from "../gguf/modelfile.js";
import { shapeOf } from "../gguf/shape.js";
import { ggufTensors } from "../gguf/tensors.js";
import { vocabularyOf } from "../gguf/vocabulary.js";
import { TensorFile } from "../tensor-file.js";

const WEIGHTS = "model.gguf";
const MODELFILE = "Modelfile";

/**
 * llama.cpp hands every template values that training did not: thinking turned on, and today's date. A default would
 * never apply, so they are overridden.
 */
function templateOf({ model: { chat }, defaults }: Source): string {
  const source = chat.templateSource(defaults);
  const overrides = ["date_string", "datetime"]
    .filter((name) => source.includes(name))
    .map((name) => `${name} = not_given`);
  if (chat.template.hasThinking && !defaults.thinking) overrides.push("enable_thinking = false");
  return overrides.map((override) => `{% set ${override} %}\n`).join("") + source;
}

export const gguf: Format = {
  // fp16 has three more bits than bf16. The base's own type can still win, where fp16 has too little range.
  types: (base) => ["f16", base, "f32"],
  quantizes: true,
  files: () => [WEIGHTS, MODELFILE],
  mark: { file: MODELFILE, text: MODELFILE_MARK },
  library: "gguf",
  usage: fenced(`llama-server --model ${WEIGHTS}\nollama create my-model --file ${MODELFILE}`, "sh"),

  async requireSupported(model) {
    await shapeOf(model);
    await vocabularyOf(model);
    modelfile({ model, adapter: undefined, defaults: { thinking: false } }, WEIGHTS);
  },

  async write(draft) {
    const { dir, dtype, model } = draft;
    const shape = await shapeOf(model);
    const metadata = {
      ...shape.metadata,
      "general.name": as.text(basename(model.name)),
      "general.file_type": as.u32(GGML_TYPES[dtype].file),
      "general.quantization_version": as.u32(2),
      "general.sampling.temp": as.f32(0),
      ...(await vocabularyOf(model)),
      "tokenizer.chat_template": as.text(templateOf(draft)),
    };
    const tensors = [...ggufTensors(draft), ...shape.tensors];
    const path = join(dir, WEIGHTS);
    const layout = { header: await ggufHeader(metadata, tensors), alignment: ALIGNMENT };
    const file = await TensorFile.write(path, layout, async (file) => {
      for (const { name, parts } of tensors) await file.add(name, parts);
    });
    await writeFile(join(dir, MODELFILE), modelfile(draft, WEIGHTS));
    return async () => {
      const read = await (await import("@huggingface/gguf")).gguf(path, { allowLocalFile: true });
      await file.check(
        read.tensorInfos.map(({ name, offset }) => ({ name, offset: Number(read.tensorDataOffset + offset) })),
      );
      const found = read.metadata as Record<string, unknown>;
      if ((found["tokenizer.ggml.tokens"] as string[]).length !== model.architecture.vocab)
        throw misread("the vocabulary");
      return new ChatTemplate(found["tokenizer.chat_template"] as string, model.chat.template.tokens, WEIGHTS);
    };
  },
};
