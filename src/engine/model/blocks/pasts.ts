/** How a block reaches earlier tokens, and takes a shared prompt's gradient from one micro-batch to the next. */
import type { Op } from "../../device/ops.js";
import type { SegmentRows, SequenceRows } from "../../device/recurrent-ops.js";
import type { Tensor } from "../../device/tensor.js";
import { EXTENT, fromStart } from "../activations.js";
import type { Block } from "../types.js";
import type { BackwardSite, Site } from "./kind.js";

type Rows = Pick<Site<Block>, "batch" | "positions" | "cache">;

/** The rows of a pass that samples, with the states in the cache's tensor `name`. */
export function sequenceRows({ batch, positions, cache }: Rows, name: string): SequenceRows | undefined {
  if ("segments" in batch) return undefined;
  return { positions, sequences: batch.sequences, slots: batch.slots, states: cache[name]! };
}

/** The rows of any other pass. */
export function segmentRows({ batch, positions }: Rows): SegmentRows {
  return { segments: (batch as SegmentRows).segments, skipped: fromStart(positions, EXTENT.skipped) };
}

/** Adds to the gradient `name` what a shared prompt got in earlier micro-batches, and keeps the sum if more are to come. */
export function carry<Name extends string>({ carried, d, positions }: BackwardSite<Block, Name>, name: Name): Op[] {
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
  const kept = carried[name];
  return kept ? [copy(kept, d[name], EXTENT.inherited, true), copy(d[name], kept, EXTENT.skipped, false)] : [];
}
