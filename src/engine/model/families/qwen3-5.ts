/**
 * Dense Qwen3.5: most layers are Gated DeltaNet, and the others attention with a gate. Its RoPE has a position for each
 * axis of an image, and for text those are all the same.
 */
import { InputError } from "../../../support/errors.js";
import type { Attention } from "../blocks/attention.js";
import { channelsOf, type DeltaNet } from "../blocks/delta-net.js";
import { unsupported } from "../files/json.js";
import { readRope } from "../files/rope.js";
import {
  attentionOf,
  decoderOf,
  type Family,
  gains,
  headsOf,
  layerTypes,
  mlpOf,
  plusOne,
  projection,
  readConfig,
  size,
  tapsOf,
} from "./family.js";

const DEFAULTS = {
  vocab_size: 248320,
  num_key_value_heads: 4,
  head_dim: 256,
  max_position_embeddings: 32768,
  partial_rotary_factor: 0.25,
};

const KEYS = {
  full_attention_interval: size.default(4),
  linear_conv_kernel_dim: size.default(4),
  linear_key_head_dim: size.default(128),
  linear_value_head_dim: size.default(128),
  linear_num_key_heads: size.max(1024).default(16),
  linear_num_value_heads: size.max(1024).default(32),
};

const read = (json: Record<string, unknown>, where: string) => readConfig(json, where, DEFAULTS, KEYS);
type Config = ReturnType<typeof read>;

function deltaHeadsOf(config: Config) {
  const { linear_num_value_heads: heads, linear_num_key_heads: keyHeads, where } = config;
  if (heads % keyHeads !== 0) {
    const fault = `linear_num_value_heads (${heads}) is not a multiple of linear_num_key_heads (${keyHeads})`;
    throw new InputError(`${where}: ${fault}. Fix or replace the file.`);
  }
  for (const key of ["linear_key_head_dim", "linear_value_head_dim"] as const) {
    if (config[key] % 16 !== 0 || config[key] > 256)
      throw unsupported(where, `${key} ${config[key]}`, "Use a model where it is a multiple of 16, up to 256.");
  }
  return { heads, keyHeads, keyDim: config.linear_key_head_dim, valueDim: config.linear_value_head_dim };
}

function deltaNetOf(config: Config, layer: string): DeltaNet {
  const { hidden_size: hidden, hidden_act, where } = config;
  if (!["silu", "swish"].includes(hidden_act))
    throw unsupported(where, `the activation "${hidden_act}"`, 'Use a model with "silu".');
  const sizes = deltaHeadsOf(config);
  const { heads, valueDim } = sizes;
  const name = `${layer}.linear_attn`;
  const inputs = { qkv: channelsOf(sizes), z: heads * valueDim, b: heads, a: heads };
  return {
    kind: "deltaNet",
    name,
    ...sizes,
    span: config.linear_conv_kernel_dim,
    norm: gains(`${layer}.input_layernorm`, hidden),
    products: {
      projected: Object.entries(inputs).map(([part, rows]) => projection(`${name}.in_proj_${part}`, rows, hidden)),
      out: [projection(`${name}.out_proj`, hidden, inputs.z)],
    },
    vectors: {
      taps: [tapsOf(config, `${name}.conv1d`, inputs.qkv, "linear_conv_kernel_dim")],
      decays: ["A_log", "dt_bias"].map((each) => ({ name: `${name}.${each}`, shape: [heads] })),
      // Unlike the other norms, this one stores its gains as they are.
      gain: [gains(`${name}.norm`, valueDim)],
    },
  };
}

function gatedAttentionOf(config: Config, layer: string): Attention {
  const rope = readRope(config, headsOf(config).headDim, { mayBePartial: true });
  const { products, vectors, ...usual } = attentionOf(config, layer, { qkNorm: true, rope });
  const projected = products.qkv!.map((each, i) => (i === 0 ? { ...each, rows: 2 * each.rows } : each));
  const own = { products: { projected, out: products.out! }, vectors: { gains: vectors!.gains!.map(plusOne) } };
  return { ...usual, kind: "gatedAttention", ...own };
}

export const qwen35: Family = (json, where) => {
  const config = read(json, where);
  const types = layerTypes(config, ["linear_attention", "full_attention"], (layer) =>
    (layer + 1) % config.full_attention_interval === 0 ? "full_attention" : "linear_attention",
  );
  const decoder = decoderOf(config, (layer, i) => {
    const mixer = (types[i] === "linear_attention" ? deltaNetOf : gatedAttentionOf)(config, layer);
    return [mixer, mlpOf(config, layer)].map((block) => ({ ...block, norm: plusOne(block.norm!) }));
  });
  return { ...decoder, finalNorm: plusOne(decoder.finalNorm), loadsAlone: true };
};
