/** The tensors that a pass through the model works in. */
import type { Place } from "../device/memory.js";
import type { Tensor } from "../device/tensor.js";
import { adaptedParts } from "./adapter.js";
import { type LinearName, perLinear, stackOf } from "./linears.js";
import type { LoraShape } from "./types.js";
import type { ModelShape } from "./weights.js";

/**
 * What each of a program's extents counts. A group that is too large for one micro-batch leaves its prompt in the first
 * rows for the next: `skipped` rows take part in attention only, and `inherited` rows have gradient waiting for them.
 */
export const EXTENT = { tokens: 0, sequences: 1, targets: 2, skipped: 3, inherited: 4 } as const;

export function extentsOf(counts: Partial<Record<keyof typeof EXTENT, number>>): number[] {
  return (Object.keys(EXTENT) as (keyof typeof EXTENT)[]).map((name) => counts[name] ?? 0);
}

/** The rows of a tensor that has one for each token. */
export const TOKEN_ROWS = { extent: EXTENT.tokens, skip: EXTENT.skipped } as const;

/** A per-token tensor with its skipped rows too, or with only the first rows that `extent` counts. */
export function fromStart(tensor: Tensor, extent: number = EXTENT.tokens): Tensor {
  return { ...tensor, extent, skip: undefined };
}

/** What one layer computes that its backward pass reads. */
export interface LayerState {
  /** The residual stream on entering the layer, and before its MLP. */
  input: Tensor;
  middle: Tensor;
  qkv: Tensor;
  attended: Tensor;
  logSums: Tensor;
  gateUp: Tensor;
  /** Room for each adapter's low-rank activations. */
  low: Record<LinearName, Tensor | undefined>;
  /** Present if the layer keeps these too, in place of the temporaries. */
  operands?: Operands;
}

/** What a layer's products and attention take. Each is cheap to compute again. */
export interface Operands {
  normed: Tensor;
  mlpNormed: Tensor;
  rotated: Tensor;
  gated: Tensor;
}

/** Every layer uses the same ones. */
export interface Temporaries extends Operands {
  /** What a block adds to the residual stream. */
  delta: Tensor;
}

/** Places tensors that have a row for each of up to `tokens` tokens. */
export function perToken(
  { architecture, dtype }: ModelShape,
  tokens: number,
  lora: LoraShape | undefined,
  place: Place,
) {
  const act = (cols: number) => place({ dtype, rows: tokens, cols, ...TOKEN_ROWS });
  const floats = (cols: number) => place({ dtype: "f32", rows: tokens, cols, ...TOKEN_ROWS });
  const { hidden, intermediate, heads, headDim } = architecture;
  const qkvWidth = stackOf(architecture, "qkv").rows;
  const stream = () => floats(hidden);
  const low = (): LayerState["low"] =>
    perLinear((name) => {
      const width = lora ? adaptedParts(architecture, name, lora).length * lora.rank : 0;
      return width > 0 ? floats(width) : undefined;
    });
  const operands = (normed: Tensor, mlpNormed: Tensor): Operands => ({
    normed,
    mlpNormed,
    rotated: act(qkvWidth),
    gated: act(intermediate),
  });
  return {
    stream,
    low,
    qkv: () => act(qkvWidth),
    /** The part of a layer's state that recomputation does without. */
    interior: () => ({
      middle: stream(),
      qkv: act(qkvWidth),
      attended: act(heads * headDim),
      logSums: floats(heads),
      gateUp: act(2 * intermediate),
    }),
    operands: () => operands(act(hidden), act(hidden)),
    temporaries(): Temporaries {
      const normed = act(hidden);
      return { ...operands(normed, normed), delta: act(hidden) };
    },
    gradients: () => ({
      stream: stream(),
      rounded: act(hidden),
      normed: act(hidden),
      qkv: act(qkvWidth),
      attended: act(heads * headDim),
      gateUp: act(2 * intermediate),
      gated: act(intermediate),
    }),
  };
}

export type Gradients = ReturnType<ReturnType<typeof perToken>["gradients"]>;
