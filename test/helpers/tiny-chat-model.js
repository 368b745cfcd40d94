/** A complete, seeded model folder that is small enough for any test. */
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parseArchitecture } from "#dist/engine/model/files/open.js";
import { writeSafetensors } from "#dist/engine/model/files/safetensors.js";
import { narrow } from "#dist/engine/model/files/values.js";
import { tensorShapes } from "#dist/engine/model/files/weights.js";
import { jsonText } from "#dist/support/files.js";
import { randomStream } from "#dist/support/random.js";

/** Ids 0–255 are the bytes, and 256–263 these merges. */
const MERGES = ["Ġ t", "h e", "Ġt he", "i n", "e r", "Ġ a", "s t", "Ċ Ċ"];

export const TINY_TOKENS = {
  "<|endoftext|>": 264,
  "<|im_start|>": 265,
  "<|im_end|>": 266,
  "<think>": 267,
  "</think>": 268,
};

const TURNS = `{% for turn in messages %}
<|im_start|>{{ turn.role }}
{{ turn.content }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
`;
const SKIP_THINKING = `{% if enable_thinking is false %}<think></think>{% endif %}\n`;

const CLASSES = { llama: "LlamaForCausalLM", qwen2: "Qwen2ForCausalLM", qwen3: "Qwen3ForCausalLM" };

/** The visible character that byte-level tokenizers write for each byte. */
function byteCharacters() {
  let spare = 256;
  return Array.from({ length: 256 }, (_, byte) => {
    const visible = (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
    return String.fromCharCode(visible ? byte : spare++);
  });
}

export function tinyTokenizerJson() {
  const tokens = [...byteCharacters(), ...MERGES.map((merge) => merge.replace(" ", ""))];
  const byteLevel = { type: "ByteLevel", add_prefix_space: false, trim_offsets: false, use_regex: true };
  const plain = { single_word: false, lstrip: false, rstrip: false, normalized: false };
  return {
    version: "1.0",
    added_tokens: Object.entries(TINY_TOKENS).map(([content, id]) => ({
      id,
      content,
      ...plain,
      special: content.startsWith("<|"),
    })),
    normalizer: null,
    pre_tokenizer: byteLevel,
    post_processor: null,
    decoder: byteLevel,
    model: { type: "BPE", vocab: Object.fromEntries(tokens.map((token, id) => [token, id])), merges: MERGES },
  };
}

/** The `config.json` that `writeTinyChatModel` writes. `config` adds or replaces keys. */
export function tinyConfig({
  family = "qwen3",
  layers = 2,
  hidden = 64,
  intermediate = 128,
  heads = 4,
  kvHeads = 2,
  headDim = 16,
  vocab = 272,
  maxPositions = 2048,
  tiedEmbeddings = true,
  config = {},
} = {}) {
  return {
    architectures: [CLASSES[family]],
    model_type: family,
    num_hidden_layers: layers,
    hidden_size: hidden,
    intermediate_size: intermediate,
    num_attention_heads: heads,
    num_key_value_heads: kvHeads,
    head_dim: headDim,
    vocab_size: vocab,
    max_position_embeddings: maxPositions,
    tie_word_embeddings: tiedEmbeddings,
    rms_norm_eps: 1e-6,
    rope_theta: 10000,
    bos_token_id: null,
    eos_token_id: TINY_TOKENS["<|im_end|>"],
    ...config,
  };
}

/** Norm gains near 1, small biases, and matrices that keep a unit input at unit size. */
function randomValues(name, [rows, ...rest], seed) {
  const cols = rest.at(-1);
  const random = randomStream([seed, name]);
  const centre = /norm|scalar/.test(name) ? 1 : 0;
  const reach = cols ? Math.sqrt(3 / cols) : 0.25;
  return Float32Array.from({ length: rows * (cols ?? 1) }, () => centre + reach * (2 * random() - 1));
}

/**
 * Writes a model to `dir` and returns `dir`. Options: `seed`, `dtype` ("bf16", "f16" or "f32"), `template`, and those
 * of `tinyConfig`. The tokenizer has 269 tokens, so by default three of the model's ids have none. The template is
 * ChatML, and has a thinking mode in the qwen3 family only.
 */
export async function writeTinyChatModel(dir, { seed = 0, dtype = "bf16", template, ...shape } = {}) {
  const config = tinyConfig(shape);
  const files = {
    "config.json": jsonText(config),
    "generation_config.json": jsonText({ eos_token_id: [TINY_TOKENS["<|im_end|>"], TINY_TOKENS["<|endoftext|>"]] }),
    "tokenizer.json": jsonText(tinyTokenizerJson()),
    "tokenizer_config.json": jsonText({
      tokenizer_class: "PreTrainedTokenizerFast",
      eos_token: "<|im_end|>",
      pad_token: "<|endoftext|>",
    }),
    "chat_template.jinja": template ?? `${TURNS}${config.model_type === "qwen3" ? SKIP_THINKING : ""}{% endif %}\n`,
  };
  await mkdir(dir, { recursive: true });
  for (const [name, text] of Object.entries(files)) await writeFile(join(dir, name), text);
  const tensors = [...tensorShapes(parseArchitecture(config, dir))].map(([name, shape]) => ({ name, dtype, shape }));
  await writeSafetensors(join(dir, "model.safetensors"), tensors, (tensor) => [
    narrow(randomValues(tensor.name, tensor.shape, seed), dtype),
  ]);
  return dir;
}
