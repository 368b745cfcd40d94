/** Adds an adapter's update to the base weights, a block of rows at a time, and measures what rounding loses. */
import { crc32 } from "node:zlib";
import { type TensorLayout, writeSafetensors } from "../model/files/safetensors.js";
import { bytesOf, narrow, type StoredType, widen } from "../model/files/values.js";
import type { StoredTensors } from "../model/files/weights.js";
import type { AdapterWeights, StoredValues } from "../model/types.js";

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

function* blocks({ shape: [rows = 1, cols = 1] }: TensorLayout): Generator<Rows> {
  const step = Math.ceil(BLOCK_VALUES / cols);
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
  dtype: StoredType,
  distances: Distances,
): StoredValues {
  for (let i = 0; i < sums.length; i++) sums[i] = base[i]! + update[i]!;
  const stored = narrow(sums, dtype);
  const rounded = widen(stored);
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

/** A base model's tensors with an adapter merged in. */
export class MergedWeights {
  /** Reused by every block: with a tokenizer on the heap, the collections that fresh buffers set off are slow. */
  private scratch = new Float32Array(0);

  constructor(
    private readonly base: StoredTensors,
    private readonly adapter: AdapterWeights | undefined,
  ) {}

  /** About what `write` would measure in the base's own types, from the first rows of each adapted matrix. */
  async estimate(): Promise<Distances> {
    const distances = new Distances();
    for (const tensor of this.base.layouts.filter((layout) => this.matricesOf(layout))) {
      await this.block(tensor, { first: 0, count: Math.ceil(tensor.shape[0]! * SAMPLED_SHARE) }, distances);
    }
    return distances;
  }

  /** Writes a safetensors file in fp32, or else in the base's own types. `checksum` is as `checksumOf` gives it. */
  async write(path: string, inFp32: boolean): Promise<{ distances: Distances; checksum: number }> {
    const result = { distances: new Distances(), checksum: 0 };
    const layouts = this.base.layouts.map((layout) => ({ ...layout, dtype: inFp32 ? "f32" : layout.dtype }) as const);
    const block = (tensor: TensorLayout, rows: Rows) => this.block(tensor, rows, result.distances);
    await writeSafetensors(path, layouts, async function* (tensor) {
      for (const rows of blocks(tensor)) {
        const values = await block(tensor, rows);
        result.checksum = crc32(bytesOf(values), result.checksum);
        yield values;
      }
    });
    return result;
  }

  private matricesOf({ name }: TensorLayout) {
    return name.endsWith(".weight") ? this.adapter?.matrices.get(name.slice(0, -".weight".length)) : undefined;
  }

  /** The values hold until the next call. */
  private async block(tensor: TensorLayout, rows: Rows, distances: Distances): Promise<StoredValues> {
    const base = await this.base.read(tensor.name, rows);
    const matrices = this.matricesOf(tensor);
    if (!matrices) return base.dtype === tensor.dtype ? base : narrow(widen(base), tensor.dtype);
    const { rank, alpha } = this.adapter!;
    const b = matrices.b.subarray(rows.first * rank, (rows.first + rows.count) * rank);
    const { length } = base.data;
    if (this.scratch.length < 2 * length) this.scratch = new Float32Array(2 * length);
    const update = this.scratch.subarray(0, length);
    lowRankProduct(b, matrices.a, rank, alpha / rank, update);
    const sums = this.scratch.subarray(length, 2 * length);
    return addAndRound({ base: widen(base), update, sums }, tensor.dtype, distances);
  }
}

/** The CRC-32 of all the tensors' bytes, in order. */
export async function checksumOf(tensors: StoredTensors): Promise<number> {
  let checksum = 0;
  for (const tensor of tensors.layouts) {
    for (const rows of blocks(tensor)) checksum = crc32(bytesOf(await tensors.read(tensor.name, rows)), checksum);
  }
  return checksum;
}
