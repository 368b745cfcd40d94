/**
 * A forward pass that computes only what sampling did not keep. The micro-batches stay as they are, so the gradient is
 * summed in the same order.
 */
import type { Op } from "../device/ops.js";
import type { Tensor } from "../device/tensor.js";
import { fromStart, type States } from "./activations.js";
import type { Found, HeadResults, Kept } from "./kept.js";
import { NOWHERE } from "./kept-tokens.js";
import { type MicroBatch, ROW_UNIT } from "./micro-batches.js";
import type { BackwardPass } from "./transformer.js";

/** The work of one micro-batch. */
export interface Route {
  /** Programs to run in order, each with the rows that it skips. */
  forward: [program: number, skipped: number][];
  backward?: number;
  /** Whether its results rest on the sampler's own work, on a device where a pass of their own would be a check of that. */
  isUnchecked?: boolean;
}

/** The pass that computes everything, and what it works in. */
export interface PlainPass {
  programs: Record<"layers" | "head" | "backward", number>;
  /** Compiles another backward program. */
  backward(from: Pick<BackwardPass, "states" | "beforeLayer">): number;
  /** Every layer's states, and those that layers take turns at. */
  states: States;
  passing: States;
  results: HeadResults;
  recompute: boolean;
  /** For each row and each target, its place in the stores, with the host's copies. */
  tensors: Record<"slots" | "heads", Tensor>;
  host: Record<"slots" | "heads", Int32Array>;
}

/**
 * If all of a micro-batch's rows are kept, each layer's state is fetched just before its backward pass, and so is read
 * from the caches. Otherwise its first rows are fetched, as far as they are kept, and skipped as an inherited prompt is.
 */
export class FromKept {
  readonly #programs: Record<"ends" | "rows" | "heads" | "backward", number>;
  readonly #resumes: boolean;

  constructor(
    private readonly kept: Kept,
    private readonly plain: PlainPass,
  ) {
    const { device, architecture } = kept.model;
    const { tensors, states, passing } = plain;
    const slots = fromStart(tensors.slots);
    const compile = (...ops: Op[]) => device.compile(ops, "forward");
    const ends = kept.ends("fetch", slots, states);
    this.#programs = {
      ends: compile(kept.ends("fetch", tensors.slots, states)),
      rows: compile(...architecture.layers.map((_, layer) => kept.layer("fetch", slots, states, layer)), ends),
      heads: compile(kept.heads("fetch", tensors.heads, plain.results)),
      backward: plain.backward({
        states: { ...passing, output: states.output },
        beforeLayer: (layer) => kept.forBackward(tensors.slots, passing, layer),
      }),
    };
    this.#resumes = states.blocks.every(({ keepsAll, notes }) => !keepsAll && Object.keys(notes).length === 0);
  }

  /** Gives a function that must be called for each micro-batch in turn, just before the host's copies are uploaded. */
  router({ tokens, hasHeads }: Found): (batch: MicroBatch) => Route {
    const { host, programs: plain, recompute } = this.plain;
    const { ends, rows, heads, backward } = this.#programs;
    const { isBatchInvariant } = this.kept.model.device.info;
    let [isFirst, wasWhole] = [true, false];
    return (batch) => {
      const places = tokens.placesOf(batch);
      // Where the trainer and the sampler may differ, one micro-batch is always computed, so that they are compared.
      const isCheck = isFirst && !isBatchInvariant;
      const missing = isCheck || recompute ? 0 : places.slots.indexOf(NOWHERE);
      const isHeadKept = hasHeads && !isCheck && !places.heads.includes(NOWHERE);
      const head: Route["forward"][number] = [isHeadKept ? heads : plain.head, 0];
      const isUnchecked = !isBatchInvariant && (missing !== 0 || isHeadKept);
      const present = wasWhole ? 0 : batch.inherited;
      [isFirst, wasWhole] = [false, missing < 0];
      host.slots.set(places.slots);
      host.heads.set(places.heads);
      if (wasWhole) return { forward: [[ends, batch.passedOn], head], backward, isUnchecked };
      const skipped = Math.max(present, this.#resumes ? missing - (missing % ROW_UNIT) : 0);
      host.slots.fill(NOWHERE, 0, present).fill(NOWHERE, skipped);
      const fetching: Route["forward"] = skipped > present ? [[rows, 0]] : [];
      return { forward: [...fetching, [plain.layers, skipped], head], backward: plain.backward, isUnchecked };
    };
  }
}
