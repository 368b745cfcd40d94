/** A model's tensors under llama.cpp's names, and in its layouts. */
import { attentionsOf } from "../../engine/model/blocks/attention.js";
import { channelsOf, type DeltaNet } from "../../engine/model/blocks/delta-net.js";
import type { TensorLayout } from "../../engine/model/files/safetensors.js";
import { bytesOf, widen } from "../../engine/model/files/values.js";
import { adaptedProjections, blocksOf } from "../../engine/model/parts.js";
import type { AdapterWeights, Architecture } from "../../engine/model/types.js";
import type { Draft } from "../format.js";
import { fitsInt8, INT8_GROUP, type Int8Values, type WeightType } from "../rounding.js";
import { blockOf, familyOf } from "./families.js";
import type { GgufTensor } from "./header.js";

/** By the end of a module's name. Two names split the tensor's rows between them. */
const NAMES: Record<string, string | string[]> = {
  embed_tokens: "token_embd",
  "model.norm": "output_norm",
  lm_head: "output",
  input_layernorm: "attn_norm",
  post_attention_layernorm: "ffn_norm",
  q_norm: "attn_q_norm",
  k_norm: "attn_k_norm",
  q_proj: "attn_q",
  k_proj: "attn_k",
  v_proj: "attn_v",
  o_proj: "attn_output",
  gate_proj: "ffn_gate",
  up_proj: "ffn_up",
  down_proj: "ffn_down",
  // Phi and Granite 4
  qkv_proj: "attn_qkv",
  gate_up_proj: "ffn_up",
  input_linear: ["ffn_gate", "ffn_up"],
  output_linear: "ffn_down",
  // Gemma
  pre_feedforward_layernorm: "ffn_norm",
  post_feedforward_layernorm: "post_ffw_norm",
  embed_tokens_per_layer: "per_layer_token_embd",
  per_layer_model_projection: "per_layer_model_proj",
  per_layer_projection_norm: "per_layer_proj_norm",
  per_layer_input_gate: "inp_gate",
  per_layer_projection: "proj",
  post_per_layer_input_norm: "post_norm",
  layer_scalar: "layer_output_scale.weight",
  // LFM2
  embedding_norm: "token_embd_norm",
  operator_norm: "attn_norm",
  ffn_norm: "ffn_norm",
  q_layernorm: "attn_q_norm",
  k_layernorm: "attn_k_norm",
  "self_attn.out_proj": "attn_output",
  "conv.conv": "shortconv.conv",
  "conv.in_proj": "shortconv.in_proj",
  "conv.out_proj": "shortconv.out_proj",
  w1: "ffn_gate",
  w2: "ffn_down",
  w3: "ffn_up",
  // Qwen3.5
  in_proj_qkv: "attn_qkv",
  in_proj_z: "attn_gate",
  in_proj_a: "ssm_alpha",
  in_proj_b: "ssm_beta",
  conv1d: "ssm_conv1d",
  A_log: "ssm_a",
  dt_bias: "ssm_dt.bias",
  "linear_attn.norm": "ssm_norm",
  "linear_attn.out_proj": "ssm_out",
};

export interface PendingTensor extends GgufTensor {
  parts: Iterable<Uint8Array> | AsyncIterable<Uint8Array>;
}

/** Q8_0: each group's scale, and then its values. */
function q8Bytes({ data, scales }: Int8Values): Uint8Array {
  const scaleBytes = bytesOf(scales);
  const bytes = new Uint8Array(data.length + scaleBytes.length);
  for (let i = 0, at = 0, scale = 0; i < data.length; i++) {
    if (i % INT8_GROUP === 0) {
      bytes[at++] = scaleBytes[scale++]!;
      bytes[at++] = scaleBytes[scale++]!;
    }
    bytes[at++] = data[i]!;
  }
  return bytes;
}

/** A new order for some equal parts of a tensor: place `i` of `count` gets the part `from(i)`. */
interface Order {
  count: number;
  from(place: number): number;
}

/** The two halves of each head's rows take turns. */
function interleaving(count: number, headDim: number): Order {
  return { count, from: (row) => row - (row % headDim) + (row % 2) * (headDim / 2) + ((row % headDim) >> 1) };
}

/** In `transformers` the value heads of one key head lie together. In llama.cpp they come round with the key heads. */
function deltaOrder(name: string, rows: number, delta: DeltaNet): Order | undefined {
  const { heads, keyHeads, valueDim } = delta;
  if (heads === keyHeads || !/^(attn_(qkv|gate)|ssm_(?!norm))/.test(name)) return undefined;
  const head = (place: number) => (place % keyHeads) * (heads / keyHeads) + Math.floor(place / keyHeads);
  if (name === "ssm_out") return { count: rows * heads, from: (i) => i - (i % heads) + head(i % heads) };
  const first = rows === channelsOf(delta) ? rows - heads * valueDim : 0;
  const size = (rows - first) / heads;
  const from = (row: number) =>
    row < first ? row : first + head(Math.floor((row - first) / size)) * size + ((row - first) % size);
  return { count: rows, from };
}

function reordered(bytes: Uint8Array, { count, from }: Order): Uint8Array {
  const [result, width] = [new Uint8Array(bytes.length), bytes.length / count];
  for (let i = 0; i < count; i++) result.set(bytes.subarray(from(i) * width, (from(i) + 1) * width), i * width);
  return result;
}

/** What a checkpoint leaves for its reader to add to each of its gains. */
function offsetsOf(architecture: Architecture): Map<string, number | undefined> {
  const vectors = blocksOf(architecture).flatMap(({ norm, postNorm, vectors = {} }) => [
    norm ?? [],
    postNorm ?? [],
    ...Object.values(vectors),
  ]);
  return new Map([architecture.finalNorm, ...vectors.flat()].map(({ name, plus }) => [name, plus]));
}

/** Where llama.cpp has a checkpoint's tensor. `orderOf` takes the rows of that tensor, or of one that is laid out like it. */
function placeOf(tensor: string, architecture: Architecture) {
  const family = familyOf(architecture);
  const [, layer, owner, module, kind = ""] = /^(?:model\.layers\.(\d+)\.)?(?:(\w+)\.)??(\w+)(\.weight|\.bias)?$/.exec(
    tensor,
  )!;
  const isPostNorm = family.hasPostNorm && module === "post_attention_layernorm";
  const names = [isPostNorm ? "post_attention_norm" : (NAMES[`${owner}.${module}`] ?? NAMES[module!]!)].flat();
  const name = names[0]!;
  const delta = owner === "linear_attn" ? blockOf<DeltaNet>(architecture, "deltaNet") : undefined;
  const isRotated = family.isInterleaved && ["attn_q", "attn_k"].includes(name);
  return {
    name,
    delta,
    names: names.map((each) => `${layer === undefined ? "" : `blk.${layer}.`}${each}${kind}`),
    orderOf: (rows: number) =>
      isRotated ? interleaving(rows, attentionsOf(architecture)[0]!.headDim) : delta && deltaOrder(name, rows, delta),
  };
}

function pending(
  layout: TensorLayout,
  { model, weights, dtype: wanted }: Draft<WeightType>,
  plus = 0,
): PendingTensor[] {
  const { name, names, delta, orderOf } = placeOf(layout.name, model.architecture);
  const order = orderOf(layout.shape[0]!);
  // llama.cpp takes only matrices in other types than fp32, and whole groups of int8 must move together.
  const groups = name === "ssm_out" ? [1, delta!.valueDim] : layout.shape;
  const dtype = layout.shape.length !== 2 || (wanted === "int8" && !fitsInt8(groups)) ? "f32" : wanted;
  const change = name === "ssm_a" ? (value: number) => -Math.exp(value) : plus && ((value: number) => value + plus);

  async function* blocks() {
    // A convolution's taps have a third axis, of size 1.
    if (layout.shape.length > 2) yield bytesOf({ dtype: "f32", data: widen(await model.tensors.read(layout.name)) });
    else
      for await (const values of weights.blocks(layout, dtype)) {
        if (values.dtype === "int8") yield q8Bytes(values);
        else yield bytesOf(change ? { dtype: "f32", data: widen(values).map(change) } : values);
      }
  }
  let whole: Uint8Array | undefined;
  async function* share(part: number) {
    if (part === 0) {
      const copies: Uint8Array[] = [];
      for await (const bytes of blocks()) copies.push(new Uint8Array(bytes));
      whole = order ? reordered(Buffer.concat(copies), order) : Buffer.concat(copies);
    }
    const size = whole!.length / names.length;
    yield whole!.subarray(part * size, (part + 1) * size);
    if (part === names.length - 1) whole = undefined;
  }
  const [rows, ...rest] = layout.shape;
  return names.map((each, part) => ({
    name: each,
    dtype,
    shape: [rows! / names.length, ...rest.slice(-1)],
    parts: order || names.length > 1 ? share(part) : blocks(),
  }));
}

/** Nothing is read until a tensor's parts are. A tied model has no head, and llama.cpp then uses the embedding. */
export function ggufTensors(draft: Draft<WeightType>): PendingTensor[] {
  const offsets = offsetsOf(draft.model.architecture);
  return draft.model.tensors.layouts.flatMap((layout) => pending(layout, draft, offsets.get(layout.name)));
}

/** Each adapted matrix as two factors. B has its rows and A its columns, so each is reordered or split as those are. */
export function ggufAdapterTensors(architecture: Architecture, adapter: AdapterWeights): PendingTensor[] {
  const { rank, matrices } = adapter;
  return adaptedProjections(architecture, adapter).flatMap(({ name: module, rows, cols }) => {
    const { name, names, orderOf } = placeOf(`${module}.weight`, architecture);
    const laidOut = (half: "a" | "b", order: Order | undefined) => {
      const bytes = bytesOf({ dtype: "f32", data: matrices.get(module)![half] });
      return order ? reordered(bytes, order) : bytes;
    };
    const movesColumns = name === "ssm_out";
    const a = laidOut("a", movesColumns ? orderOf(rank) : undefined);
    const b = laidOut("b", movesColumns ? undefined : orderOf(rows));
    const size = b.length / names.length;
    return names.flatMap((each, part): PendingTensor[] => [
      { name: `${each}.lora_a`, dtype: "f32", shape: [rank, cols], parts: [a] },
      {
        name: `${each}.lora_b`,
        dtype: "f32",
        shape: [rows / names.length, rank],
        parts: [b.subarray(part * size, (part + 1) * size)],
      },
    ]);
  });
}
