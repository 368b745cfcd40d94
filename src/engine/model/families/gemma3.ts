/** Gemma 3 has a norm on both sides of each block, GELU, and layers with a window and a RoPE of their own. */
import { z } from "zod";
import type { Attention } from "../blocks/attention.js";
import type { Mlp } from "../blocks/mlp.js";
import { readRope, ropeKeys } from "../files/rope.js";
import { mapValues } from "../parts.js";
import type { Block, Rope } from "../types.js";
import {
  attentionOf,
  type Config,
  decoderOf,
  type Family,
  gains,
  headsOf,
  mlpOf,
  plusOne,
  positive,
  readConfig,
  requireOff,
  size,
  windowsOf,
} from "./family.js";

/** A multimodal config gives only the keys that differ from these. */
export const GEMMA_DEFAULTS = {
  hidden_size: 2304,
  intermediate_size: 9216,
  num_attention_heads: 8,
  num_key_value_heads: 4,
  head_dim: 256,
  max_position_embeddings: 131072,
  tie_word_embeddings: true,
};

const settings = ropeKeys.shape.rope_parameters;
export const GEMMA_KEYS = {
  hidden_activation: z.string().default("gelu_pytorch_tanh"),
  final_logit_softcapping: positive.nullish(),
  rope_parameters: z.object({ full_attention: settings, sliding_attention: settings }).nullish(),
};

/** `attention` with the norm that follows it, and then the MLP. */
export function gemmaBlocks(
  config: Config & { hidden_activation: string },
  layer: string,
  attention: Attention,
): [Attention, Mlp] {
  const norm = (name: string) => gains(`${layer}.${name}_layernorm`, config.hidden_size);
  const mlp = mlpOf({ ...config, hidden_act: config.hidden_activation }, layer);
  return [
    { ...attention, postNorm: norm("post_attention") },
    { ...mlp, norm: norm("pre_feedforward"), postNorm: norm("post_feedforward") },
  ];
}

function withGainsPlusOne(block: Block): Block {
  const vectors = mapValues(block.vectors ?? {}, (each) => each.map(plusOne));
  return { ...block, norm: plusOne(block.norm!), postNorm: plusOne(block.postNorm!), vectors };
}

export const gemma3: Family = (json, where) => {
  const defaults = { ...GEMMA_DEFAULTS, vocab_size: 262208, num_hidden_layers: 26, sliding_window: 4096 };
  const config = readConfig(json, where, defaults, {
    ...GEMMA_KEYS,
    query_pre_attn_scalar: positive.default(256),
    sliding_window_pattern: size.default(6),
    rope_local_base_freq: positive.default(1e4),
  });
  requireOff(config, ["attn_logit_softcapping", "use_bidirectional_attention"]);
  const windows = windowsOf(config, (i) => (i + 1) % config.sliding_window_pattern !== 0);
  const ropeOf = (rope_theta: number, rope_parameters: Config["rope_parameters"]): Rope =>
    readRope({ ...config, rope_theta, rope_parameters, rope_scaling: null }, headsOf(config).headDim);
  const full = ropeOf(config.rope_theta ?? 1e6, { ...config.rope_parameters?.full_attention, ...config.rope_scaling });
  const sliding = ropeOf(config.rope_local_base_freq, config.rope_parameters?.sliding_attention);
  const scale = config.query_pre_attn_scalar ** -0.5;
  const decoder = decoderOf(config, (layer, i) => {
    const attention = attentionOf(config, layer, { qkNorm: true, rope: windows[i] ? sliding : full });
    return gemmaBlocks(config, layer, { ...attention, scale, window: windows[i] }).map(withGainsPlusOne);
  });
  return {
    ...decoder,
    finalNorm: plusOne(decoder.finalNorm),
    embeddingScale: Math.sqrt(config.hidden_size),
    logitCap: config.final_logit_softcapping ?? undefined,
  };
};
