/** Adds a low-rank update to some rows of a matrix. It is plain arithmetic, so it gives the same bytes on any machine. */
import { widen } from "../engine/model/files/values.js";
import type { StoredValues } from "../engine/model/types.js";
import { numbersOf, type Rounded, round, type WeightType } from "./rounding.js";

export interface MergeJob {
  base: StoredValues;
  /** `scale · b · a`, for `b [rows, rank]` and `a [rank, cols]`. */
  update?: { a: Float32Array; b: Float32Array; rank: number; scale: number };
  dtype: WeightType;
}

export interface MergedBlock {
  values: Rounded;
  /** The squared distances of the base and of `values` from `base + update`. */
  distances: { base: number; merged: number };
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

/** `base + update` in fp32, rounded once to `dtype`. */
export function mergeBlock({ base: stored, update, dtype }: MergeJob): MergedBlock {
  const base = widen(stored);
  const changes = new Float32Array(base.length);
  if (update) lowRankProduct(update.b, update.a, update.rank, update.scale, changes);
  const sums = new Float32Array(base.length);
  for (let i = 0; i < sums.length; i++) sums[i] = base[i]! + changes[i]!;
  const values = round(sums, dtype);
  const rounded = numbersOf(values);
  let baseDistance = 0;
  let mergedDistance = 0;
  for (let i = 0; i < sums.length; i++) {
    const change = changes[i]!;
    const miss = rounded[i]! - base[i]! - change;
    baseDistance += change * change;
    mergedDistance += miss * miss;
  }
  return { values, distances: { base: baseDistance, merged: mergedDistance } };
}
