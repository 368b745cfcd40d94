import { roundUp } from "../../support/numbers.js";

export type DType = "f32" | "bf16" | "i32";

export const ELEMENT_BYTES: Record<DType, number> = { f32: 4, bf16: 2, i32: 4 };

/** The forms of a quantised weight. The `quantise` op defines them. */
export const QUANTISATIONS = ["int8", "nf4"] as const;
export type Quantisation = (typeof QUANTISATIONS)[number];
const CODE_BITS: Record<Quantisation, number> = { int8: 8, nf4: 4 };
/** The values of a row that share a scale. */
const BLOCK_VALUES = 64;

/** A row-major matrix inside a device buffer. A list of values is one column. */
export interface Tensor {
  readonly buffer: number;
  /** In bytes. */
  readonly offset: number;
  readonly dtype: DType;
  readonly rows: number;
  readonly cols: number;
  /** A frozen weight in the back end's own layout, which only the `pack` op writes. */
  readonly packed?: boolean;
  /** A packed bf16 weight that is held as codes, which only the `quantise` op writes. */
  readonly quantised?: Quantisation;
  /** If set, each run uses only the first `extents[extent]` rows, so one program serves batches of any size. */
  readonly extent?: number;
  /** If set, each run leaves out the first `extents[skip]` of those rows. The rest must start on a multiple of 16 bytes. */
  readonly skip?: number;
}

export type Shape = Omit<Tensor, "buffer" | "offset">;

/** The bytes that a tensor takes. A packed weight has room for every back end's padding. */
export function byteSize({ dtype, rows, cols, packed, quantised }: Shape): number {
  if (quantised) {
    const blockBytes = (BLOCK_VALUES * CODE_BITS[quantised]) / 8 + ELEMENT_BYTES.bf16;
    return roundUp(rows, 64) * Math.ceil(cols / BLOCK_VALUES) * blockBytes;
  }
  return ELEMENT_BYTES[dtype] * (packed ? roundUp(rows, 64) * roundUp(cols, 32) : rows * cols);
}

/** The first `rows` rows of a tensor. */
export function firstRows(tensor: Tensor, rows: number): Tensor {
  return { ...tensor, rows };
}
