/**
 * Per-layer embeddings. A first block makes two wide rows for each token: a product of its embedding, and a second
 * embedding. Each layer then has a block that takes its own slot of both, and gates their sum by the stream.
 */
import type { Op } from "../../device/ops.js";
import type { Architecture, Block } from "../types.js";
import type { BlockKind, PerToken, Site } from "./kind.js";

/** Its product is `projected`. */
export interface LayerEmbeddings extends Block {
  kind: "layerEmbeddings";
  embedding: NonNullable<Block["embedding"]>;
}

/** Its product is `gate`, and `gains` normalise its slot of `projected`. */
export interface LayerInput extends Block {
  kind: "layerInput";
  slot: number;
  slots: number;
  /** Of a slot. */
  width: number;
  projectedScale: number;
  embeddedScale: number;
}

function wideRows(cols: number, { act, floats }: PerToken) {
  return {
    projected: { ...act(cols), sharedAs: "per-layer product" },
    embedded: { ...floats(cols), sharedAs: "per-layer embedding" },
  };
}

export const layerEmbeddings: BlockKind<LayerEmbeddings, "projected" | "embedded"> = {
  tensors({ embedding }, make) {
    const { projected, embedded } = wideRows(embedding.cols, make);
    return { kept: { projected }, cheap: { embedded }, gradients: { projected } };
  },
  forward: ({ tokens, weights, t }) => [{ op: "embed", tokens, weight: weights.embedding!, y: t.embedded }],
  backward: () => [],
};

type Name = "gate" | "projected" | "embedded" | "slot" | "normedSlot" | "gateUp";

function slotOf({ block: { slot, width } }: Site<LayerInput, Name>) {
  return { first: slot * width, width };
}

export const layerInput: BlockKind<LayerInput, Name> = {
  tensors({ slots, width }, make) {
    const { projected, embedded } = wideRows(slots * width, make);
    const own = { slot: make.floats(width), gateUp: make.act(2 * width) };
    const normedSlot = make.act(width);
    return {
      kept: own,
      cheap: { projected, embedded, normedSlot, result: make.act(width) },
      gradients: { ...own, projected, normedSlot },
    };
  },

  forward(at): Op[] {
    const { block, weights, t, eps } = at;
    const { first: from, width } = slotOf(at);
    return [
      { op: "copy", x: t.gate, y: t.gateUp },
      { op: "copy", x: t.projected, from, width, scale: block.projectedScale, y: t.slot },
      { op: "rmsNorm", x: t.slot, gain: weights.vectors.gains!, eps, y: t.normedSlot },
      { op: "copy", x: t.normedSlot, y: t.gateUp, to: width },
      { op: "copy", x: t.embedded, from, width, scale: block.embeddedScale, y: t.gateUp, to: width, accumulate: true },
    ];
  },

  finish: ({ t }) => [{ op: "swiglu", gelu: true, gateUp: t.gateUp, y: t.result }],

  backward(at): Op[] {
    const { block, weights, t, d, eps } = at;
    const { first: to, width } = slotOf(at);
    // The rounded gradient goes unread, so it is put where the next op writes.
    const outputs = { dx: d.slot, accumulate: false, rounded: d.gate };
    return [
      { op: "swigluBackward", gelu: true, gateUp: t.gateUp, dy: d.result, dGateUp: d.gateUp },
      { op: "copy", x: d.gateUp, from: width, width, y: d.normedSlot },
      { op: "rmsNormBackward", x: t.slot, gain: weights.vectors.gains!, eps, dy: d.normedSlot, ...outputs },
      { op: "copy", x: d.gateUp, width, y: d.gate },
      { op: "copy", x: d.slot, scale: block.projectedScale, y: d.projected, to },
    ];
  },
};

/** Some of a model's layers, with a slot for each and no more. Such a model takes other weights than the whole. */
export function withOwnSlots(layers: Architecture["layers"]): Architecture["layers"] {
  const slots = layers.length;
  const width = layers[0]!.find((block): block is LayerInput => block.kind === "layerInput")?.width ?? 0;
  const fitted = (block: Block, slot: number) => {
    if (block.kind === "layerInput") return { ...block, slot, slots };
    if (block.kind !== "layerEmbeddings") return block;
    const projected = [{ ...block.products.projected![0]!, rows: slots * width }];
    return { ...block, products: { projected }, embedding: { name: block.embedding!.name, cols: slots * width } };
  };
  return layers.map((blocks, slot) => blocks.map((block) => fitted(block, slot)));
}
