/** The models that can be timed: each one's published sizes, and its hub name where its own weights are used. */
import { parseArchitecture } from "#dist/engine/model/files/open.js";
import { tinyConfig } from "../test/helpers/tiny-chat-model.js";

const shape = (family, layers, hidden, intermediate, heads, kvHeads, headDim, vocab) => ({
  family,
  layers,
  hidden,
  intermediate,
  heads,
  kvHeads,
  headDim,
  vocab,
});

/** Every layer is of the `usual` type but the `full` ones, which have plain attention. */
const mixed = (sizes, usual, full, config) => ({
  ...sizes,
  layerTypes: Array.from({ length: sizes.layers }, (_, i) => (full.includes(i) ? "full_attention" : usual)),
  config,
});

/** Embeddings are tied, unless a shape says otherwise. */
export const SHAPES = {
  "SmolLM2-135M": shape("llama", 30, 576, 1536, 9, 3, 64, 49152),
  "SmolLM2-360M": shape("llama", 32, 960, 2560, 15, 5, 64, 49152),
  "SmolLM2-1.7B": shape("llama", 24, 2048, 8192, 32, 32, 64, 49152),
  "Qwen2.5-0.5B": shape("qwen2", 24, 896, 4864, 14, 2, 64, 151936),
  "Qwen3-0.6B": shape("qwen3", 28, 1024, 3072, 16, 8, 128, 151936),
  "Qwen3-4B": shape("qwen3", 36, 2560, 9728, 32, 8, 128, 151936),
  "Qwen3-8B": { ...shape("qwen3", 36, 4096, 12288, 32, 8, 128, 151936), tiedEmbeddings: false },
  "Gemma-3-270M": mixed(shape("gemma3_text", 18, 640, 2048, 4, 1, 256, 262144), "sliding_attention", [5, 11, 17], {
    architectures: ["Gemma3ForCausalLM"],
    sliding_window: 512,
    query_pre_attn_scalar: 256,
  }),
  "LFM2-350M": mixed(shape("lfm2", 16, 1024, 4608, 16, 8, 64, 65536), "conv", [2, 5, 8, 10, 12, 14], {
    architectures: ["Lfm2ForCausalLM"],
    block_auto_adjust_ff_dim: false,
  }),
  "Qwen3.5-0.8B": mixed(
    shape("qwen3_5_text", 24, 1024, 3584, 8, 2, 256, 248320),
    "linear_attention",
    [3, 7, 11, 15, 19, 23],
    {
      architectures: ["Qwen3_5ForCausalLM"],
      linear_num_key_heads: 16,
      linear_num_value_heads: 16,
    },
  ),
  /** For checking the benchmark itself. */
  tiny: shape("qwen3", 2, 64, 128, 4, 2, 32, 4096),
};

export const HUB_NAMES = {
  "SmolLM2-135M": "HuggingFaceTB/SmolLM2-135M-Instruct",
  "SmolLM2-360M": "HuggingFaceTB/SmolLM2-360M-Instruct",
  "SmolLM2-1.7B": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
};

/** The `config.json` of a shape, with any `more` keys. */
export function configOf(shape, more) {
  const types = shape.layerTypes && { layer_types: shape.layerTypes.slice(0, shape.layers) };
  const config = { hidden_act: "silu", rope_theta: 1e6, dtype: "bfloat16", ...types, ...shape.config, ...more };
  return tinyConfig({ ...shape, maxPositions: 8192, config });
}

export function architectureOf(shape) {
  return parseArchitecture(configOf(shape), shape.family);
}

/**
 * Two layers of a model, or enough to have one of each type, with the vocabulary cut by the same share. Each product
 * keeps its size and its share of the time, so a peer's settings can be compared on it in seconds.
 */
export function shallowShape(full) {
  const layers = Math.max(2, (full.layerTypes?.indexOf("full_attention") ?? 0) + 1);
  return { ...full, layers, vocab: 64 * Math.ceil((full.vocab * layers) / full.layers / 64) };
}
