/** A short causal convolution between two gates. Its product `projected` gives the gates and the values, as `convolve` takes them. */
import { fromStart } from "../activations.js";
import type { Block } from "../types.js";
import type { BlockKind, Site } from "./kind.js";
import { carry, segmentRows, sequenceRows } from "./pasts.js";

export interface Convolution extends Block {
  kind: "convolution";
  channels: number;
  /** How many tokens it spans. */
  span: number;
}

/** What a convolution keeps of earlier tokens while sampling. */
export function convolutionStates({ channels, span }: Pick<Convolution, "channels" | "span">, slots: number) {
  return { dtype: "f32", rows: slots, cols: (span - 1) * channels } as const;
}

/** The operands of a block whose vectors are `taps` and perhaps `bias`, and whose product is `projected`. */
export function convolving({ t, weights }: Site<Block, "projected">, gated: boolean) {
  const { taps, bias } = weights.vectors;
  return { x: fromStart(t.projected), taps: taps!, bias, gated };
}

export const convolution: BlockKind<Convolution, "projected"> = {
  tensors: ({ channels }, { act }) => ({ kept: { result: act(channels) }, carried: { projected: act(3 * channels) } }),

  cache: (block, _, { slots }) => ({ inputs: convolutionStates(block, slots) }),

  forward(at) {
    const rows = sequenceRows(at, "inputs") ?? segmentRows(at);
    return [{ op: "convolve", ...convolving(at, true), ...rows, y: fromStart(at.t.result) }];
  },

  backward(at) {
    const gradients = { dy: fromStart(at.d.result), dx: fromStart(at.d.projected) };
    return [
      { op: "convolveBackward", ...convolving(at, true), ...segmentRows(at), ...gradients },
      ...carry(at, "projected"),
    ];
  },
};
