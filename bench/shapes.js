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

/** Embeddings are tied, unless a shape says otherwise. */
export const SHAPES = {
  "SmolLM2-135M": shape("llama", 30, 576, 1536, 9, 3, 64, 49152),
  "SmolLM2-360M": shape("llama", 32, 960, 2560, 15, 5, 64, 49152),
  "SmolLM2-1.7B": shape("llama", 24, 2048, 8192, 32, 32, 64, 49152),
  "Qwen2.5-0.5B": shape("qwen2", 24, 896, 4864, 14, 2, 64, 151936),
  "Qwen3-0.6B": shape("qwen3", 28, 1024, 3072, 16, 8, 128, 151936),
  "Qwen3-4B": shape("qwen3", 36, 2560, 9728, 32, 8, 128, 151936),
  "Qwen3-8B": { ...shape("qwen3", 36, 4096, 12288, 32, 8, 128, 151936), tiedEmbeddings: false },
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
  const config = { hidden_act: "silu", rope_theta: 1e6, dtype: "bfloat16", ...more };
  return tinyConfig({ ...shape, maxPositions: 8192, config });
}

export function architectureOf(shape) {
  return parseArchitecture(configOf(shape), shape.family);
}

/**
 * Two layers of a model, with the vocabulary cut by the same share. Each product keeps its size and its share of the
 * time, so a peer's settings can be compared on it in seconds.
 */
export function shallowShape(full) {
  const vocab = 64 * Math.ceil((full.vocab * 2) / full.layers / 64);
  return { ...full, layers: 2, vocab };
}
