/** What families share: the usual keys of `config.json`, and the usual blocks under the usual names. */
import { z } from "zod";
import { InputError } from "../../../support/errors.js";
import type { Attention } from "../blocks/attention.js";
import type { Mlp } from "../blocks/mlp.js";
import { parseWith, unsupported } from "../files/json.js";
import { readRope, ropeKeys } from "../files/rope.js";
import { stackOf } from "../parts.js";
import type { Architecture, Block, Projection, Rope, Vector } from "../types.js";

/** Describes the model of a parsed `config.json`. Anything unsupported is an InputError that starts with `where`. */
export type Family = (json: Record<string, unknown>, where: string) => Omit<Architecture, "family">;

export const size = z
  .int()
  .min(1)
  .max(2 ** 24);
export const positive = z.number().positive();

const usualKeys = z.looseObject({
  num_hidden_layers: size.max(1024),
  hidden_size: size,
  intermediate_size: size,
  num_attention_heads: size,
  num_key_value_heads: size.nullish(),
  head_dim: size.nullish(),
  vocab_size: size,
  max_position_embeddings: size,
  rms_norm_eps: positive.default(1e-6),
  tie_word_embeddings: z.boolean().default(false),
  hidden_act: z.string().default("silu"),
  attention_bias: z.boolean().default(false),
  mlp_bias: z.boolean().default(false),
  layer_types: z.array(z.string()).nullish(),
  sliding_window: z
    .int()
    .min(1)
    .max(2 ** 30)
    .nullish(),
  ...ropeKeys.shape,
});
export type Config = z.infer<typeof usualKeys> & { where: string };

/** Reads the usual keys and a family's `own`. `defaults` are what `transformers` takes for absent keys in this family. */
export function readConfig<Own extends z.ZodRawShape>(
  json: Record<string, unknown>,
  where: string,
  defaults: Record<string, unknown>,
  own: Own,
): Config & z.infer<z.ZodObject<Own>> {
  const given = Object.entries(json).filter(([, value]) => value !== undefined);
  const filled = { ...defaults, ...Object.fromEntries(given) };
  return { ...parseWith(usualKeys, filled, where), ...parseWith(z.object(own), filled, where), where };
}

/** Each layer's entry in `layer_types`, which must be one of `known`. Without that key, `otherwise` gives it. */
export function layerTypes<const Type extends string>(
  { layer_types: types, num_hidden_layers: length, where }: Config,
  known: readonly Type[],
  otherwise: (layer: number) => Type,
): Type[] {
  if (!types) return Array.from({ length }, (_, layer) => otherwise(layer));
  const other = types.find((type) => !known.includes(type as Type));
  if (other) throw unsupported(where, `"${other}" in layer_types`, `This family has ${known.join(" and ")}.`);
  if (types.length === length) return types as Type[];
  throw new InputError(
    `${where}: layer_types has ${types.length} entries for ${length} layers. Fix or replace the file.`,
  );
}

/** Each layer's window, if it has one. Without `layer_types`, `slides` says which do. */
export function windowsOf(config: Config, slides: (layer: number) => boolean): (number | undefined)[] {
  const types = layerTypes(config, ["full_attention", "sliding_attention"], (layer) =>
    slides(layer) ? "sliding_attention" : "full_attention",
  );
  if (!config.sliding_window && types.includes("sliding_attention"))
    throw new InputError(
      `${config.where}: some layers have sliding_attention, and there is no sliding_window in use. Fix or replace the file.`,
    );
  return types.map((type) => (type === "sliding_attention" ? config.sliding_window! : undefined));
}

/** Refuses a config that turns on any of these. */
export function requireOff(config: Config, keys: readonly string[]): void {
  const key = keys.find((each) => config[each]);
  if (key) throw unsupported(config.where, `${key} ${JSON.stringify(config[key])}`, "Use a model without it.");
}

/** The gains of the norm called `module`. */
export function gains(module: string, count: number): Vector {
  return { name: `${module}.weight`, shape: [count] };
}

/** For a gain that is stored as its difference from 1. */
export const plusOne = (vector: Vector): Vector => ({ ...vector, plus: 1 });

/** The weights of the convolution called `module`, which spans as many tokens as `key` says. */
export function tapsOf<Key extends string>(
  config: Config & Record<Key, number>,
  module: string,
  channels: number,
  key: Key,
): Vector {
  const span = config[key];
  if (span < 2 || span > 4) throw unsupported(config.where, `${key} ${span}`, "Use a model where it is from 2 to 4.");
  return { name: `${module}.weight`, shape: [channels, 1, span], isTransposed: true };
}

export function projection(name: string, rows: number, cols: number, bias = false): Projection {
  return { name, rows, cols, bias };
}

/** A product whose projections the checkpoint holds as one module. */
export function fused(name: string, projections: readonly Projection[]): Projection[] {
  const { rows, cols } = stackOf(projections);
  return [projection(name, rows, cols, projections[0]!.bias)];
}

export function headsOf(config: Config) {
  const { num_attention_heads: heads, where } = config;
  const kvHeads = config.num_key_value_heads ?? heads;
  if (heads % kvHeads !== 0) {
    const fault = `num_attention_heads (${heads}) is not a multiple of num_key_value_heads (${kvHeads})`;
    throw new InputError(`${where}: ${fault}. Fix or replace the file.`);
  }
  const headDim = config.head_dim ?? Math.floor(config.hidden_size / heads);
  if (headDim === 0 || headDim % 16 !== 0 || headDim > 512) {
    const advice = "Use a model where it is a multiple of 16, up to 512.";
    throw unsupported(where, `a head size (head_dim) of ${headDim}`, advice);
  }
  return { heads, kvHeads, headDim };
}

interface AttentionOptions {
  /** Whether the three input projections have biases, and the output. Both follow `attention_bias` otherwise. */
  biases?: { qkv: boolean; out: boolean };
  /** Whether each query and key head is normalised before RoPE. */
  qkNorm?: boolean;
  rope?: Rope;
}

/** Attention under Llama's names. `layer` is a name such as `model.layers.0`. */
export function attentionOf(config: Config, layer: string, options: AttentionOptions = {}): Attention {
  const { hidden_size: hidden, attention_bias } = config;
  const { heads, kvHeads, headDim } = headsOf(config);
  const { biases = { qkv: attention_bias, out: attention_bias }, rope = readRope(config, headDim) } = options;
  const name = `${layer}.self_attn`;
  const input = (module: string, count: number) => projection(`${name}.${module}`, count * headDim, hidden, biases.qkv);
  return {
    kind: "attention",
    name,
    heads,
    kvHeads,
    headDim,
    rope,
    norm: gains(`${layer}.input_layernorm`, hidden),
    products: {
      qkv: [input("q_proj", heads), input("k_proj", kvHeads), input("v_proj", kvHeads)],
      out: [projection(`${name}.o_proj`, hidden, heads * headDim, biases.out)],
    },
    vectors: options.qkNorm ? { gains: [gains(`${name}.q_norm`, headDim), gains(`${name}.k_norm`, headDim)] } : {},
  };
}

/** The MLP under Llama's names. */
export function mlpOf(config: Config, layer: string, { bias = false } = {}): Mlp {
  const { hidden_size: hidden, intermediate_size: width, hidden_act, where } = config;
  const gelu = ["gelu_pytorch_tanh", "gelu_new"].includes(hidden_act);
  if (!gelu && !["silu", "swish"].includes(hidden_act))
    throw unsupported(where, `the activation "${hidden_act}"`, 'Use a model with "silu" or "gelu_pytorch_tanh".');
  const name = `${layer}.mlp`;
  return {
    kind: "mlp",
    name,
    width,
    ...(gelu && { gelu }),
    norm: gains(`${layer}.post_attention_layernorm`, hidden),
    products: {
      gateUp: ["gate_proj", "up_proj"].map((module) => projection(`${name}.${module}`, width, hidden, bias)),
      out: [projection(`${name}.down_proj`, hidden, width, bias)],
    },
  };
}

/** A model whose layers have the blocks that `blocksOf` gives for each one's name and number. */
export function decoderOf(config: Config, blocksOf: (layer: string, index: number) => Block[]): ReturnType<Family> {
  const layers = Array.from({ length: config.num_hidden_layers }, (_, i) => blocksOf(`model.layers.${i}`, i));
  const reaches = layers.flat().flatMap(({ rope }) => rope?.maxPositions ?? []);
  return {
    hidden: config.hidden_size,
    vocab: config.vocab_size,
    maxPositions: reaches.length > 0 ? Math.min(...reaches) : config.max_position_embeddings,
    normEps: config.rms_norm_eps,
    tiedEmbeddings: config.tie_word_embeddings,
    layers,
    finalNorm: gains("model.norm", config.hidden_size),
  };
}
