/** The device's side of sampling: programs that fill the KV cache, and programs that decode and sample. */
import { allocate, type Layout, layOut, layoutBytes, Mirror } from "../device/memory.js";
import type { Op, Sample } from "../device/ops.js";
import { firstRows, type Tensor } from "../device/tensor.js";
import { EXTENT, extentsOf } from "../model/activations.js";
import type { Adapter } from "../model/adapter.js";
import type { Kept } from "../model/kept.js";
import { programPerAdapter } from "../model/programs.js";
import { cacheLayout, statesLayout } from "../model/states.js";
import { fillOps, forwardOps, headOps, type Pass } from "../model/transformer.js";
import type { LoraShape } from "../model/types.js";
import type { Model, ModelShape } from "../model/weights.js";
import type { Workspace } from "../model/workspace.js";
import type { Choice } from "./choice.js";
import { Keeper } from "./keeper.js";
import {
  type Fill,
  fillRuns,
  type Place,
  pagesToFinish,
  type Round,
  type Row,
  type SchedulerLimits,
} from "./scheduler.js";
import { Steerer } from "./steerer.js";

export interface DecodePlan extends SchedulerLimits {
  /** The widest adapter that will be sampled from. */
  lora: LoraShape | undefined;
  /** The most tokens in one run that fills the cache. At least `rows`. */
  fillTokens: number;
  /** Whether row counts are rounded up to a few sizes, so that a GPU can replay a graph for each. */
  buckets: boolean;
}

export interface DecodeRow extends Row {
  readonly temperature: number;
  readonly key: readonly [number, number];
  readonly logProbs: number[];
  readonly choice?: Choice;
}

function activationsLayout(shape: ModelShape, plan: DecodePlan) {
  return ((place) => {
    return {
      states: statesLayout(shape, { tokens: plan.fillTokens, lora: plan.lora, keeps: "nothing" })(place),
      logits: place({ dtype: "f32", rows: plan.rows, cols: shape.architecture.vocab, extent: EXTENT.tokens }),
    };
  }) satisfies Layout<unknown>;
}

function ioShapes(shape: ModelShape, plan: DecodePlan, stopTokens: number) {
  const perToken = { dtype: "i32", rows: plan.fillTokens, cols: 1, extent: EXTENT.tokens } as const;
  const perRow = <T extends "i32" | "f32">(dtype: T, cols = 1) => ({
    dtype,
    rows: plan.rows,
    cols,
    extent: EXTENT.sequences,
  });
  return {
    tokens: perToken,
    positions: perToken,
    sequences: perRow("i32", 3),
    pageTable: perRow("i32", pagesToFinish(shape.positions)),
    slots: perRow("i32", 3),
    temperatures: perRow("f32"),
    keys: perRow("i32", 2),
    lastPositions: perRow("i32"),
    counts: perRow("i32"),
    sampled: perRow("i32", plan.steps),
    logProbs: perRow("f32", plan.steps),
    stopTokens: { dtype: "i32", rows: stopTokens, cols: 1 } as const,
  };
}

/** For a row that only pads the batch. */
const NO_PLACE: Place = { prefixLength: 0, pages: [] };

/** The next of 8, 16, 24, 32, 48, 64, 96… */
function bucketFor(rows: number): number {
  const step = Math.max(8, 2 ** Math.floor(Math.log2(rows)) / 2);
  return Math.ceil(rows / step) * step;
}

/** One way to sample: plainly, or with a `keeper` of what training will need. */
interface Programs {
  filling(adapter: Adapter | undefined): number;
  decoding(adapter: Adapter | undefined): number;
  steerer: Steerer;
  keeper?: Keeper;
}

export class Decoder {
  readonly #io: Mirror<ReturnType<typeof ioShapes>>;
  readonly #plain: Programs;
  readonly #keeping: Programs | undefined;

  static bytes(shape: ModelShape, plan: DecodePlan): { workspace: number; own: number } {
    const own = layoutBytes(activationsLayout(shape, plan)) + layoutBytes(Mirror.layout(ioShapes(shape, plan, 1)));
    return { workspace: layoutBytes(cacheLayout(shape, plan)), own };
  }

  constructor(
    readonly model: Model,
    readonly plan: DecodePlan,
    readonly workspace: Workspace,
    readonly stopTokens: readonly number[],
    readonly kept?: Kept,
  ) {
    this.#io = new Mirror(model.device, ioShapes(model, plan, stopTokens.length));
    this.#io.host.stopTokens.set(stopTokens);
    const { sequences, pageTable, slots, ...sampling } = this.#io.tensors;
    const { tokens, positions } = sampling;
    const caches = layOut(workspace.buffer, cacheLayout(model, plan)).tensors;
    const { states, logits } = allocate(model.device, activationsLayout(model, plan)).tensors;
    const pass = (adapter: Adapter | undefined): Pass => ({
      model,
      adapter,
      tokens,
      positions,
      batch: { sequences, pageTable, slots },
      states,
      caches,
      forwardOnly: true,
    });
    const perRow = (tensor: Tensor) => firstRows(tensor, plan.rows);
    const sample: Sample = { op: "sample", ...sampling, logits, tokens: perRow(tokens), positions: perRow(positions) };
    const programsWith = (keeper?: Keeper): Programs => {
      const logitsOps = (adapter: Adapter | undefined): Op[] => [
        ...(keeper?.forwardOps(pass(adapter)) ?? forwardOps(pass(adapter))),
        ...headOps(model, perRow(states.normed), logits),
        ...(keeper ? [keeper.logitsOp(logits)] : []),
      ];
      const promptOps = (adapter: Adapter | undefined) => keeper?.forwardOps(pass(adapter)) ?? fillOps(pass(adapter));
      return {
        filling: programPerAdapter(model.device, "prompt", promptOps),
        decoding: programPerAdapter(model.device, "decode", (adapter) => [...logitsOps(adapter), sample]),
        steerer: new Steerer(model.device, logitsOps, sample, this.#io),
        keeper,
      };
    };
    this.#plain = programsWith();
    this.#keeping = kept && programsWith(new Keeper(kept, plan));
  }

  /** With `keeps`, which needs an adapter that `kept` takes, the tokens' activations are kept for training. */
  async fill(adapter: Adapter | undefined, fills: readonly Fill[], keeps = false): Promise<void> {
    const { filling, keeper } = keeps ? this.#keeping! : this.#plain;
    const { host } = this.#io;
    for (const run of fillRuns(fills, { tokens: this.plan.fillTokens, rows: this.plan.rows })) {
      let start = 0;
      run.forEach((fill, index) => {
        const { tokens, position } = fill;
        this.#setSequence(index, start, tokens.length, fill);
        host.tokens.set(tokens, start);
        for (let i = 0; i < tokens.length; i++) host.positions[start++] = position + i;
      });
      await Promise.all([
        this.#io.upload(),
        keeper?.fill(adapter!, run),
        this.model.device.run(filling(adapter), { extents: extentsOf({ tokens: start, sequences: run.length }) }),
      ]);
    }
  }

  /**
   * Samples up to `plan.steps` more tokens for each row, and returns the rows that finished. The device waits from the
   * end of one call to the start of the next, so these loops make no arrays.
   */
  async decode<R extends DecodeRow>(adapter: Adapter | undefined, rows: Round<R>["rows"], keeps = false): Promise<R[]> {
    const { decoding, steerer, keeper } = keeps ? this.#keeping! : this.#plain;
    const { host } = this.#io;
    const { steps, buckets } = this.plan;
    const size = buckets ? Math.min(bucketFor(rows.length), this.plan.rows) : rows.length;
    rows.forEach((place, i) => {
      const { row } = place;
      this.#setSequence(i, i, 1, place);
      host.tokens[i] = row.tokens.at(-1) ?? row.prompt.at(-1)!;
      host.positions[i] = row.prompt.length - 1 + row.tokens.length;
      host.lastPositions[i] = row.prompt.length - 2 + row.maxNewTokens;
      host.temperatures[i] = row.temperature;
      host.keys[2 * i] = row.key[0];
      host.keys[2 * i + 1] = row.key[1];
    });
    for (let i = rows.length; i < size; i++) this.#setSequence(i, i, 1, NO_PLACE);
    host.tokens.fill(0, rows.length, size);
    host.positions.fill(-1, rows.length, size);
    host.counts.fill(0);

    // A token's slot is chosen once the token is known, so a keeper takes one step at a time.
    const keeping = keeper?.step(
      adapter!,
      rows.map(({ row }) => row),
    );
    const options = { extents: extentsOf({ tokens: size, sequences: size }), repeat: keeping ? 1 : steps };
    const choices = rows.some(({ row }) => row.choice) && rows.map(({ row }) => row.choice);
    await Promise.all([
      keeping?.uploaded,
      this.#io.upload(),
      choices ? steerer.run(adapter, choices, options) : this.model.device.run(decoding(adapter), options),
      choices || this.#io.download("counts"),
    ]);
    // A faulty device would otherwise be asked for ever.
    if (host.counts[0] === 0) throw new Error("A decoding step drew no token.");
    const finished: R[] = [];
    rows.forEach(({ row }, i) => {
      const { tokens, logProbs } = row;
      for (let at = i * steps; at < i * steps + host.counts[i]!; at++) {
        tokens.push(host.sampled[at]!);
        logProbs.push(host.logProbs[at]!);
      }
      if (tokens.length === row.maxNewTokens || this.stopTokens.includes(tokens.at(-1)!)) finished.push(row);
    });
    await keeping?.drawn();
    return finished;
  }

  #setSequence(index: number, start: number, length: number, { prefixLength, pages, state }: Place): void {
    const { sequences, pageTable, slots } = this.#io.host;
    sequences[3 * index] = start;
    sequences[3 * index + 1] = length;
    sequences[3 * index + 2] = prefixLength;
    const first = index * this.#io.tensors.pageTable.cols;
    for (let i = 0; i < pages.length; i++) pageTable[first + i] = pages[i]!;
    if (!state) return;
    slots[3 * index] = state.slot;
    slots[3 * index + 1] = state.source;
    slots[3 * index + 2] = state.position;
  }
}
