/** Adds an adapter's update to the base weights, a block of rows at a time, and measures what rounding loses. */
import { byteLength, type TensorLayout } from "../engine/model/files/safetensors.js";
import { narrow, widen } from "../engine/model/files/values.js";
import type { StoredTensors } from "../engine/model/files/weights.js";
import type { AdapterWeights, StoredValues } from "../engine/model/types.js";
import { roundUp, sum } from "../support/numbers.js";
import { type Int8Values, numbersOf, type Rounded, round, type WeightType } from "./rounding.js";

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

/**
 * Writes `scale · b · a`, for `b [rows, rank]` and `a [rank, cols]`, summed in doubles in the order of the rank. It
 * works on tiles of 4 × 2, whose sums stay in registers. A tile at the edge repeats its last row or column.
 */
function lowRankProduct(b: Float32Array, a: Float32Array, rank: number, scale: number, product: Float32Array): void {
  const rows = b.length / rank;
  const cols = a.length / rank;
  for (let r0 = 0; r0 < rows; r0 += 4) {
    const r1 = Math.min(r0 + 1, rows - 1);
    const r2 = Math.min(r0 + 2, rows - 1);
    const r3 = Math.min(r0 + 3, rows - 1);
    for (let left = 0; left < cols; left += 2) {
      const right = Math.min(left + 1, cols - 1);
      let left0 = 0;
      let left1 = 0;
      let left2 = 0;
      let left3 = 0;
      let right0 = 0;
      let right1 = 0;
      let right2 = 0;
      let right3 = 0;
      for (let k = 0; k < rank; k++) {
        const x = a[k * cols + left]!;
        const y = a[k * cols + right]!;
        const b0 = b[r0 * rank + k]!;
        const b1 = b[r1 * rank + k]!;
        const b2 = b[r2 * rank + k]!;
        const b3 = b[r3 * rank + k]!;
        left0 += b0 * x;
        left1 += b1 * x;
        left2 += b2 * x;
        left3 += b3 * x;
        right0 += b0 * y;
        right1 += b1 * y;
        right2 += b2 * y;
        right3 += b3 * y;
      }
      product[r0 * cols + left] = scale * left0;
      product[r1 * cols + left] = scale * left1;
      product[r2 * cols + left] = scale * left2;
      product[r3 * cols + left] = scale * left3;
      product[r0 * cols + right] = scale * right0;
      product[r1 * cols + right] = scale * right1;
      product[r2 * cols + right] = scale * right2;
      product[r3 * cols + right] = scale * right3;
    }
  }
}

/** `base + update` in fp32, by way of `sums`, rounded once to `dtype`. Adds to `distances`. */
function addAndRound(
  { base, update, sums }: Record<"base" | "update" | "sums", Float32Array>,
  dtype: WeightType,
  distances: Distances,
): Rounded {
  for (let i = 0; i < sums.length; i++) sums[i] = base[i]! + update[i]!;
  const stored = round(sums, dtype);
  const rounded = numbersOf(stored);
  let baseDistance = 0;
  let mergedDistance = 0;
  for (let i = 0; i < sums.length; i++) {
    const change = update[i]!;
    const miss = rounded[i]! - base[i]! - change;
    baseDistance += change * change;
    mergedDistance += miss * miss;
  }
  distances.base += baseDistance;
  distances.merged += mergedDistance;
  return stored;
}

/** A base model's tensors with an adapter merged in, for one pass over them. */
export class MergedWeights {
  /** Of all that `blocks` has given. */
  readonly distances = new Distances();
  /** Reused by every block: with a tokenizer on the heap, the collections that fresh buffers set off are slow. */
  private scratch = new Float32Array(0);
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
      await this.block(tensor, { first: 0, count: Math.ceil(tensor.shape[0]! * SAMPLED_SHARE) }, dtype, distances);
    }
    return distances.lostShare;
  }

  /** A tensor in `dtype`, in the blocks of `blocksOf`. A block's values hold until the next one is asked for. */
  async *blocks<Type extends WeightType>(
    tensor: TensorLayout,
    dtype: Type,
    unit?: number,
  ): AsyncGenerator<Type extends "int8" ? Int8Values : StoredValues> {
    for (const rows of blocksOf(tensor, unit)) {
      const values = await this.block(tensor, rows, dtype, this.distances);
      this.given += byteLength({ ...tensor, shape: [values.data.length] });
      this.onProgress?.(this.given, this.total);
      yield values as never;
    }
  }

  private matricesOf({ name }: TensorLayout) {
    return name.endsWith(".weight") ? this.adapter?.matrices.get(name.slice(0, -".weight".length)) : undefined;
  }

  private async block(tensor: TensorLayout, rows: Rows, dtype: WeightType, distances: Distances): Promise<Rounded> {
    const base = await this.base.read(tensor.name, rows);
    const matrices = this.matricesOf(tensor);
    if (!matrices && base.dtype === dtype) return base;
    if (!matrices && dtype === "f32") return narrow(widen(base), dtype);
    const { length } = base.data;
    if (this.scratch.length < 2 * length) this.scratch = new Float32Array(2 * length);
    const update = this.scratch.subarray(0, length);
    if (matrices) {
      const { rank, alpha } = this.adapter!;
      const b = matrices.b.subarray(rows.first * rank, (rows.first + rows.count) * rank);
      lowRankProduct(b, matrices.a, rank, alpha / rank, update);
    } else {
      update.fill(0);
    }
    const sums = this.scratch.subarray(length, 2 * length);
    return addAndRound({ base: widen(base), update, sums }, dtype, distances);
  }
}
