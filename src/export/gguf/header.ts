/** The header of a GGUF file, version 3: metadata, then each tensor's name, shape, type and place. */
import type { GGUFTypedMetadata } from "@huggingface/gguf";
import { roundUp } from "../../support/numbers.js";
import { INT8_GROUP, type WeightType } from "../rounding.js";

export const ALIGNMENT = 32;

/** Each type's number for a tensor and for a whole file, and the bytes of one value. int8 is Q8_0. */
export const GGML_TYPES = {
  f32: { tensor: 0, file: 0, bytes: 4 },
  f16: { tensor: 1, file: 1, bytes: 2 },
  bf16: { tensor: 30, file: 32, bytes: 2 },
  int8: { tensor: 8, file: 7, bytes: (INT8_GROUP + 2) / INT8_GROUP },
} as const;

interface Entry {
  type: number;
  subType?: number;
  value: unknown;
}

/** An undefined value leaves its key out. */
export type Metadata = Record<string, Entry>;

const [UINT32, INT32, FLOAT32, BOOL, STRING, ARRAY, UINT64] = [4, 5, 6, 7, 8, 9, 10];
const entry =
  <Value>(type: number, subType?: number) =>
  (value: Value | undefined): Entry => ({ type, subType, value });

export const as = {
  bool: entry<boolean>(BOOL),
  f32: entry<number>(FLOAT32),
  i32: entry<number>(INT32),
  u32: entry<number>(UINT32),
  text: entry<string>(STRING),
  bools: entry<boolean[]>(ARRAY, BOOL),
  f32s: entry<number[]>(ARRAY, FLOAT32),
  i32s: entry<number[]>(ARRAY, INT32),
  texts: entry<string[]>(ARRAY, STRING),
};

export interface GgufTensor {
  name: string;
  dtype: WeightType;
  /** Rows first, as in safetensors. */
  shape: readonly number[];
}

function littleEndian(value: number, bytes: 4 | 8): Buffer {
  const buffer = Buffer.alloc(8);
  buffer.writeBigUInt64LE(BigInt(value));
  return buffer.subarray(0, bytes);
}

/** The bytes before the tensors, which follow in order, each padded to the alignment. */
export async function ggufHeader(metadata: Metadata, tensors: readonly GgufTensor[]): Promise<Buffer> {
  const { serializeGgufMetadata } = await import("@huggingface/gguf");
  const given = Object.fromEntries(Object.entries(metadata).filter(([, { value }]) => value !== undefined));
  const counts = { version: as.u32(3), tensor_count: { type: UINT64, value: BigInt(tensors.length) } };
  const parts = [serializeGgufMetadata({ ...counts, ...given } as GGUFTypedMetadata, { alignment: 1 })];
  let offset = 0;
  for (const { name, dtype, shape } of tensors) {
    const { tensor: type, bytes } = GGML_TYPES[dtype];
    parts.push(littleEndian(name.length, 8), Buffer.from(name), littleEndian(shape.length, 4));
    parts.push(
      ...shape.toReversed().map((size) => littleEndian(size, 8)),
      littleEndian(type, 4),
      littleEndian(offset, 8),
    );
    offset += roundUp(
      shape.reduce((product, size) => product * size, bytes),
      ALIGNMENT,
    );
  }
  return Buffer.concat(parts);
}
