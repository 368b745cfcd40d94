/** LFM2 and LFM2.5: most layers have a short gated convolution in place of attention. */
import { z } from "zod";
import type { Attention } from "../blocks/attention.js";
import type { Convolution } from "../blocks/convolution.js";
import type { Mlp } from "../blocks/mlp.js";
import { unsupported } from "../files/json.js";
import type { Projection } from "../types.js";
import {
  attentionOf,
  decoderOf,
  type Family,
  gains,
  headsOf,
  layerTypes,
  mlpOf,
  positive,
  projection,
  readConfig,
  size,
  tapsOf,
} from "./family.js";

const DEFAULTS = {
  vocab_size: 65536,
  intermediate_size: 12288,
  num_key_value_heads: 8,
  max_position_embeddings: 128_000,
  tie_word_embeddings: true,
  rope_theta: 1e6,
};

const KEYS = {
  norm_eps: positive.default(1e-5),
  conv_bias: z.boolean().default(false),
  conv_L_cache: size.default(3),
  full_attn_idxs: z.array(z.int()).nullish(),
  tie_embedding: z.boolean().optional(),
  block_ff_dim: size.optional(),
  block_auto_adjust_ff_dim: z.boolean().default(true),
  block_ffn_dim_multiplier: positive.nullable().default(1),
  block_multiple_of: size.default(256),
};

function read(json: Record<string, unknown>, where: string) {
  const config = readConfig(json, where, DEFAULTS, KEYS);
  const { block_ffn_dim_multiplier: multiplier, block_multiple_of: multiple } = config;
  let width = config.block_ff_dim ?? config.intermediate_size;
  if (config.block_auto_adjust_ff_dim) {
    width = Math.floor((2 * width) / 3);
    if (multiplier !== null) width = Math.ceil(Math.floor(multiplier * width) / multiple) * multiple;
  }
  const tie_word_embeddings = config.tie_embedding ?? config.tie_word_embeddings;
  const usual = { intermediate_size: width, rms_norm_eps: config.norm_eps, hidden_act: "silu", attention_bias: false };
  return { ...config, ...usual, tie_word_embeddings };
}
type Config = ReturnType<typeof read>;

function convolutionOf(config: Config, layer: string): Convolution {
  const { hidden_size: hidden, conv_bias: bias, conv_L_cache: span } = config;
  if (hidden % 16 !== 0)
    throw unsupported(config.where, `hidden_size ${hidden}`, "Use a model where it is a multiple of 16.");
  const name = `${layer}.conv`;
  return {
    kind: "convolution",
    name,
    channels: hidden,
    span,
    products: {
      projected: [projection(`${name}.in_proj`, 3 * hidden, hidden, bias)],
      out: [projection(`${name}.out_proj`, hidden, hidden, bias)],
    },
    vectors: {
      taps: [tapsOf(config, `${name}.conv`, hidden, "conv_L_cache")],
      ...(bias && { bias: [{ name: `${name}.conv.bias`, shape: [hidden] }] }),
    },
  };
}

const renamed = (projections: readonly Projection[], module: string, ...names: string[]) =>
  projections.map((each, i) => ({ ...each, name: `${module}.${names[i]}` }));

function ownAttentionOf(config: Config, layer: string): Attention {
  const { products, name, ...usual } = attentionOf(config, layer);
  const vectors = { gains: ["q", "k"].map((each) => gains(`${name}.${each}_layernorm`, headsOf(config).headDim)) };
  return { ...usual, name, vectors, products: { ...products, out: renamed(products.out!, name, "out_proj") } };
}

function feedForwardOf(config: Config, layer: string): Mlp {
  const [{ products, ...usual }, name] = [mlpOf(config, layer), `${layer}.feed_forward`];
  const own = { gateUp: renamed(products.gateUp!, name, "w1", "w3"), out: renamed(products.out!, name, "w2") };
  return { ...usual, name, norm: gains(`${layer}.ffn_norm`, config.hidden_size), products: own };
}

export const lfm2: Family = (json, where) => {
  const config = read(json, where);
  const attends = (layer: number) => config.full_attn_idxs?.includes(layer) ?? true;
  const types = layerTypes(config, ["conv", "full_attention"], (i) => (attends(i) ? "full_attention" : "conv"));
  const decoder = decoderOf(config, (layer, i) => {
    const mixer = (types[i] === "conv" ? convolutionOf : ownAttentionOf)(config, layer);
    return [{ ...mixer, norm: gains(`${layer}.operator_norm`, config.hidden_size) }, feedForwardOf(config, layer)];
  });
  return { ...decoder, finalNorm: gains("model.embedding_norm", config.hidden_size) };
};
