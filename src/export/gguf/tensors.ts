/** A model's tensors under llama.cpp's names, and in its layouts. */
import { attentionsOf } from "../../engine/model/blocks/attention.js";
import type { TensorLayout } from "../../engine/model/files/safetensors.js";
import { bytesOf } from "../../engine/model/files/values.js";
import type { Draft } from "../format.js";
import { fitsInt8, INT8_GROUP, type Int8Values, type WeightType } from "../rounding.js";
import type { GgufTensor } from "./header.js";

const NAMES: Record<string, string> = {
  embed_tokens: "token_embd",
  norm: "output_norm",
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

/** Interleaves the two halves of each head's rows. */
function interleaved(bytes: Uint8Array, rows: number, headDim: number): Uint8Array {
  const result = new Uint8Array(bytes.length);
  const [width, half] = [bytes.length / rows, headDim / 2];
  for (let row = 0; row < rows; row++) {
    const inHead = row % headDim;
    const to = row - inHead + 2 * (inHead % half) + Math.floor(inHead / half);
    result.set(bytes.subarray(row * width, (row + 1) * width), to * width);
  }
  return result;
}

function pending(layout: TensorLayout, { model, weights, dtype: wanted }: Draft<WeightType>): PendingTensor {
  const { family } = model.architecture;
  const { headDim } = attentionsOf(model.architecture)[0]!;
  const { shape } = layout;
  const [module, kind] = layout.name.split(".").slice(-2) as [string, string];
  const layer = /^model\.layers\.(\d+)\./.exec(layout.name)?.[1];
  // llama.cpp takes gains and biases in fp32 only.
  const dtype = shape.length === 1 || (wanted === "int8" && !fitsInt8(shape)) ? "f32" : wanted;
  // In this family llama.cpp rotates neighbours, where transformers pairs the two halves of a head.
  const isRotated = family === "llama" && ["q_proj", "k_proj"].includes(module);
  async function* parts() {
    for await (const values of weights.blocks(layout, dtype, headDim)) {
      const bytes = values.dtype === "int8" ? q8Bytes(values) : bytesOf(values);
      yield isRotated ? interleaved(bytes, values.data.length / (shape[1] ?? 1), headDim) : bytes;
    }
  }
  return {
    name: `${layer === undefined ? "" : `blk.${layer}.`}${NAMES[module]}.${kind}`,
    dtype,
    shape,
    parts: parts(),
  };
}

/** Nothing is read until a tensor's parts are. A tied model has no head, and llama.cpp then uses the embedding. */
export function ggufTensors(draft: Draft<WeightType>): PendingTensor[] {
  return draft.model.tensors.layouts.map((layout) => pending(layout, draft));
}
