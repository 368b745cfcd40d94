/** Grouped-query attention with RoPE. Its product `qkv` gives queries, keys and values, and `gains` normalise their heads. */
import { type Heads, type Op, PAGE_TOKENS } from "../../device/ops.js";
import type { Tensor } from "../../device/tensor.js";
import { EXTENT, fromStart } from "../activations.js";
import { blocksOf } from "../parts.js";
import type { Architecture, Block, Rope } from "../types.js";
import type { BlockKind, BlockTensors, Site } from "./kind.js";
import { carry } from "./pasts.js";

export interface Attention extends Block, Heads {
  kind: "attention" | "gatedAttention";
  rope: Rope;
  /** As the attention ops take them. */
  scale?: number;
  window?: number;
  valueNorm?: boolean;
  /** The name of an earlier block that `lends` it keys and values. Its own product then gives only queries. */
  borrowsFrom?: string;
  lends?: boolean;
}

export function attentionsOf(architecture: Pick<Architecture, "layers">): Attention[] {
  return blocksOf(architecture).filter((block): block is Attention =>
    ["attention", "gatedAttention"].includes(block.kind),
  );
}

type Name = "qkv" | "rotated" | "logSums" | "lent" | "borrowed";
type At = Site<Attention, Name>;

function rotation({ block, weights, t, positions, eps }: At) {
  const { heads, headDim, valueNorm } = block;
  const own = { heads, kvHeads: block.borrowsFrom ? 0 : block.kvHeads, headDim, valueNorm };
  return { ...own, qkv: t.qkv, positions, table: weights.rope!, gains: weights.vectors.gains, eps };
}

function rope(at: At): Op {
  const { qkv, positions, ...rest } = rotation(at);
  return { op: "rope", ...rest, qkv: fromStart(qkv), positions: fromStart(positions), y: fromStart(at.t.rotated) };
}

function operands({ block: { heads, kvHeads, headDim, scale, window, borrowsFrom }, t }: At) {
  const [qkv, queries] = borrowsFrom ? [undefined, fromStart(t.rotated)] : [fromStart(t.rotated)];
  return { heads, kvHeads, headDim, scale, window, qkv, queries, y: fromStart(t.result) };
}

function flatOperands(at: At, segments: Tensor) {
  const { qkv = fromStart(at.t.borrowed), ...rest } = operands(at);
  const skipped = fromStart(at.positions, EXTENT.skipped);
  return { ...rest, qkv, segments, logSums: fromStart(at.t.logSums), skipped };
}

/** A borrower keeps a copy of the lender's keys and values, so that its backward pass reads only its own tensors. */
function borrow({ block: { heads, kvHeads, headDim, borrowsFrom }, t, batch, forwardOnly }: At): Op[] {
  if (!borrowsFrom || (forwardOnly && !("segments" in batch))) return [];
  const [from, width] = [heads * headDim, 2 * kvHeads * headDim];
  return [{ op: "copy", x: fromStart(t.lent), y: fromStart(t.borrowed), from, to: from, width }];
}

export const attention: BlockKind<Attention, Name> = {
  tensors({ name, heads, kvHeads, headDim, borrowsFrom, lends }, { act, floats }): BlockTensors {
    const [qkv, queries] = [act((heads + 2 * kvHeads) * headDim), act(heads * headDim)];
    const kept = { result: queries, logSums: floats(heads) };
    const lent = { ...qkv, sharedAs: borrowsFrom ?? name };
    if (borrowsFrom)
      return { kept: { ...kept, borrowed: qkv }, cheap: { rotated: queries, lent }, gradients: { lent } };
    if (lends) return { kept, cheap: { rotated: lent }, gradients: { qkv: lent }, carried: { qkv } };
    return { kept, cheap: { rotated: qkv }, carried: { qkv } };
  },

  cache: ({ name, kvHeads, headDim, borrowsFrom }, dtype, { pages }) => ({
    pages: { dtype, rows: pages, cols: 2 * kvHeads * headDim * PAGE_TOKENS, sharedAs: borrowsFrom ?? name },
  }),

  forward(at) {
    const { batch, positions, cache } = at;
    const before = [...borrow(at), rope(at)];
    if ("segments" in batch) return [...before, { op: "attention", ...flatOperands(at, batch.segments) }];
    const { sequences, pageTable } = batch;
    const logSums = at.forwardOnly ? undefined : fromStart(at.t.logSums);
    return [
      ...before,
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
    const { block, d, batch, later } = at;
    const [dQkv, dQueries] = block.borrowsFrom ? [fromStart(d.lent), fromStart(d.qkv)] : [fromStart(d.qkv)];
    // The last borrower starts the sum of the gradients to the keys and values.
    const accumulate = attentionsOf({ layers: [later] }).some(
      (each) => each.borrowsFrom === (block.borrowsFrom ?? block.name),
    );
    return [
      ...at.again(rope(at)),
      {
        op: "attentionBackward",
        ...flatOperands(at, batch.segments),
        dy: fromStart(d.result),
        dQkv,
        dQueries,
        accumulate,
      },
      ...carry(at, "qkv"),
      { op: "ropeBackward", ...rotation(at), grad: d.qkv },
    ];
  },
};
