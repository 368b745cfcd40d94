/** The merged model as one GGUF file for llama.cpp, with a Modelfile for Ollama. */
import { writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { attentionsOf } from "../../engine/model/blocks/attention.js";
import { unsupported } from "../../engine/model/files/json.js";
import { FILES } from "../../engine/model/files/names.js";
import type { ModelFiles } from "../../engine/model/files/open.js";
import { ropeFrequencies } from "../../engine/model/files/rope.js";
import { bytesOf } from "../../engine/model/files/values.js";
import { projectionsOf, stackOf } from "../../engine/model/parts.js";
import type { Rope } from "../../engine/model/types.js";
import { ChatTemplate } from "../../engine/text/template.js";
import { fenced } from "../card.js";
import { type Format, misread, type Source } from "../format.js";
import { ALIGNMENT, as, GGML_TYPES, ggufHeader, type Metadata } from "../gguf/header.js";
import { MODELFILE_MARK, modelfile } from "../gguf/modelfile.js";
import { ggufTensors, type PendingTensor } from "../gguf/tensors.js";
import { vocabularyOf } from "../gguf/vocabulary.js";
import { requirePlain } from "../plain.js";
import { TensorFile } from "../tensor-file.js";

const WEIGHTS = "model.gguf";
const MODELFILE = "Modelfile";

function shapeOf({ architecture }: ModelFiles): Metadata {
  const { heads, kvHeads, headDim, rope } = attentionsOf(architecture)[0]!;
  const own = {
    vocab_size: as.u32(architecture.vocab),
    block_count: as.u32(architecture.layers.length),
    context_length: as.u32(architecture.maxPositions),
    embedding_length: as.u32(architecture.hidden),
    feed_forward_length: as.u32(stackOf(architecture.layers[0]![1]!.products.out!).cols),
    "attention.head_count": as.u32(heads),
    "attention.head_count_kv": as.u32(kvHeads),
    "attention.key_length": as.u32(headDim),
    "attention.value_length": as.u32(headDim),
    "attention.layer_norm_rms_epsilon": as.f32(architecture.normEps),
    "rope.dimension_count": as.u32(headDim),
    "rope.freq_base": as.f32(rope.theta),
  };
  return Object.fromEntries(Object.entries(own).map(([key, entry]) => [`${architecture.family}.${key}`, entry]));
}

/** llama.cpp scales RoPE by dividing each frequency by a number from this tensor. */
function ropeDivisors({ theta, frequencies: scaled }: Rope): PendingTensor {
  const data = ropeFrequencies(2 * scaled.length, theta).map((plain, pair) => plain / scaled[pair]!);
  return { name: "rope_freqs.weight", dtype: "f32", shape: [data.length], parts: [bytesOf({ dtype: "f32", data })] };
}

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
    requirePlain(model, "GGUF", ["default", "llama3"]);
    const { family, hidden } = model.architecture;
    const { heads, headDim, rope } = attentionsOf(model.architecture)[0]!;
    const refuse = (what: string) =>
      unsupported(join(model.dir, FILES.config), `in GGUF, a ${family} model with ${what}`, "Export as hf or onnx.");
    if (family !== "llama" && rope.type !== "default") throw refuse("Llama 3's RoPE scaling");
    if (family === "qwen3" && projectionsOf(model.architecture).some(({ bias }) => bias))
      throw refuse("attention_bias");
    if (family === "qwen2" && heads * headDim !== hidden) throw refuse("heads that do not add up to hidden_size");
    await vocabularyOf(model);
    modelfile({ model, adapter: undefined, defaults: { thinking: false } }, WEIGHTS);
  },

  async write(draft) {
    const { dir, dtype, model } = draft;
    const { rope } = attentionsOf(model.architecture)[0]!;
    const metadata = {
      "general.architecture": as.text(model.architecture.family),
      "general.name": as.text(basename(model.name)),
      "general.file_type": as.u32(GGML_TYPES[dtype].file),
      "general.quantization_version": as.u32(2),
      "general.sampling.temp": as.f32(0),
      ...shapeOf(model),
      ...(await vocabularyOf(model)),
      "tokenizer.chat_template": as.text(templateOf(draft)),
    };
    const tensors = [...ggufTensors(draft), ...(rope.type === "default" ? [] : [ropeDivisors(rope)])];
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
