/** Grouped-query attention with RoPE. Its product `qkv` gives queries, keys and values, and `gains` normalise their heads. */
import { type Heads, type Op, PAGE_TOKENS } from "../../device/ops.js";
import type { Tensor } from "../../device/tensor.js";
import { EXTENT, fromStart } from "../activations.js";
import { blocksOf } from "../parts.js";
import type { Architecture, Block, Rope } from "../types.js";
import type { BackwardSite, BlockKind, Site } from "./kind.js";

export interface Attention extends Block, Heads {
  kind: "attention";
  rope: Rope;
}

export function attentionsOf(architecture: Architecture): Attention[] {
  return blocksOf(architecture).filter((block): block is Attention => block.kind === "attention");
}

type Name = "qkv" | "rotated" | "logSums";
type At = Site<Attention, Name>;

function headsOf({ heads, kvHeads, headDim }: Attention): Heads {
  return { heads, kvHeads, headDim };
}

function rotation({ block, weights, t, positions, eps }: At) {
  return { ...headsOf(block), qkv: t.qkv, positions, table: weights.rope!, gains: weights.vectors.gains, eps };
}

function rope(at: At): Op {
  const { qkv, positions, ...rest } = rotation(at);
  return { op: "rope", ...rest, qkv: fromStart(qkv), positions: fromStart(positions), y: fromStart(at.t.rotated) };
}

function operands({ block, t }: At) {
  return { ...headsOf(block), qkv: fromStart(t.rotated), y: fromStart(t.result) };
}

function flatOperands(at: At, segments: Tensor) {
  const skipped = fromStart(at.positions, EXTENT.skipped);
  return { ...operands(at), segments, logSums: fromStart(at.t.logSums), skipped };
}

/** Adds what a shared prompt's keys and values got in earlier micro-batches, and keeps the sum if more are to come. */
function carry({ carried, d, positions }: BackwardSite<Attention, Name>): Op[] {
  // A prompt's positions are also its row numbers.
  const copy = (x: Tensor, y: Tensor, rows: number, accumulate: boolean): Op => {
    return {
      op: "gather",
      x: fromStart(x, rows),
      index: fromStart(positions, rows),
      y: fromStart(y, rows),
      accumulate,
    };
  };
  const kept = carried.qkv;
  return kept ? [copy(kept, d.qkv, EXTENT.inherited, true), copy(d.qkv, kept, EXTENT.skipped, false)] : [];
}

export const attention: BlockKind<Attention, Name> = {
  tensors({ heads, kvHeads, headDim }, { act, floats }) {
    const qkv = act((heads + 2 * kvHeads) * headDim);
    return {
      kept: { result: act(heads * headDim), logSums: floats(heads) },
      cheap: { rotated: qkv },
      carried: { qkv },
    };
  },

  cache: ({ kvHeads, headDim }, dtype, { pages }) => ({
    pages: { dtype, rows: pages, cols: 2 * kvHeads * headDim * PAGE_TOKENS },
  }),

  forward(at) {
    const { batch, positions, cache } = at;
    if ("segments" in batch) return [rope(at), { op: "attention", ...flatOperands(at, batch.segments) }];
    const { sequences, pageTable } = batch;
    const logSums = at.forwardOnly ? undefined : fromStart(at.t.logSums);
    return [
      rope(at),
      { op: "pagedAttention", ...operands(at), positions, sequences, pageTable, cache: cache.pages!, logSums },
    ];
  },

  // No gradient comes to the skipped rows' own queries until their group's last micro-batch.
  prepare: ({ t, d, targetOfRow }) => [
    {
      op: "gather",
      x: fromStart(t.result),
      index: fromStart(targetOfRow, EXTENT.skipped),
      y: fromStart(d.result, EXTENT.skipped),
    },
  ],

  backward(at) {
    const { d, batch } = at;
    return [
      ...at.again(rope(at)),
      { op: "attentionBackward", ...flatOperands(at, batch.segments), dy: fromStart(d.result), dQkv: fromStart(d.qkv) },
      ...carry(at),
      { op: "ropeBackward", ...rotation(at), grad: d.qkv },
    ];
  },
};
