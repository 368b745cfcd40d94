import { fromBf16, fromF16, toBf16 } from "../../../support/floats.js";
import type { StoredValues } from "../types.js";

export type StoredType = StoredValues["dtype"];

/** The values as fp32, which is exact. fp32 values are not copied. */
export function widen(values: StoredValues): Float32Array {
  if (values.dtype === "f32") return values.data;
  return values.dtype === "bf16" ? fromBf16(values.data) : fromF16(values.data);
}

/** Rounds to the nearest value of `dtype`, ties to even. fp32 values are not copied. */
export function narrow(data: Float32Array, dtype: StoredType): StoredValues {
  if (dtype === "f32") return { dtype, data };
  return { dtype, data: dtype === "bf16" ? toBf16(data) : toF16(data) };
}

export function bytesOf({ data }: StoredValues): Uint8Array {
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

function toF16(values: Float32Array): Uint16Array {
  const words = new Uint32Array(values.buffer, values.byteOffset, values.length);
  const result = new Uint16Array(values.length);
  for (let i = 0; i < words.length; i++) {
    const magnitude = words[i]! & 0x7fffffff;
    let bits: number;
    if (magnitude > 0x7f800000) bits = 0x7e00;
    // Below 2⁻¹⁴ the result counts steps of 2⁻²⁴. Adding 2⁵² rounds a double to a whole number, ties to even.
    else if (magnitude < 0x38800000) bits = Math.abs(values[i]!) * 2 ** 24 + 2 ** 52 - 2 ** 52;
    else bits = Math.min((magnitude - 0x38000000 + 0xfff + ((magnitude >>> 13) & 1)) >>> 13, 0x7c00);
    result[i] = ((words[i]! >>> 16) & 0x8000) | bits;
  }
  return result;
}
