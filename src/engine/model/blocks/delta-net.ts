/**
 * Gated DeltaNet: a convolution, the gated delta rule, and a gated norm over each head. Its product `projected` gives
 * queries, keys and values, then the norm's gates, and then the rule's `b` and `a`.
 */
import type { Op } from "../../device/ops.js";
import { type DeltaHeads, deltaColumns } from "../../device/recurrent-ops.js";
import { EXTENT, fromStart } from "../activations.js";
import type { Block } from "../types.js";
import { convolutionStates, convolving } from "./convolution.js";
import type { BlockKind, Site } from "./kind.js";
import { carry, segmentRows, sequenceRows } from "./pasts.js";

export interface DeltaNet extends Block, DeltaHeads {
  kind: "deltaNet";
  /** How many tokens the convolution spans. */
  span: number;
}

/** The width of the queries, keys and values. */
export function channelsOf({ heads, keyHeads, keyDim, valueDim }: DeltaHeads): number {
  return 2 * keyHeads * keyDim + heads * valueDim;
}

type Name = "projected" | "qkv" | "recalled" | "marks" | "room";
type At = Site<DeltaNet, Name>;

/** Blocks take turns at its result, so it skips no rows. */
function convolve(at: At): Op {
  const rows = sequenceRows(at, "inputs") ?? { segments: segmentRows(at).segments };
  return { op: "convolve", ...convolving(at, false), ...rows, y: fromStart(at.t.qkv) };
}

function rule({ block: { heads, keyHeads, keyDim, valueDim }, t, weights }: At) {
  const inputs = { qkv: fromStart(t.qkv), controls: fromStart(t.projected), decays: weights.vectors.decays! };
  return { heads, keyHeads, keyDim, valueDim, ...inputs };
}

function gating({ block, t, weights, eps }: At) {
  const { heads, valueDim: headDim } = block;
  const gates = { gates: t.projected, first: channelsOf(block), stride: headDim };
  return { heads, headDim, x: t.recalled, ...gates, gain: weights.vectors.gain, eps };
}

export const deltaNet: BlockKind<DeltaNet, Name> = {
  tensors(block, { act, floats }) {
    const { marks, backwardMarks, room } = deltaColumns(block);
    const [qkv, values] = [act(channelsOf(block)), act(block.heads * block.valueDim)];
    const row = (cols: number) => ({ dtype: "f32", rows: 1, cols }) as const;
    return {
      kept: { recalled: values },
      cheap: { qkv, result: values },
      notes: { marks: row(marks) },
      gradients: { qkv, recalled: values, room: floats(room) },
      carried: { projected: act(qkv.cols + values.cols + 2 * block.heads), marks: row(backwardMarks) },
    };
  },

  cache: (block, _, { slots }) => ({
    inputs: convolutionStates({ channels: channelsOf(block), span: block.span }, slots),
    states: { dtype: "f32", rows: slots, cols: deltaColumns(block).states },
  }),

  forward(at) {
    const rows = sequenceRows(at, "states") ?? { ...segmentRows(at), marks: at.t.marks };
    return [convolve(at), { op: "deltaRule", ...rule(at), ...rows, y: fromStart(at.t.recalled) }];
  },

  finish: (at) => [{ op: "gate", ...gating(at), y: at.t.result }],

  backward(at) {
    const { d, carried, positions } = at;
    const [rows, dQkv, dProjected] = [segmentRows(at), fromStart(d.qkv), fromStart(d.projected)];
    const prompt = carried.marks
      ? { ...rows, inherited: fromStart(positions, EXTENT.inherited), marks: carried.marks }
      : { segments: rows.segments };
    const gradients = { room: fromStart(d.room), dy: fromStart(d.recalled), dQkv, dControls: dProjected };
    return [
      { op: "gateBackward", ...gating(at), dy: d.result, dx: d.recalled, dGates: d.projected },
      ...at.again(convolve(at)),
      { op: "deltaRuleBackward", ...rule(at), ...prompt, ...gradients },
      { op: "convolveBackward", ...convolving(at, false), ...rows, dy: dQkv, dx: dProjected },
      ...carry(at, "projected"),
    ];
  },
};
