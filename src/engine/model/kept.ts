/**
 * What sampling computed, kept for the training pass that follows: each layer's state for each token that was fed, and
 * the output head's results for each that was drawn. It is only a saving, so any part of it may be missing.
 */
import { roundUp } from "../../support/numbers.js";
import { PAGE_BYTES, pageTaker } from "../device/fresh-pages.js";
import { freeHostBytes } from "../device/host.js";
import { type Layout, layOut, layoutBytes, Mirror } from "../device/memory.js";
import { type Op, STORE_ALIGNMENT } from "../device/ops.js";
import { byteSize, type Shape, type Tensor } from "../device/tensor.js";
import { ownSeat } from "../ranks/seats.js";
import { type BlockState, EXTENT, extentsOf, fromStart, type States } from "./activations.js";
import type { Adapter } from "./adapter.js";
import { type KeptToken, KeptTokens } from "./kept-tokens.js";
import { mixesTokens, statesLayout } from "./states.js";
import type { Architecture, LoraShape } from "./types.js";
import type { Model, ModelShape } from "./weights.js";

export interface KeptPlan {
  lora: LoraShape | undefined;
  /** The most tokens that have their layers' states kept, and the most that have their head's results. */
  tokens: number;
  heads: number;
  /** Logits wait until there are `headRows` of them, as a product is slow on few rows. A step adds up to `rows`. */
  headRows: number;
  rows: number;
}

/** What `logProbs` gives for each target. */
export type HeadResults = Record<"dHidden" | "logProbs" | "entropies", Tensor>;

export interface Found {
  tokens: KeptTokens;
  /** Whether the head's results are those at the temperature that was asked for. */
  hasHeads: boolean;
}

/** Of a layer's tensors, those that later tokens read, and the rest. */
function tensorsOf({ layers }: Architecture, states: States, layer: number): { mixed: Tensor[]; all: Tensor[] } {
  const first = layers.slice(0, layer).flat().length;
  const blocks = layers[layer]!.map((block, i): [boolean, BlockState] => [
    mixesTokens(block),
    states.blocks[first + i]!,
  ]);
  const mixed = blocks.flatMap(([mixes, { kept }]) => (mixes ? Object.values(kept) : []));
  const rest = blocks.flatMap(([mixes, { kept, input, low }]) => [
    ...(mixes ? [] : Object.values(kept)),
    input,
    ...Object.values(low),
  ]);
  return { mixed, all: [...mixed, ...rest] };
}

function storeFor(rows: number, parts: readonly Shape[]): Shape {
  const bytes = parts.reduce((end, part) => end + roundUp(byteSize({ ...part, rows: 1 }), STORE_ALIGNMENT), 0);
  return { dtype: "f32", rows, cols: bytes / 4 };
}

function storesLayout(shape: ModelShape, { lora, tokens, heads, headRows, rows }: KeptPlan) {
  const { architecture } = shape;
  const states = layOut(0, statesLayout(shape, { tokens: 1, lora, keeps: "nothing" })).tensors;
  return ((place) => {
    const waiting = (cols: number) => place({ dtype: "f32", rows: headRows + rows, cols, extent: EXTENT.targets });
    const results = { dHidden: waiting(architecture.hidden), logProbs: waiting(1), entropies: waiting(1) };
    return {
      results,
      logits: place({ dtype: "f32", rows: headRows + rows, cols: architecture.vocab }),
      heads: place(storeFor(heads, Object.values(results))),
      ends: place(storeFor(tokens, [states.output, states.normed])),
      layers: architecture.layers.map((_, i) => place(storeFor(tokens, tensorsOf(architecture, states, i).all))),
    };
  }) satisfies Layout<unknown>;
}

function ioShapes({ headRows, rows }: KeptPlan) {
  const ints = { dtype: "i32", rows: headRows + rows, cols: 1, extent: EXTENT.targets } as const;
  return { targets: ints, heads: ints, temperature: { dtype: "f32", rows: 1, cols: 1 } as const };
}

function copy(op: "stash" | "fetch", store: Tensor, slots: Tensor, tensors: Tensor[]): Op {
  const { extent, skip } = slots;
  return { op, store, slots, parts: tensors.map((tensor) => ({ rows: { ...tensor, extent, skip } })) };
}

/** The host's memory is looked at, and taken, for this many slots at a time. */
const LOOK_EVERY = 64;
/** It is also looked at once in this many runs of the model. */
const CHECK_EVERY = 16;
/** As shares of the host's free memory at the start: what the store leaves free, and below what it gives all back. */
const [HOST_RESERVE, HOST_SHORTAGE] = [0.15, 0.1];

/** The tokens that were sampled from one adapter while its values stood. */
interface Era {
  adapter: Adapter;
  version: number;
  tokens: KeptTokens;
  /** Of the head's results, and of the logits that wait. */
  temperature?: number;
  waiting: number;
}

/** Call its methods only in a turn at the workspace, `discard` excepted. */
export class Kept {
  readonly #stores: ReturnType<ReturnType<typeof storesLayout>>;
  readonly #io: Mirror<ReturnType<typeof ioShapes>>;
  readonly #finishHeads: number;
  #era: Era | undefined;
  readonly #takePages: ReturnType<typeof pageTaker>;
  /** The slots that may be used, and those of them that have their memory. */
  #granted = 0;
  #backed = 0;
  #runs = 0;

  static bytes(shape: ModelShape, plan: KeptPlan): number {
    return layoutBytes(storesLayout(shape, plan)) + layoutBytes(Mirror.layout(ioShapes(plan)));
  }

  /** `untouchedBytes` is the rest of the plan's memory that may have yet to be taken from the host. */
  constructor(
    readonly model: Model,
    readonly plan: KeptPlan,
    private readonly untouchedBytes: number,
  ) {
    const layout = storesLayout(model, plan);
    const bytes = roundUp(layoutBytes(layout), PAGE_BYTES);
    const buffer = model.device.allocate(bytes);
    this.#stores = layOut(buffer, layout).tensors;
    this.#takePages = pageTaker(model.device, buffer, bytes);
    this.#io = new Mirror(model.device, ioShapes(plan));
    const { results, logits } = this.#stores;
    const { targets, heads, temperature } = this.#io.tensors;
    const ops: Op[] = [
      {
        op: "logProbs",
        weight: model.weights.head,
        cap: model.architecture.logitCap,
        targets,
        temperature,
        logits,
        ...results,
      },
      this.heads("stash", heads, results),
    ];
    this.#finishHeads = model.device.compile(ops, "forward");
  }

  /** Copies a layer's state for the rows that `slots` has. */
  layer(op: "stash" | "fetch", slots: Tensor, states: States, layer: number): Op {
    return copy(op, this.#stores.layers[layer]!, slots, tensorsOf(this.model.architecture, states, layer).all);
  }

  /** Fetches all that a layer's backward pass reads, which of the skipped rows is little. */
  forBackward(slots: Tensor, states: States, layer: number): Op[] {
    const { mixed } = tensorsOf(this.model.architecture, states, layer);
    const skipped = copy("fetch", this.#stores.layers[layer]!, fromStart(slots, EXTENT.skipped), mixed);
    return [skipped, this.layer("fetch", slots, states, layer)];
  }

  /** Copies what comes after the last layer. */
  ends(op: "stash" | "fetch", slots: Tensor, { output, normed }: States): Op {
    return copy(op, this.#stores.ends, slots, [output, normed]);
  }

  heads(op: "stash" | "fetch", slots: Tensor, { dHidden, logProbs, entropies }: HeadResults): Op {
    return copy(op, this.#stores.heads, slots, [dHidden, logProbs, entropies]);
  }

  /** Puts logits in the places that `placesFor` gave. */
  logits(places: Tensor, logits: Tensor): Op {
    return copy("stash", this.#stores.logits, places, [logits]);
  }

  /** Whether the low-rank activations of `adapter` have the stores' widths. */
  takes(adapter: Adapter | undefined): adapter is Adapter {
    return adapter !== undefined && adapter.shape.targets.length === this.plan.lora?.targets.length;
  }

  /** The tokens that sampling from `adapter` adds to. Those of any other adapter, or of other values, are forgotten. */
  open(adapter: Adapter): KeptTokens {
    // Other programs may have grown since, and the system would end the largest.
    if (++this.#runs % CHECK_EVERY === 0 && this.#granted > 0 && this.#isHostShort(HOST_SHORTAGE, 0)) this.discard();
    if (!this.#isOf(adapter)) {
      const tokens = new KeptTokens({ heads: this.plan.heads, hasSlot: (slot) => this.#hasSlot(slot) });
      this.#era = { adapter, version: adapter.version, tokens, waiting: 0 };
    }
    return this.#era!.tokens;
  }

  /** Call it between claiming slots and the run that writes to them. */
  backSlots(): Promise<unknown> | undefined {
    const [first, last] = [this.#backed, this.#granted];
    this.#backed = last;
    const rangeOf = ({ offset, cols }: Tensor) => ({ start: offset + 4 * cols * first, end: offset + 4 * cols * last });
    return first < last ? this.#takePages?.(this.#stores.layers.map(rangeOf)) : undefined;
  }

  /** Where each row's logits are to wait, or −1. The head's results are kept at one temperature, which greedy rows lack. */
  placesFor(temperatures: readonly number[]): number[] {
    const era = this.#era!;
    era.temperature ??= temperatures.find((each) => each > 0);
    let place = era.waiting;
    return temperatures.map((each) => (each === era.temperature && era.tokens.hasHeads ? place++ : -1));
  }

  /** Takes the tokens that were drawn from the logits in those places, in order. */
  async drawn(draws: readonly { token: number; kept: KeptToken }[]): Promise<void> {
    const era = this.#era;
    if (!era) return;
    for (const { token, kept } of draws) {
      this.#io.host.targets[era.waiting] = token;
      this.#io.host.heads[era.waiting++] = era.tokens.claimHead(kept);
    }
    if (era.waiting >= this.plan.headRows) await this.#finishWaiting(era);
  }

  /** What is kept of `adapter` as it stands. */
  async find(adapter: Adapter, temperature: number): Promise<Found | undefined> {
    if (!this.#isOf(adapter)) return undefined;
    const era = this.#era!;
    const hasHeads = temperature === era.temperature;
    if (hasHeads && era.waiting > 0) await this.#finishWaiting(era);
    return { tokens: era.tokens, hasHeads };
  }

  /** For after a failure, which may have left rows unwritten. */
  forget(): void {
    this.#era = undefined;
  }

  /** Gives its memory back. Fresh memory is slow to get, so this is for when training ends or the host needs it. */
  discard(): void {
    this.forget();
    [this.#granted, this.#backed] = [0, 0];
    this.model.device.discard(this.#stores.logits.buffer);
  }

  #isOf(adapter: Adapter): boolean {
    return this.#era?.adapter === adapter && this.#era.version === adapter.version;
  }

  async #finishWaiting(era: Era): Promise<void> {
    const extents = extentsOf({ targets: era.waiting });
    era.waiting = 0;
    this.#io.host.temperature[0] = era.temperature!;
    await Promise.all([this.#io.upload(), this.model.device.run(this.#finishHeads, { extents })]).catch((error) => {
      this.forget();
      throw error;
    });
  }

  /** Host memory is taken only as it is written to, and other programs may have taken it since the plan was made. */
  #hasSlot(slot: number): boolean {
    if (slot < this.#granted) return true;
    if (slot >= this.plan.tokens) return false;
    if (this.#isHostShort(HOST_RESERVE, this.untouchedBytes)) return false;
    this.#granted = Math.min(slot + LOOK_EVERY, this.plan.tokens);
    return true;
  }

  #isHostShort(share: number, bytes: number): boolean {
    const { isHostMemory, freeBytes } = this.model.device.info;
    return isHostMemory && freeHostBytes(ownSeat()) < share * freeBytes + bytes;
  }
}
