/** What a kind of block must give. A new kind is a file in this folder and a line in `table.ts`. */
import type { Op } from "../../device/ops.js";
import type { Shape, Tensor } from "../../device/tensor.js";
import type { Tensors } from "../activations.js";
import type { Block } from "../types.js";
import type { BlockWeights, ModelShape } from "../weights.js";

/** All blocks that ask for a shape with the same `sharedAs` get one tensor, by which they can pass values on. */
export type Shapes = Record<string, Shape & { sharedAs?: string }>;

/** Makes the shapes of tensors with a row for each token, in the activation type or in fp32. */
export interface PerToken {
  act(cols: number): Shape;
  floats(cols: number): Shape;
}

/**
 * A kind's own tensors. One of the first two lists has `result`, which the product `out` takes. Every block also has
 * `normed`, the output of each of its other products under that product's name, and the gradients to those and to `result`.
 */
export interface BlockTensors {
  /** What its backward pass reads. */
  kept?: Shapes;
  /** What its backward pass computes again from the kept ones, through `again`. */
  cheap?: Shapes;
  /** What its forward pass notes of a shared prompt, and needs in order to skip its rows. Absent where none are skipped. */
  notes?: Shapes;
  /** Any more gradients. Blocks take turns at them. */
  gradients?: Shapes;
  /** What a shared prompt leaves for the next micro-batch. */
  carried?: Shapes;
}

/** The sequences of a pass: a flat list of segments for scoring and training, or the cache's pages and slots for sampling. */
export type Batch = { segments: Tensor } | { sequences: Tensor; pageTable: Tensor; slots: Tensor };

/** A block in a pass. `Name` is the names of its tensors. */
export interface Site<B extends Block, Name extends string = string> {
  block: B;
  weights: BlockWeights;
  eps: number;
  t: Record<Name | "result", Tensor>;
  tokens: Tensor;
  positions: Tensor;
  batch: Batch;
  /** Empty unless it samples. */
  cache: Tensors;
  /** Set if no backward pass will read the kept tensors. */
  forwardOnly?: boolean;
}

export interface BackwardSite<B extends Block, Name extends string = string> extends Site<B, Name> {
  batch: { segments: Tensor };
  /** The gradient to each tensor. */
  d: Record<Name | "result", Tensor>;
  /** Empty if each micro-batch stands alone. */
  carried: Partial<Tensors>;
  /** −1 for each row that predicts no trained token, as the rows of a shared prompt do not. */
  targetOfRow: Tensor;
  /** The blocks after it, whose backward passes have run. */
  later: readonly Block[];
  /** Ops that fill cheap tensors, or none if those were kept. */
  again(...ops: Op[]): Op[];
}

export interface BlockKind<B extends Block, Name extends string = string> {
  tensors(block: B, make: PerToken): BlockTensors;
  /** What sampling keeps of earlier tokens, with so many pages and slots for states. */
  cache?(block: B, dtype: ModelShape["dtype"], room: { pages: number; slots: number }): Shapes;
  /** From the products' outputs to the kept tensors, and to the cache. */
  forward(at: Site<B, Name>): Op[];
  /** Computes `result`, if that is cheap. */
  finish?(at: Site<B, Name>): Op[];
  /** Runs before the backward pass, once for all the blocks that take turns at the same gradients. */
  prepare?(at: BackwardSite<B, Name>): Op[];
  /** From `d.result` to the gradient to each product's output. */
  backward(at: BackwardSite<B, Name>): Op[];
}
