/**
 * The ops that every back end runs, with those of `recurrent-ops.ts`. `native/addon/checks.cpp` checks these shapes.
 *
 * "act" is the activation type, which is also the type of packed weights: bf16, or fp32 on the CPU. Sums are fp32,
 * and a value is rounded once, when it is stored. A back end may round the operands of a matrix product to act.
 * Tensors of one op must not overlap unless its comment allows it. An index that is out of range fails the run.
 */
import type { RecurrentOp } from "./recurrent-ops.js";
import type { Tensor } from "./tensor.js";

/** Tokens in a page of the KV cache. */
export const PAGE_TOKENS = 32;

/** Copies `source [n, K]` (bf16 or fp32) into rows `firstRow…` of the packed `weight [N, K]`, which starts as zeros. */
export interface Pack {
  op: "pack";
  source: Tensor;
  weight: Tensor;
  firstRow: number;
}

/**
 * As `pack`, into a quantised weight. The source is rounded to bf16, and each row is cut into blocks of 64 values. A
 * block's scale is its largest magnitude, and each value becomes the level nearest to `value / scale`: for `int8` a
 * multiple of 1/127 (ties to even), and for `nf4` one of the 16 in `native/common/quantised.h`. It then stands for
 * `level · scale`, rounded to bf16.
 */
export interface Quantise extends Omit<Pack, "op"> {
  op: "quantise";
}

/**
 * Writes what the quantised `weight` stands for to the packed bf16 `y`, which may hold anything before. On the CPU,
 * `linear` and `linearBackward` also take a quantised weight as it is, and give the bytes that they give on `y`.
 */
export interface Expand {
  op: "expand";
  weight: Tensor;
  y: Tensor;
}

/** `y[t] = weight[tokens[t]]`, with `tokens [T, 1]` i32, `weight [V, H]` packed and `y [T, H]` fp32. */
export interface Embed {
  op: "embed";
  tokens: Tensor;
  weight: Tensor;
  y: Tensor;
}

/**
 * `y[t] = scales[i] · x[i]` with `i = index[t]`, or exact zeros where `i` is −1 or the scale is 0. With `accumulate`, that
 * is added to `y[t]`.
 * `x [n, H]` and `y [T, H]` are each act or fp32, `index [T, 1]` is i32 and `scales [n, 1]` (1 if absent) is fp32.
 */
export interface Gather {
  op: "gather";
  x: Tensor;
  index: Tensor;
  scales?: Tensor;
  accumulate?: boolean;
  y: Tensor;
}

/**
 * Columns `to…` of `y` become `scale` times columns `from…` of `x`, or with `accumulate` have that added. Both have `T`
 * rows, and each is act or fp32. By default it is all of `x`, to the start of `y`. `y` may be `x` if no column moves.
 */
export interface Copy {
  op: "copy";
  x: Tensor;
  y: Tensor;
  from?: number;
  to?: number;
  width?: number;
  /** Copies so many ranges of that width, whose starts lie `fromStep` apart in `x` and `toStep` in `y`. Both default to `width`. */
  count?: number;
  fromStep?: number;
  toStep?: number;
  scale?: number;
  accumulate?: boolean;
}

/** In a row of a store, each part starts at the next multiple of this many bytes. */
export const STORE_ALIGNMENT = 64;

interface StoredRows {
  /** `[n, W]` fp32, as plain bytes. A row holds a row of each part, in order. */
  store: Tensor;
  /** `[T, 1]` i32: each row's place in the store, or −1 if it is left alone. */
  slots: Tensor;
  /** Each `[T, any]`, act or fp32. */
  parts: { rows: Tensor }[];
}

/** Copies rows of the parts into the store. No two rows may have the same slot. */
export interface Stash extends StoredRows {
  op: "stash";
}

/** Copies them back. */
export interface Fetch extends StoredRows {
  op: "fetch";
}

/**
 * The adapters of up to four projections that share an input. All tensors are fp32. With rank `r` and
 * `R = r · parts.length`, `down [K, R]` holds each part's Aᵀ side by side. A part's `up [r, n]` is its Bᵀ, and acts on
 * output columns `column … column + n`. Parts are in column order and do not overlap.
 */
export interface Lora {
  down: Tensor;
  parts: { column: number; up: Tensor; dUp?: Tensor }[];
  scale: number;
  /** `[T, R]`: `scale · x · down`. The forward op writes it, and the backward op reads it. */
  hidden: Tensor;
  dDown?: Tensor;
}

/** `y = x·Wᵀ + bias + hidden·up`. `x [T, K]` act, `weight [N, K]` packed, `bias [1, N]` fp32, `y [T, N]` act or fp32. */
export interface Linear {
  op: "linear";
  x: Tensor;
  weight: Tensor;
  bias?: Tensor;
  lora?: Lora;
  y: Tensor;
  /** It serves sampling, so `lora.hidden` may be left holding anything. */
  forwardOnly?: boolean;
}

/**
 * From `dy [T, N]` act, writes `dx [T, K]` act if it is given, and adds to `lora.dDown` and each part's `dUp`.
 * `x [T, K]` act is needed only with `lora`.
 */
export interface LinearBackward {
  op: "linearBackward";
  dy: Tensor;
  weight: Tensor;
  x?: Tensor;
  lora?: Lora;
  dx?: Tensor;
}

/**
 * `s = x + add`, stored in `sum`, and `y = gain · s / sqrt(mean(s²) + eps)`. The residual stream (`x`, `sum`) is
 * `[T, H]` fp32; `add` and `y` are act; `gain [1, H]` is fp32. `add` and `sum` come together, and `sum` may be `x`.
 */
export interface RmsNorm {
  op: "rmsNorm";
  x: Tensor;
  add?: Tensor;
  sum?: Tensor;
  gain: Tensor;
  eps: number;
  y: Tensor;
}

/**
 * The gradient to the norm's input `x [T, H]` fp32 from `dy` act. It is added to `dx` fp32 if `accumulate` is set, and
 * replaces it otherwise. `rounded` gets the new `dx` in act, for the next matrix product.
 */
export interface RmsNormBackward {
  op: "rmsNormBackward";
  x: Tensor;
  gain: Tensor;
  eps: number;
  dy: Tensor;
  dx: Tensor;
  accumulate: boolean;
  rounded: Tensor;
}

/** A `qkv` row holds `heads` queries, then `kvHeads` keys, then `kvHeads` values. `headDim` is a multiple of 16, ≤ 512. */
export interface Heads {
  heads: number;
  kvHeads: number;
  headDim: number;
}

interface Rotation extends Heads {
  /** `[T, (heads + 2·kvHeads)·headDim]` act, before the rotation. */
  qkv: Tensor;
  /** `[T, 1]` i32. A masked row has −1, and is treated as position 0. */
  positions: Tensor;
  /** `[P, R]` fp32: for each position, `R / 2` cosines and then as many sines. `R` is a multiple of 16, ≤ `headDim`. */
  table: Tensor;
  /** `[2, headDim]` fp32: the gains of an RMSNorm over each query head and each key head, applied first. */
  gains?: Tensor;
  /** Whether each value head is normalised too, with no gains. */
  valueNorm?: boolean;
  eps: number;
}

/**
 * Rotates elements `i` and `i + R / 2` of each query and key head, and copies the rest. `y` may be `qkv`. `kvHeads` may
 * be 0, and `gains` then has one row.
 */
export interface Rope extends Rotation {
  op: "rope";
  y: Tensor;
}

/** Turns `grad` from the gradient to `rope`'s `y` into the gradient to its `qkv`, in place. */
export interface RopeBackward extends Rotation {
  op: "ropeBackward";
  grad: Tensor;
}

/** What flat and paged attention share. A score is `scale · q·k`. */
export interface Attending extends Heads {
  /** Above 0, and `1 / sqrt(headDim)` if absent. */
  scale?: number;
  /** A row attends only to its last `window` positions, its own among them. */
  window?: number;
  /** `[T, heads·headDim]` act: queries that attend to another op's keys and values, in place of those in its `qkv`. */
  queries?: Tensor;
  /** `[T, heads·headDim]` act. */
  y: Tensor;
}

interface FlatAttention extends Attending {
  qkv: Tensor;
  /**
   * `[S, 3]` i32: `start, length, parent`. Segments are not empty, and cover rows 0…T in order. `parent` is a segment's
   * index, or −1 for none. A row attends to all of its segment's ancestors, outermost first, and to its own segment up
   * to itself. A segment has at most two ancestors, and a segment's descendants directly follow it.
   */
  segments: Tensor;
  /** `[T, heads]` fp32: the natural log of the sum of `exp(score)`. */
  logSums: Tensor;
  /**
   * `[n, 1]` i32, of which only `n` matters. A back end may pass over the first `n` rows' queries: going forward, `y`
   * and `logSums` hold their results already, and going backward their `dy` is zeros.
   */
  skipped?: Tensor;
}

/** Causal grouped-query attention over a flat list of tokens with shared prefixes. Writes `y` and `logSums`. */
export interface Attention extends FlatAttention {
  op: "attention";
}

/** Writes `dQkv` act from `dy` act. A segment's key and value gradients are summed over its descendants. */
export interface AttentionBackward extends FlatAttention {
  op: "attentionBackward";
  dy: Tensor;
  dQkv: Tensor;
  /** Comes with `queries`, and gets their gradient. The query columns of `dQkv` are then left alone. */
  dQueries?: Tensor;
  /** Adds the key and value gradients to those that `dQkv` holds. */
  accumulate?: boolean;
}

/**
 * Stores each row's key and value in the cache, and attends to its sequence's positions up to its own. With `queries`
 * in place of `qkv`, it stores nothing, and attends to what an earlier op has stored for the same rows.
 *
 * A sequence's first `prefixLength` positions fill its first pages, which other sequences may share. The rest start on a
 * fresh page, so a shared page is never copied. No sequence reads a page that another writes in the same run.
 */
export interface PagedAttention extends Attending {
  op: "pagedAttention";
  qkv?: Tensor;
  /** `[T, 1]` i32, consecutive within a sequence. A sequence of one row may be masked by −1: it stores nothing, and gets zeros. */
  positions: Tensor;
  /** `[S, 3]` i32: `start, length, prefixLength`. Sequences are not empty, and cover rows 0…T in order. So `S = T` means decoding. */
  sequences: Tensor;
  /** `[S, pages per sequence]` i32. */
  pageTable: Tensor;
  /** `[pages, 2·kvHeads·headDim·PAGE_TOKENS]` act, in the back end's own layout. Unwritten cells may hold anything, NaN too. */
  cache: Tensor;
  /** As `attention` writes it. A masked row gets zeros. */
  logSums?: Tensor;
}

/** `y = silu(gate) · up`, where a row of `gateUp [T, 2·I]` is the gate and then up. All act. */
export interface Swiglu {
  op: "swiglu";
  /** Puts GELU's tanh form in place of SiLU. */
  gelu?: boolean;
  gateUp: Tensor;
  y: Tensor;
}

export interface SwigluBackward {
  op: "swigluBackward";
  gelu?: boolean;
  gateUp: Tensor;
  dy: Tensor;
  dGateUp: Tensor;
}

/** Turns each of `logits [T, V]` fp32 into `cap · tanh(logit / cap)`. `cap` is above 0. */
export interface SoftCap {
  op: "softCap";
  logits: Tensor;
  cap: number;
}

/**
 * The output head on `hidden [n, H]` act and `weight [V, H]` packed, with `p = softmax(hidden·Wᵀ / temperature)`.
 * Writes `log p[targets]` and the entropy of `p` to `[n, 1]` fp32 tensors, and, if `dHidden [n, H]` fp32 is given, each
 * log-probability's gradient to its hidden state. Rows are taken `C` at a time through the scratch `logits [C, V]` fp32.
 * With no `hidden`, the first `n` rows of `logits` hold `hidden·Wᵀ` already, and are overwritten.
 */
export interface LogProbs {
  op: "logProbs";
  /** The logits go through `softCap` before the temperature. Those that are given have been through it. */
  cap?: number;
  hidden?: Tensor;
  weight: Tensor;
  targets: Tensor;
  /** `[1, 1]` fp32, above 0. */
  temperature: Tensor;
  logits: Tensor;
  logProbs: Tensor;
  entropies: Tensor;
  dHidden?: Tensor;
}

/**
 * Changes a row's logits before its draw: first by its edits, then by its mask, and then, unless its temperature is 0,
 * by three cuts. Each cut sees the probabilities that the steps before it leave. Of equal logits the first counts as the
 * likeliest. Log-probabilities stay those of the logits as they came. A row with no token left fails the run.
 */
export interface Steering {
  /**
   * `[T, 5]` i32: how many of `topTokens` to write; the row's first edit and how many it has; its mask, or −1; and
   * `topK`. The first cut keeps the `topK` likeliest tokens and any that tie with them, or all if it is 0.
   */
  rules: Tensor;
  /**
   * `[T, 2]` fp32: `topP` and `minP`, from 0 to 1. The second cut keeps the fewest likeliest tokens, one at least, whose
   * probabilities add up to `topP`. The third keeps those that have `minP` times the largest probability or more.
   */
  shares: Tensor;
  /**
   * `[n, 4]` fp32, which the op overwrites: `token, bias, divisor, penalty`. The token's logit gains the bias, is then
   * divided by the divisor (or multiplied, if it is negative), and loses the penalty. No two rows share an edit, and no
   * two of a row's edits share a token.
   */
  edits: Tensor;
  /** `[m, ⌈V / 32⌉]` i32, with a bit set for each token that may be drawn, from the lowest bit up. */
  masks: Tensor;
  /** `[T, N]` i32, with `N` up to 32 and `V`: the likeliest tokens before any change, in order. */
  topTokens: Tensor;
  /** `[T, N]` fp32. */
  topLogProbs: Tensor;
}

/**
 * Draws one token for each row of `logits [T, V]` fp32 (which it may overwrite), and readies the row for the next step.
 * Rows whose position is −1 are left alone. Tensors are i32 and `[T, 1]` unless noted.
 *
 * At temperature 0 the token is the first of the largest logits, with its log-probability at temperature 1. Otherwise
 * it is the first whose cumulative probability exceeds `uniform(key, position)` (see `native/common/maths.h`). Logits
 * that hold NaN or +∞ fail the run. Then the token and its log-probability go to column `counts` of the two outputs,
 * `counts` goes up by one, and `tokens` becomes the token. `positions` goes up by one, or becomes −1 if the token is a
 * stop token or the position was `lastPositions`.
 */
export interface Sample {
  op: "sample";
  logits: Tensor;
  /** fp32. */
  temperatures: Tensor;
  /** `[T, 2]`: the low and high words of each row's random stream. */
  keys: Tensor;
  lastPositions: Tensor;
  /** `[n, 1]`, where `n` may be 0. */
  stopTokens: Tensor;
  tokens: Tensor;
  positions: Tensor;
  counts: Tensor;
  /** `[T, steps]`. */
  sampled: Tensor;
  /** `[T, steps]` fp32. */
  logProbs: Tensor;
  steering?: Steering;
}

/**
 * Each reward minus its group's mean, divided by the sample standard deviation plus 1e-4 if `scale` is set. Both
 * tensors are `[groups, size]` fp32. A NaN reward is left out and gets 0. A tied group gets exact zeros.
 */
export interface GroupAdvantage {
  op: "groupAdvantage";
  rewards: Tensor;
  scale: boolean;
  advantages: Tensor;
}

/** The Euclidean norm of `grad [1, n]` fp32, into `norm [1, 1]` fp32. */
export interface GradNorm {
  op: "gradNorm";
  grad: Tensor;
  norm: Tensor;
}

/**
 * One AdamW step, as PyTorch takes it, on `[1, n]` fp32 tensors, with the gradient clipped by `norm`. If `norm` is not
 * finite, nothing is updated. Either way `grad` ends as zeros. `settings [1, 8]` fp32 holds the learning rate, β₁, β₂,
 * ε, the weight decay, `1 − β₁ᵗ`, `1 − β₂ᵗ` and the largest norm.
 */
export interface AdamW {
  op: "adamW";
  params: Tensor;
  grad: Tensor;
  mean: Tensor;
  variance: Tensor;
  norm: Tensor;
  settings: Tensor;
}

export type Op =
  | Pack
  | Quantise
  | Expand
  | Embed
  | Gather
  | Copy
  | Stash
  | Fetch
  | Linear
  | LinearBackward
  | RmsNorm
  | RmsNormBackward
  | Rope
  | RopeBackward
  | Attention
  | AttentionBackward
  | PagedAttention
  | Swiglu
  | SwigluBackward
  | SoftCap
  | LogProbs
  | Sample
  | GroupAdvantage
  | GradNorm
  | AdamW
  | RecurrentOp;
