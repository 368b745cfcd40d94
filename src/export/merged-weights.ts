/** Adds an adapter's update to the base weights, a block of rows at a time, and measures what rounding loses. */
import { byteLength, type TensorLayout } from "../engine/model/files/safetensors.js";
import { narrow, widen } from "../engine/model/files/values.js";
import type { StoredTensors } from "../engine/model/files/weights.js";
import type { AdapterWeights, StoredValues } from "../engine/model/types.js";
import { roundUp, sum } from "../support/numbers.js";
import { type MergedBlock, type MergeJob, mergeBlock } from "./merge-block.js";
import { mergeOnThread, mergeThreads } from "./merge-threads.js";
import type { Int8Values, WeightType } from "./rounding.js";

/** Small enough for a block's copies to stay in the processor's cache. */
const BLOCK_VALUES = 2 ** 18;
/** An estimate merges this share of each matrix. */
const SAMPLED_SHARE = 1 / 32;

interface Rows {
  first: number;
  count: number;
}

/** Squared distances in weight space from the adapter model, whose weights are `W + scale·B·A` exactly. */
export class Distances {
  base = 0;
  merged = 0;

  add({ base, merged }: MergedBlock["distances"]): void {
    this.base += base;
    this.merged += merged;
  }

  /** The merged weights' distance as a share of the base's: 0 keeps all of the training, and 1 none. */
  get lostShare(): number {
    return this.merged === 0 ? 0 : Math.sqrt(this.merged / this.base);
  }
}

/** A tensor's rows in blocks, each of which starts at a multiple of `unit`. A vector is a column. */
export function* blocksOf({ shape: [rows = 1, cols = 1] }: TensorLayout, unit = 1): Generator<Rows> {
  const step = roundUp(BLOCK_VALUES / cols, unit);
  for (let first = 0; first < rows; first += step) yield { first, count: Math.min(step, rows - first) };
}

/** A base model's tensors with an adapter merged in, for one pass over them. */
export class MergedWeights {
  /** Of all that `blocks` has given. */
  readonly distances = new Distances();
  private given = 0;
  private readonly total: number;

  /** `onProgress` is told after each block how many of the base's bytes have been gone through. */
  constructor(
    private readonly base: StoredTensors,
    private readonly adapter: AdapterWeights | undefined,
    private readonly onProgress?: (done: number, total: number) => void,
  ) {
    this.total = sum(base.layouts.map(byteLength));
  }

  /** About the share of the update that `dtype` would lose, from the first rows of each adapted matrix. */
  async estimate(dtype: WeightType): Promise<number> {
    const distances = new Distances();
    for (const tensor of this.base.layouts.filter((layout) => this.matricesOf(layout))) {
      const rows = { first: 0, count: Math.ceil(tensor.shape[0]! * SAMPLED_SHARE) };
      distances.add((await this.block(tensor, rows, dtype, mergeBlock)).distances);
    }
    return distances.lostShare;
  }

  /** A tensor in `dtype`, in the blocks of `blocksOf`. The next few are merged while one is in use. */
  async *blocks<Type extends WeightType>(
    tensor: TensorLayout,
    dtype: Type,
    unit?: number,
  ): AsyncGenerator<Type extends "int8" ? Int8Values : StoredValues> {
    const waiting = [...blocksOf(tensor, unit)];
    // A tensor of one block is not worth starting a thread for.
    const merge = waiting.length > 1 ? mergeOnThread : mergeBlock;
    const begun: Promise<MergedBlock>[] = [];
    try {
      while (waiting.length + begun.length > 0) {
        for (const rows of waiting.splice(0, 2 * mergeThreads() - begun.length)) {
          const block = this.block(tensor, rows, dtype, merge);
          // It is waited for later, and may fail before then.
          block.catch(() => {});
          begun.push(block);
        }
        const { values, distances } = await begun.shift()!;
        this.distances.add(distances);
        this.given += byteLength({ ...tensor, shape: [values.data.length] });
        this.onProgress?.(this.given, this.total);
        yield values as never;
      }
    } finally {
      await Promise.allSettled(begun);
    }
  }

  private matricesOf({ name }: TensorLayout) {
    return name.endsWith(".weight") ? this.adapter?.matrices.get(name.slice(0, -".weight".length)) : undefined;
  }

  private async block(
    tensor: TensorLayout,
    { first, count }: Rows,
    dtype: WeightType,
    merge: (job: MergeJob) => MergedBlock | Promise<MergedBlock>,
  ): Promise<MergedBlock> {
    const base = await this.base.read(tensor.name, { first, count });
    const matrices = this.matricesOf(tensor);
    if (!matrices) {
      const distances = { base: 0, merged: 0 };
      if (base.dtype === dtype) return { values: base, distances };
      return dtype === "f32" ? { values: narrow(widen(base), dtype), distances } : merge({ base, dtype });
    }
    const { rank, alpha } = this.adapter!;
    // A view would take its whole buffer to a thread.
    const [a, b] = [matrices.a.slice(), matrices.b.slice(first * rank, (first + count) * rank)];
    return merge({ base, update: { a, b, rank, scale: alpha / rank }, dtype });
  }
}
