/** The types that an export's weights can have. */
import { narrow, type StoredType, widen } from "../engine/model/files/values.js";
import type { StoredValues } from "../engine/model/types.js";

export type WeightType = StoredType | "int8";

/** In int8, this many neighbours in a row share a scale. */
export const INT8_GROUP = 32;

/** Each value is `data × scale`. The scales are fp16 numbers, so that every format holds the same weights. */
export interface Int8Values {
  dtype: "int8";
  data: Int8Array;
  scales: StoredValues;
}

export type Rounded = StoredValues | Int8Values;

/** Whether a tensor is a matrix whose rows are whole groups. Others stay in fp32. */
export function fitsInt8([, cols]: readonly number[]): boolean {
  return cols !== undefined && cols % INT8_GROUP === 0;
}

/** A group's scale is its largest magnitude over 127. */
function toInt8(values: Float32Array): Int8Values {
  const reaches = new Float32Array(values.length / INT8_GROUP);
  for (let group = 0, i = 0; group < reaches.length; group++) {
    let reach = 0;
    for (const end = i + INT8_GROUP; i < end; i++) reach = Math.max(reach, Math.abs(values[i]!));
    reaches[group] = reach / 127;
  }
  const scales = narrow(reaches, "f16");
  const steps = widen(scales);
  const data = new Int8Array(values.length);
  for (let group = 0, i = 0; group < steps.length; group++) {
    const inverse = steps[group] === 0 ? 0 : 1 / steps[group]!;
    // A tiny scale may have been rounded down by enough to push a value past 127.
    for (const end = i + INT8_GROUP; i < end; i++)
      data[i] = Math.max(-127, Math.min(127, Math.round(values[i]! * inverse)));
  }
  return { dtype: "int8", data, scales };
}

export function round(values: Float32Array, dtype: WeightType): Rounded {
  return dtype === "int8" ? toInt8(values) : narrow(values, dtype);
}

/** The numbers that rounded values stand for, exactly. */
export function numbersOf(values: Rounded): Float32Array {
  if (values.dtype !== "int8") return widen(values);
  const { data } = values;
  const steps = widen(values.scales);
  const numbers = new Float32Array(data.length);
  for (let i = 0; i < data.length; i++) numbers[i] = data[i]! * steps[Math.floor(i / INT8_GROUP)]!;
  return numbers;
}
