/** The tensors that a pass through the model works in. */
import type { Tensor } from "../device/tensor.js";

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

export type Tensors = Record<string, Tensor>;

/** One block's tensors. Blocks may share any of them: `states.ts` decides which. */
export interface BlockState {
  /** The residual stream on entering the block. */
  input: Tensor;
  /** With `input` and `low`, all that its backward pass reads: each product's output, and what its kind adds. */
  kept: Tensors;
  /** The low-rank activations of each product that may have an adapter. */
  low: Tensors;
  /** What is cheap to compute again from those, such as the normalised stream `normed`. */
  cheap: Tensors;
  /** What its last forward pass noted of the first rows. */
  notes: Tensors;
  /** Whether the cheap tensors too are the block's own, and so need not be computed again. */
  keepsAll: boolean;
}

/** What one block's backward pass writes. */
export interface BlockGradients {
  /** The gradients to its tensors, by their names. */
  d: Tensors;
  /** What it keeps of a shared prompt from one micro-batch to the next. Empty under recomputation. */
  carried: Tensors;
}

export interface States {
  /** In the order of `blocksOf`. */
  blocks: BlockState[];
  /** What a block adds to the residual stream. */
  delta: Tensor;
  /** The last residual stream, and its normalised form. */
  output: Tensor;
  normed: Tensor;
}

export interface Gradients {
  blocks: BlockGradients[];
  /** To the residual stream, in fp32 and rounded, and to its normalised form. */
  stream: Tensor;
  rounded: Tensor;
  normed: Tensor;
}
