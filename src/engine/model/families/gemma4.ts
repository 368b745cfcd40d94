/**
 * Gemma 4 has Gemma 3's blocks, with plain gains, normalised values, and larger heads where there is no window. Its last
 * layers may borrow keys and values, and each layer may have an input of its own for every token.
 */
import { z } from "zod";
import { InputError } from "../../../support/errors.js";
import type { Attention } from "../blocks/attention.js";
import type { LayerEmbeddings, LayerInput } from "../blocks/per-layer.js";
import { unsupported } from "../files/json.js";
import { readRope } from "../files/rope.js";
import type { Block } from "../types.js";
import {
  attentionOf,
  decoderOf,
  type Family,
  gains,
  headsOf,
  projection,
  readConfig,
  requireOff,
  size,
  windowsOf,
} from "./family.js";
import { GEMMA_DEFAULTS, GEMMA_KEYS, gemmaBlocks } from "./gemma3.js";

const DEFAULTS = {
  ...GEMMA_DEFAULTS,
  vocab_size: 262144,
  num_hidden_layers: 30,
  sliding_window: 512,
};
const ROPES = {
  sliding_attention: { rope_theta: 1e4 },
  full_attention: { rope_type: "proportional", partial_rotary_factor: 0.25, rope_theta: 1e6 },
};
const KEYS = {
  ...GEMMA_KEYS,
  global_head_dim: size.default(512),
  /** By layer number. `transformers` saves it in place of `global_head_dim`. */
  per_layer_config: z
    .record(z.string().regex(/^\d+$/), z.strictObject({ head_dim: size, num_key_value_heads: size }).partial())
    .nullish(),
  num_kv_shared_layers: z.int().min(0).default(0),
  use_double_wide_mlp: z.boolean().default(false),
  hidden_size_per_layer_input: z.int().min(0).default(256),
  vocab_size_per_layer_input: size.default(262144),
};
type Config = ReturnType<typeof readConfig<typeof KEYS>>;

const layerName = (index: number) => `model.layers.${index}`;

/** Each layer's attention, as if none borrowed. */
function attentionsOf(config: Config): Attention[] {
  // transformers gives the last layer no window, whatever the config says.
  const windows = windowsOf(config, (i) => (i + 1) % 6 !== 0).with(-1, undefined);
  const changes = new Map(Object.entries(config.per_layer_config ?? {}).map(([key, each]) => [Number(key), each]));
  return windows.map((window, i) => {
    const usual = window || config.per_layer_config !== undefined ? {} : { head_dim: config.global_head_dim };
    const own = { ...config, ...usual, ...changes.get(i) };
    const type = window ? "sliding_attention" : "full_attention";
    const rope_parameters = (config.rope_parameters ?? ROPES)[type];
    if (!rope_parameters)
      throw new InputError(`${config.where}: rope_parameters lacks ${type}. Fix or replace the file.`);
    const rope = readRope({ ...own, rope_parameters, rope_scaling: null }, headsOf(own).headDim);
    return { ...attentionOf(own, layerName(i), { qkNorm: true, rope }), window, scale: 1, valueNorm: true };
  });
}

/** Each layer from `first` on borrows from the last layer before those that has the same window. */
function withBorrowing(attentions: Attention[], first: number, where: string): Attention[] {
  const lenderOf = ({ window }: Attention) => attentions.slice(0, first).findLast((each) => each.window === window);
  const lenders = attentions.slice(first).map(lenderOf);
  return attentions.map((attention, i) => {
    if (i < first) return lenders.includes(attention) ? { ...attention, lends: true } : attention;
    const lender = lenderOf(attention);
    if (lender?.headDim !== attention.headDim || lender.kvHeads !== attention.kvHeads)
      throw new InputError(
        `${where}: num_kv_shared_layers leaves layer ${i} no keys to share. Fix or replace the file.`,
      );
    const products = { ...attention.products, qkv: attention.products.qkv!.slice(0, 1) };
    return {
      ...attention,
      borrowsFrom: lender.name,
      products,
      vectors: { gains: attention.vectors!.gains!.slice(0, 1) },
    };
  });
}

function layerEmbeddingsOf({ hidden_size, num_hidden_layers, hidden_size_per_layer_input }: Config): LayerEmbeddings {
  const [name, cols] = ["model.per_layer_model_projection", num_hidden_layers * hidden_size_per_layer_input];
  return {
    kind: "layerEmbeddings",
    name,
    products: { projected: [{ ...projection(name, cols, hidden_size), isOptional: true }] },
    embedding: { name: "model.embed_tokens_per_layer.weight", cols },
  };
}

function layerInputOf(config: Config, layer: string, slot: number): LayerInput {
  const { hidden_size: hidden, hidden_size_per_layer_input: width } = config;
  const product = (name: string, rows: number, cols: number) => [
    { ...projection(`${layer}.${name}`, rows, cols), isOptional: true },
  ];
  // The input is (norm(projected) + embedded) / √2.
  return {
    kind: "layerInput",
    name: `${layer}.per_layer_input_gate`,
    slot,
    slots: config.num_hidden_layers,
    width,
    projectedScale: hidden ** -0.5,
    embeddedScale: Math.sqrt(width / 2),
    vectors: { gains: [{ ...gains("model.per_layer_projection_norm", width), times: Math.SQRT1_2 }] },
    products: {
      gate: product("per_layer_input_gate", width, hidden),
      out: product("per_layer_projection", hidden, width),
    },
    postNorm: gains(`${layer}.post_per_layer_input_norm`, hidden),
  };
}

export const gemma4: Family = (json, where) => {
  const config = readConfig(json, where, DEFAULTS, KEYS);
  requireOff(config, ["attention_k_eq_v"]);
  if (config.use_bidirectional_attention === "all") requireOff(config, ["use_bidirectional_attention"]);
  const hasInputs = config.hidden_size_per_layer_input > 0;
  if (hasInputs && config.vocab_size_per_layer_input !== config.vocab_size)
    throw unsupported(where, "a vocab_size_per_layer_input other than vocab_size", "Use a model where they are equal.");
  if (hasInputs && config.hidden_activation !== "gelu_pytorch_tanh")
    throw unsupported(
      where,
      `hidden_activation "${config.hidden_activation}"`,
      'Use a model with "gelu_pytorch_tanh".',
    );

  const firstBorrower = Math.max(0, config.num_hidden_layers - config.num_kv_shared_layers);
  const attentions = withBorrowing(attentionsOf(config), firstBorrower, where);
  const decoder = decoderOf(config, (layer, i) => {
    const intermediate_size = config.intermediate_size * (config.use_double_wide_mlp && i >= firstBorrower ? 2 : 1);
    const blocks: Block[] = gemmaBlocks({ ...config, intermediate_size }, layer, attentions[i]!);
    if (hasInputs) blocks.push(layerInputOf(config, layer, i));
    if (hasInputs && i === 0) blocks.unshift(layerEmbeddingsOf(config));
    return blocks.with(-1, { ...blocks.at(-1)!, streamScale: { name: `${layer}.layer_scalar`, shape: [1] } });
  });
  return {
    ...decoder,
    embeddingScale: Math.sqrt(config.hidden_size),
    logitCap: config.final_logit_softcapping ?? undefined,
    unused: attentions
      .slice(firstBorrower)
      .flatMap(({ name }) => ["k_proj", "v_proj", "k_norm"].map((module) => `${name}.${module}`)),
  };
};
