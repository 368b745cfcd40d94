/** Reads `config.json` as `transformers` 4 or 5 saves it, with the same defaults for absent keys. */
import { z } from "zod";
import { InputError, oneLine } from "../../../support/errors.js";
import type { Architecture, Projection } from "../types.js";
import { parseWith } from "./json.js";
import { ropeFrequencies } from "./rope.js";

const size = z
  .int()
  .min(1)
  .max(2 ** 24);
const positive = z.number().positive();

const ropeSchema = z.looseObject({
  rope_type: z.string().optional(),
  type: z.string().optional(),
  rope_theta: positive.optional(),
  partial_rotary_factor: z.number().nullish(),
});

const llama3Schema = z.object({
  factor: positive,
  low_freq_factor: positive,
  high_freq_factor: positive,
  original_max_position_embeddings: size,
});

const configSchema = z.looseObject({
  num_hidden_layers: size.max(1024),
  hidden_size: size,
  intermediate_size: size,
  num_attention_heads: size,
  num_key_value_heads: size.nullish(),
  head_dim: size.nullish(),
  vocab_size: size,
  max_position_embeddings: size.optional(),
  rms_norm_eps: positive.default(1e-6),
  tie_word_embeddings: z.boolean().default(false),
  hidden_act: z.string().default("silu"),
  attention_bias: z.boolean().default(false),
  mlp_bias: z.boolean().default(false),
  rope_theta: positive.nullish(),
  rope_scaling: ropeSchema.nullish(),
  rope_parameters: ropeSchema.nullish(),
  partial_rotary_factor: z.number().nullish(),
  layer_types: z.array(z.string()).nullish(),
  use_sliding_window: z.boolean().default(false),
  sliding_window: z.number().nullable().default(4096),
  max_window_layers: z.number().default(28),
});
type Config = z.infer<typeof configSchema>;

interface Family {
  qkNorm: boolean;
  /** Defaults for absent keys. A head is otherwise the hidden size over the heads. */
  maxPositions: number;
  headDim?: number;
  biases(config: Config): Projection[];
}

const attentionBiases = (config: Config): Projection[] =>
  config.attention_bias ? ["q_proj", "k_proj", "v_proj", "o_proj"] : [];
const mlpBiases = (config: Config): Projection[] => (config.mlp_bias ? ["gate_proj", "up_proj", "down_proj"] : []);

const FAMILIES: Record<Architecture["family"], Family> = {
  llama: { qkNorm: false, maxPositions: 2048, biases: (config) => [...attentionBiases(config), ...mlpBiases(config)] },
  qwen2: { qkNorm: false, maxPositions: 32768, biases: () => ["q_proj", "k_proj", "v_proj"] },
  qwen3: { qkNorm: true, maxPositions: 32768, headDim: 128, biases: attentionBiases },
};

const EXPERT_KEYS = ["num_experts", "num_local_experts", "n_routed_experts"];

/** The error for a feature that rl-train would otherwise run wrongly. */
export function unsupported(where: string, what: string, advice: string): InputError {
  return new InputError(oneLine(`${where}: ${what} is not supported. ${advice}`));
}

function parseFamily(json: unknown, where: string): Architecture["family"] {
  const config = parseWith(z.looseObject({ model_type: z.string() }), json, where);
  const advice = `Use a dense model whose model_type is one of ${Object.keys(FAMILIES).join(", ")}.`;
  const experts = EXPERT_KEYS.find((key) => config[key]);
  if (experts) throw unsupported(where, `a mixture of experts (model_type "${config.model_type}", ${experts})`, advice);
  if (!Object.hasOwn(FAMILIES, config.model_type))
    throw unsupported(where, `model_type "${config.model_type}"`, advice);
  const quantised = ["quantization_config", "quantization"].find((key) => config[key]);
  if (quantised) throw unsupported(where, `a quantised model (${quantised})`, "Use its bf16, fp16 or fp32 original.");
  return config.model_type as Architecture["family"];
}

/** The RoPE settings under their `transformers` 4 keys, which version 5 reads too. */
export function portableRope(json: unknown, where: string) {
  const config = parseWith(configSchema, json, where);
  const key = config.rope_scaling ? "rope_scaling" : "rope_parameters";
  const rope = config[key] ?? {};
  const share = rope.partial_rotary_factor ?? config.partial_rotary_factor ?? 1;
  if (share !== 1) throw unsupported(where, `partial_rotary_factor ${share}`, "Use a model that rotates whole heads.");
  const rope_theta = rope.rope_theta ?? config.rope_theta ?? 10_000;
  const rope_type = rope.rope_type ?? rope.type ?? "default";
  if (rope_type === "default") return { rope_theta, rope_scaling: null };
  if (rope_type !== "llama3") {
    throw unsupported(where, `RoPE type "${rope_type}" (${key})`, 'Use a model with "default" or "llama3" RoPE.');
  }
  const scaling = parseWith(llama3Schema, rope, `${where}, ${key}`);
  if (scaling.high_freq_factor <= scaling.low_freq_factor) {
    throw new InputError(`${where}, ${key}: high_freq_factor must be above low_freq_factor. Fix or replace the file.`);
  }
  return { rope_theta, rope_scaling: { rope_type, ...scaling } };
}

function requireFullAttention(config: Config, where: string): void {
  const advice = "Use a model with full attention in every layer.";
  const other = config.layer_types?.find((type) => type !== "full_attention");
  if (other) throw unsupported(where, `"${other}" in layer_types`, advice);
  const windowed = config.use_sliding_window && config.sliding_window !== null;
  if (!config.layer_types && windowed && config.max_window_layers < config.num_hidden_layers) {
    throw unsupported(where, "a sliding window (use_sliding_window)", advice);
  }
}

/** The architecture in a parsed `config.json`. Anything unsupported is an InputError that starts with `where`. */
export function parseArchitecture(json: unknown, where: string): Architecture {
  const family = parseFamily(json, where);
  const traits = FAMILIES[family];
  const config = parseWith(configSchema, json, where);
  requireFullAttention(config, where);
  if (!["silu", "swish"].includes(config.hidden_act)) {
    throw unsupported(where, `hidden_act "${config.hidden_act}"`, 'Use a model with "silu".');
  }
  const heads = config.num_attention_heads;
  const kvHeads = config.num_key_value_heads ?? heads;
  if (heads % kvHeads !== 0) {
    const fault = `num_attention_heads (${heads}) is not a multiple of num_key_value_heads (${kvHeads})`;
    throw new InputError(`${where}: ${fault}. Fix or replace the file.`);
  }
  const headDim = config.head_dim ?? traits.headDim ?? Math.floor(config.hidden_size / heads);
  if (headDim === 0 || headDim % 16 !== 0 || headDim > 256) {
    throw unsupported(
      where,
      `a head size (head_dim) of ${headDim}`,
      "Use a model where it is a multiple of 16, up to 256.",
    );
  }
  const rope = portableRope(json, where);
  return {
    family,
    layers: config.num_hidden_layers,
    hidden: config.hidden_size,
    intermediate: config.intermediate_size,
    heads,
    kvHeads,
    headDim,
    vocab: config.vocab_size,
    maxPositions: config.max_position_embeddings ?? traits.maxPositions,
    normEps: config.rms_norm_eps,
    tiedEmbeddings: config.tie_word_embeddings,
    qkNorm: traits.qkNorm,
    biases: traits.biases(config),
    ropeFrequencies: ropeFrequencies(headDim, rope.rope_theta, rope.rope_scaling ?? undefined),
  };
}

/** The `eos_token_id` values of a parsed `config.json` or `generation_config.json`. */
export function parseEndTokens(json: unknown, where: string, vocab: number): number[] {
  const schema = z.object({ eos_token_id: z.union([z.int(), z.array(z.int())], "expected token ids").nullish() });
  const ids = [parseWith(schema, json, where).eos_token_id ?? []].flat();
  const stray = ids.find((id) => id < 0 || id >= vocab);
  if (stray !== undefined) {
    throw new InputError(
      `${where}: eos_token_id ${stray} is outside the vocabulary of ${vocab}. Fix or replace the file.`,
    );
  }
  return ids;
}
