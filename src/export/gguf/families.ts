/** What llama.cpp calls each family, and what it must be told of it beyond the usual sizes. */
import { type Attention, attentionsOf } from "../../engine/model/blocks/attention.js";
import type { Convolution } from "../../engine/model/blocks/convolution.js";
import type { DeltaNet } from "../../engine/model/blocks/delta-net.js";
import type { LayerInput } from "../../engine/model/blocks/per-layer.js";
import { blocksOf, projectionsOf } from "../../engine/model/parts.js";
import type { Architecture, Block } from "../../engine/model/types.js";
import { as, type Metadata } from "./header.js";

export interface GgufFamily {
  name: string;
  /** Whether llama.cpp rotates neighbours, where `transformers` pairs the two halves of a head. */
  isInterleaved?: boolean;
  /** The tensors that tell llama.cpp what to divide each of RoPE's frequencies by. */
  divisors?: readonly string[];
  /** Whether llama.cpp has sliding windows for this family. */
  hasWindows?: boolean;
  /** Whether it takes the norm after attention for what its name says, and not for the MLP's own. */
  hasPostNorm?: boolean;
  /** Whether Ollama runs it on an engine of its own, which applies no adapter. */
  isOllamasOwn?: boolean;
  /** The projection whose adapter llama.cpp loads and then ignores. */
  ignoresAdapterOf?: string;
  /** Its own keys, and what llama.cpp would run wrongly, each with whether this model has that. */
  describe?(architecture: Architecture): { keys?: Metadata; obstacles?: Record<string, unknown> };
}

export function blockOf<Kind extends Block>(architecture: Architecture, kind: Kind["kind"]): Kind | undefined {
  return blocksOf(architecture).find((block): block is Kind => block.kind === kind);
}

/** Each layer's attention, if it has any. */
export function attentionsByLayer({ layers }: Architecture): (Attention | undefined)[] {
  return layers.map((blocks) => attentionsOf({ layers: [blocks] })[0]);
}

/** The `n` for which just every `n`th layer is marked, if there is one. */
function periodOf(marks: readonly boolean[]): number | undefined {
  const period = marks.indexOf(true) + 1 || marks.length + 1;
  return marks.every((mark, i) => mark === ((i + 1) % period === 0)) ? period : undefined;
}

const hasBiases = (architecture: Architecture) => projectionsOf(architecture).some(({ bias }) => bias);

function hasOwnHeadSize(architecture: Architecture): boolean {
  return attentionsOf(architecture).some(({ heads, headDim }) => heads * headDim !== architecture.hidden);
}
const OWN_HEAD_SIZE = "heads that do not add up to hidden_size";

const llama: GgufFamily = { name: "llama", isInterleaved: true, divisors: ["rope_freqs"] };

const granite: GgufFamily = {
  ...llama,
  name: "granite",
  describe(architecture) {
    const { scale, multiplier, rope } = attentionsOf(architecture)[0]!;
    const keys = {
      embedding_scale: as.f32(architecture.embeddingScale),
      residual_scale: as.f32(multiplier),
      logit_scale: as.f32(1 / architecture.finalNorm.times!),
      "attention.scale": as.f32(scale),
      // llama.cpp reads this as Granite's switch for RoPE.
      "rope.scaling.finetuned": as.bool(rope.type !== "none"),
    };
    return { keys };
  },
};

function gemmaKeys(architecture: Architecture): Metadata {
  const sliding = attentionsOf(architecture).find(({ window }) => window);
  return {
    "attention.sliding_window": as.u32(sliding?.window),
    "rope.freq_base_swa": as.f32(sliding?.rope.theta),
    final_logit_softcapping: as.f32(architecture.logitCap ?? 0),
  };
}

const scalesWindows = (all: Attention[]) => all.some(({ window, rope }) => window && rope.type !== "default");

const gemma3: GgufFamily = {
  name: "gemma3",
  isOllamasOwn: true,
  hasWindows: true,
  hasPostNorm: true,
  describe(architecture) {
    const all = attentionsOf(architecture);
    const period = periodOf(all.map(({ window }) => !window));
    return {
      keys: { ...gemmaKeys(architecture), "attention.sliding_window_pattern": as.u32(period) },
      obstacles: {
        "uneven layer_types": !period,
        "no layer of full attention": all.every(({ window }) => window),
        "a query_pre_attn_scalar other than head_dim": all[0]!.scale !== all[0]!.headDim ** -0.5,
        "RoPE scaling in its windows": scalesWindows(all),
        attention_bias: hasBiases(architecture),
      },
    };
  },
};

const gemma4: GgufFamily = {
  name: "gemma4",
  isOllamasOwn: true,
  ignoresAdapterOf: "per_layer_model_projection",
  divisors: ["rope_freqs"],
  hasWindows: true,
  hasPostNorm: true,
  describe(architecture) {
    const all = attentionsOf(architecture);
    const own = all.filter(({ borrowsFrom }) => !borrowsFrom);
    const { headDim } = all.find(({ window }) => window) ?? all[0]!;
    const keys = {
      ...gemmaKeys(architecture),
      "attention.sliding_window_pattern": as.bools(all.map(({ window }) => Boolean(window))),
      "attention.shared_kv_layers": as.u32(all.length - own.length),
      "attention.key_length_swa": as.u32(headDim),
      "attention.value_length_swa": as.u32(headDim),
      "rope.dimension_count_swa": as.u32(headDim),
      embedding_length_per_layer_input: as.u32(blockOf<LayerInput>(architecture, "layerInput")?.width ?? 0),
    };
    // llama.cpp takes shared keys from the last two layers that have their own.
    const lendsOthers = all.some(
      ({ borrowsFrom, window }) => borrowsFrom && borrowsFrom !== own.at(window ? -2 : -1)?.name,
    );
    const obstacles = {
      "this num_kv_shared_layers": lendsOthers,
      "no sliding layer": !all.some(({ window }) => window),
      "RoPE scaling in its windows": scalesWindows(all),
      attention_bias: hasBiases(architecture),
    };
    return { keys, obstacles };
  },
};

const qwen35: GgufFamily = {
  name: "qwen35",
  isOllamasOwn: true,
  hasPostNorm: true,
  describe(architecture) {
    const delta = blockOf<DeltaNet>(architecture, "deltaNet");
    if (!delta) return { obstacles: { "no linear attention": true } };
    const period = periodOf(attentionsByLayer(architecture).map(Boolean));
    const pairs = attentionsOf(architecture)[0]!.rope.frequencies.length;
    const keys = {
      "ssm.conv_kernel": as.u32(delta.span),
      "ssm.state_size": as.u32(delta.keyDim),
      "ssm.group_count": as.u32(delta.keyHeads),
      "ssm.time_step_rank": as.u32(delta.heads),
      "ssm.inner_size": as.u32(delta.heads * delta.valueDim),
      full_attention_interval: as.u32(period),
      // The pairs take turns among an image's three axes. For text, all three have the token's position.
      "rope.dimension_sections": as.i32s([...[0, 1, 2].map((axis) => Math.ceil((pairs - axis) / 3)), 0]),
    };
    const obstacles = {
      "uneven layer_types": !period,
      "linear keys and values of two sizes": delta.keyDim !== delta.valueDim,
      attention_bias: hasBiases(architecture),
    };
    return { keys, obstacles };
  },
};

export const GGUF_FAMILIES: Record<string, GgufFamily> = {
  llama,
  mistral: llama,
  ministral: llama,
  qwen2: { name: "qwen2", describe: (each) => ({ obstacles: { [OWN_HEAD_SIZE]: hasOwnHeadSize(each) } }) },
  qwen3: {
    name: "qwen3",
    isOllamasOwn: true,
    describe: (each) => ({ obstacles: { attention_bias: hasBiases(each) } }),
  },
  smollm3: {
    name: "smollm3",
    isInterleaved: true,
    describe(architecture) {
      const isOdd = attentionsOf(architecture).some(({ rope }, i) => (rope.type === "none") !== (i % 4 === 3));
      return {
        obstacles: { "RoPE left out of other layers than each fourth": isOdd, biases: hasBiases(architecture) },
      };
    },
  },
  granite,
  granitemoehybrid: granite,
  phi3: {
    name: "phi3",
    // A sequence ends before the long factors would apply.
    divisors: ["rope_factors_short", "rope_factors_long"],
    describe: (each) => ({ obstacles: { [OWN_HEAD_SIZE]: hasOwnHeadSize(each) } }),
  },
  gemma3_text: gemma3,
  gemma4_text: gemma4,
  lfm2: {
    name: "lfm2",
    isOllamasOwn: true,
    describe: (architecture) => ({
      keys: { "shortconv.l_cache": as.u32(blockOf<Convolution>(architecture, "convolution")?.span ?? 3) },
      obstacles: { conv_bias: hasBiases(architecture), [OWN_HEAD_SIZE]: hasOwnHeadSize(architecture) },
    }),
  },
  qwen3_5_text: qwen35,
};

/** For a model that GGUF can hold. */
export const familyOf = ({ family }: Architecture): GgufFamily => GGUF_FAMILIES[family]!;
