/** The ops of recurrent and gated layers. The rules at the head of `ops.ts` hold for them too. */
import type { Tensor } from "./tensor.js";

/** A flat list of tokens. A row's past is its segment's ancestors, outermost first, and then its own segment. */
export interface SegmentRows {
  /** As `attention` takes them. */
  segments: Tensor;
  /**
   * `[n, 1]` i32, of which only `n` matters. Going forward, `y` holds the first `n` rows' results already. Going backward,
   * their `dy` counts as zeros, whatever it holds.
   */
  skipped?: Tensor;
}

/** Pieces of sequences, whose past is a state in a slot. At position 0 there is no past, and the slot may hold anything. */
export interface SequenceRows {
  /** As `pagedAttention` takes them. A masked row changes no state, and gets zeros. */
  positions: Tensor;
  sequences: Tensor;
  /**
   * `[S, 3]` i32: `slot, source, position`. A sequence leaves its state in `slot`. It finds it there too, unless it
   * starts at `position`, where it finds it in `source`. No sequence reads a slot that another writes in the same run.
   */
  slots: Tensor;
  /** `[slots, the op's state size]` fp32, in the back end's own layout. */
  states: Tensor;
}

interface Convolution {
  /** `[T, 3·C]` if `gated`, and otherwise at least `C` wide. Act. */
  x: Tensor;
  /** `[W, C]` fp32, with `W` from 2 to 4 and `C` a multiple of 16. The last row weighs the token itself. */
  taps: Tensor;
  /** `[1, C]` fp32. */
  bias?: Tensor;
  gated: boolean;
}

/**
 * A causal convolution of each channel by itself, into `y [T, C]` act. If `gated`, a row of `x` is `b, c, v`, and
 * `y = c · conv(b · v)`. Otherwise `y = silu(conv(v))`, where `v` is a row's first `C` values. A state has `(W − 1)·C` values.
 */
export type Convolve = Convolution & (SegmentRows | SequenceRows) & { op: "convolve"; y: Tensor };

/**
 * From `dy`, which it overwrites, writes those columns of `dx` that the convolution reads of `x`. A skipped row gets
 * what later rows give it, and zeros in its other columns.
 */
export interface ConvolveBackward extends Convolution, SegmentRows {
  op: "convolveBackward";
  dy: Tensor;
  dx: Tensor;
}

/** `heads` is a multiple of `keyHeads`, and neighbouring heads share a query and a key. Sizes are multiples of 16, ≤ 256. */
export interface DeltaHeads {
  heads: number;
  keyHeads: number;
  keyDim: number;
  valueDim: number;
}

/** The columns of the delta rule's fp32 tensors. `native/common/recurrent_ops.h` lays them out. */
export function deltaColumns({ heads, keyDim, valueDim }: DeltaHeads) {
  const matrix = keyDim * valueDim;
  return {
    states: heads * (matrix + 16 * (keyDim + valueDim) + 32),
    marks: heads * (2 * matrix + 16),
    backwardMarks: heads * (4 * matrix + 16),
    room: heads * (matrix / 32 + 2 * keyDim + valueDim),
  };
}

interface Delta extends DeltaHeads {
  /** Act. A row holds `keyHeads` queries, as many keys, and `heads` values. */
  qkv: Tensor;
  /** Act, with a row for each token. Its last `2·heads` columns are each head's `b`, and then each head's `a`. */
  controls: Tensor;
  /** `[2, heads]` fp32: the log of each head's `rate`, and then its `shift`. */
  decays: Tensor;
}

/**
 * `[1, marks]` or `[1, backwardMarks]` fp32, in which an op notes states of the first rows, so that it need not work through
 * them again. It may hold anything at first. Skipped rows going forward, and inherited rows going backward, must be those
 * that the last run with these marks began with. Going backward, skipped or inherited rows need marks.
 */
type Marks = Tensor;

/**
 * The gated delta rule, into `y [T, heads·valueDim]` act. Queries and keys are divided by `sqrt(their sum of squares +
 * 1e-6)`, and queries by `sqrt(keyDim)` too. A head's state `S [keyDim, valueDim]` starts as zeros, and each token does:
 *
 *     S ← exp(−rate · softplus(a + shift)) · S
 *     S ← S + k · sigmoid(b) · (v − Sᵀk)ᵀ
 *     y = Sᵀq
 *
 * On the CPU a token's result has the same bytes however its past was cut into segments, runs and slots.
 */
export type DeltaRule = Delta & ((SegmentRows & { marks?: Marks }) | SequenceRows) & { op: "deltaRule"; y: Tensor };

/**
 * Writes `dQkv`, and the last `2·heads` columns of `dControls`, for the rows that are not skipped. A segment's state
 * gradient is summed over its descendants. What reaches the state after the last skipped row waits in `marks`, until a
 * run inherits that row and does not skip it. Gradients can wait at two rows. A skipped or inherited row must have all
 * earlier rows as its past, and the last skipped row must be in the past of all later rows that have its root.
 */
export interface DeltaRuleBackward extends Delta, SegmentRows {
  op: "deltaRuleBackward";
  /** `[n, 1]` i32, of which only `n` matters: the rows that the last run skipped. */
  inherited?: Tensor;
  marks?: Marks;
  /** `[T, room]` fp32 scratch. */
  room: Tensor;
  dy: Tensor;
  dQkv: Tensor;
  dControls: Tensor;
}

interface Gating {
  heads: number;
  /** A multiple of 16. */
  headDim: number;
  /** `[T, heads·headDim]` act. */
  x: Tensor;
  /** Act, with a row for each token. Head `h` has its gates from column `first + h·stride` on. */
  gates: Tensor;
  first: number;
  stride: number;
  /** `[1, headDim]` fp32. */
  gain?: Tensor;
  eps: number;
}

/** `y = x · sigmoid(gates)`. With a `gain`, `y = norm(x) · silu(gates)` instead, by an RMSNorm over each head. */
export interface Gate extends Gating {
  op: "gate";
  y: Tensor;
}

/** Writes `dx`, and the gates' columns of `dGates`, which has the shape of `gates`. */
export interface GateBackward extends Gating {
  op: "gateBackward";
  dy: Tensor;
  dx: Tensor;
  dGates: Tensor;
}

export type RecurrentOp = Convolve | ConvolveBackward | DeltaRule | DeltaRuleBackward | Gate | GateBackward;
