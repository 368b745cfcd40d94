/** The merged model as one GGUF file for llama.cpp, with a Modelfile for Ollama. */
import { writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { ChatTemplate } from "../../engine/text/template.js";
import { fenced } from "../card.js";
import { type Format, misread } from "../format.js";
import { writeGguf } from "../gguf/file.js";
import { as, GGML_TYPES } from "../gguf/header.js";
import { MODELFILE, MODELFILE_MARK, modelfile } from "../gguf/modelfile.js";
import { shapeOf } from "../gguf/shape.js";
import { templateOf } from "../gguf/template.js";
import { ggufTensors } from "../gguf/tensors.js";
import { vocabularyOf } from "../gguf/vocabulary.js";

const WEIGHTS = "model.gguf";

export const gguf: Format = {
  // fp16 has three more bits than bf16. The base's own type can still win, where fp16 has too little range.
  types: (base) => ["f16", base, "f32"],
  quantizes: true,
  files: () => [WEIGHTS, MODELFILE],
  mark: { file: MODELFILE, text: MODELFILE_MARK },
  library: "gguf",
  usage: () => fenced(`llama-server --model ${WEIGHTS}\nollama create my-model --file ${MODELFILE}`, "sh"),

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
    const readBack = await writeGguf(join(dir, WEIGHTS), metadata, [...ggufTensors(draft), ...shape.tensors]);
    await writeFile(join(dir, MODELFILE), modelfile(draft, `./${WEIGHTS}`));
    return async () => {
      const found = await readBack();
      if ((found["tokenizer.ggml.tokens"] as string[]).length !== model.architecture.vocab)
        throw misread("the vocabulary");
      return new ChatTemplate(found["tokenizer.chat_template"] as string, model.chat.template.tokens, WEIGHTS);
    };
  },
};
