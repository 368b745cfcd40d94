/** The safetensors format: the header's length in 8 bytes, a JSON header, then little-endian tensors back to back. */
import { type FileHandle, open } from "node:fs/promises";
import { z } from "zod";
import { InputError, oneLine } from "../../../support/errors.js";
import { unreadable } from "../../../support/files.js";
import { roundUp } from "../../../support/numbers.js";
import type { StoredValues } from "../types.js";
import { parseWith } from "./json.js";
import { bytesOf, type StoredType } from "./values.js";

/** The limit of the format's reference reader. */
const MAX_HEADER_BYTES = 100_000_000;
/** One read or write call takes less than 2 GiB. */
const MAX_CALL_BYTES = 2 ** 30;

const TYPES = {
  bf16: { tag: "BF16", bytes: 2 },
  f16: { tag: "F16", bytes: 2 },
  f32: { tag: "F32", bytes: 4 },
} as const;

export interface TensorLayout {
  name: string;
  dtype: StoredType;
  shape: readonly number[];
}

/** Where a tensor lies on disk. */
export interface TensorEntry extends TensorLayout {
  path: string;
  offset: number;
}

const count = z.int().nonnegative();
const entriesSchema = z.record(
  z.string(),
  z.object({ dtype: z.string(), shape: z.array(count), data_offsets: z.tuple([count, count]) }),
);

function elements(shape: readonly number[]): number {
  return shape.reduce((product, size) => product * size, 1);
}

export function byteLength({ dtype, shape }: TensorLayout): number {
  return elements(shape) * TYPES[dtype].bytes;
}

function damaged(path: string, fault: string): InputError {
  return new InputError(oneLine(`${path} ${fault}. Download or save it again.`));
}

async function withFile<T>(path: string, use: (file: FileHandle) => Promise<T>): Promise<T> {
  let file: FileHandle | undefined;
  try {
    file = await open(path, "r");
    return await use(file);
  } catch (error) {
    throw unreadable(path, error);
  } finally {
    await file?.close();
  }
}

async function readAt(file: FileHandle, path: string, position: number, length: number): Promise<ArrayBuffer> {
  const buffer = new ArrayBuffer(length);
  for (let done = 0; done < length; ) {
    const part = new Uint8Array(buffer, done, Math.min(length - done, MAX_CALL_BYTES));
    const { bytesRead } = await file.read(part, 0, part.length, position + done);
    if (bytesRead === 0) throw damaged(path, `is truncated: it ends before byte ${position + length}`);
    done += bytesRead;
  }
  return buffer;
}

async function readHeaderJson(file: FileHandle, path: string): Promise<{ json: object; dataStart: number }> {
  const prefix = Buffer.from(await readAt(file, path, 0, 8));
  if (prefix.toString("latin1") === "version ") {
    throw new InputError(`${path} is a Git LFS pointer, not the weights. Run "git lfs pull" in its folder.`);
  }
  const length = Number(prefix.readBigUInt64LE());
  if (length > MAX_HEADER_BYTES) throw damaged(path, "is not a safetensors file: its header's length is impossible");
  const text = new TextDecoder().decode(await readAt(file, path, 8, length));
  try {
    const { __metadata__, ...json } = JSON.parse(text);
    return { json, dataStart: 8 + length };
  } catch {
    throw damaged(path, "is not a safetensors file: its header is not a JSON object");
  }
}

/** A file's tensors, from its header. They are known to fill the rest of the file exactly, without overlap. */
export function readSafetensorsHeader(path: string): Promise<TensorEntry[]> {
  return withFile(path, async (file) => {
    const { json, dataStart } = await readHeaderJson(file, path);
    const listed = Object.entries(parseWith(entriesSchema, json, `The header of ${path}`));
    listed.sort(([, { data_offsets: a }], [, { data_offsets: b }]) => a[0] - b[0] || a[1] - b[1]);
    let end = 0;
    const entries = listed.map(([name, { dtype: tag, shape, data_offsets: span }]) => {
      const dtype = (Object.keys(TYPES) as StoredType[]).find((key) => TYPES[key].tag === tag);
      if (!dtype) {
        throw new InputError(oneLine(`${path}: tensor ${name} has type ${tag}. Use weights in BF16, F16 or F32.`));
      }
      const entry = { name, dtype, shape, path, offset: dataStart + end };
      if (span[0] !== end || span[1] !== end + byteLength(entry)) {
        throw damaged(path, `is damaged: the offsets of tensor ${name} do not fit its shape and its neighbours`);
      }
      end = span[1];
      return entry;
    });
    const { size } = await file.stat();
    if (size !== dataStart + end) {
      const fault = size < dataStart + end ? "truncated" : "damaged";
      throw damaged(path, `is ${fault}: it has ${size} bytes, and its header describes ${dataStart + end}`);
    }
    return entries;
  });
}

/** A whole tensor, or some rows of it, in memory of its own. */
export async function readTensor(entry: TensorEntry, rows?: { first: number; count: number }): Promise<StoredValues> {
  const { name, dtype, path, shape } = entry;
  const height = shape[0] ?? 1;
  const { first, count } = rows ?? { first: 0, count: height };
  if (![first, count].every((n) => Number.isInteger(n) && n >= 0) || first + count > height) {
    throw new RangeError(`${name} has ${height} rows, so ${count} cannot be read from row ${first}`);
  }
  const rowBytes = elements(shape.slice(1)) * TYPES[dtype].bytes;
  const buffer = await withFile(path, (file) => readAt(file, path, entry.offset + first * rowBytes, count * rowBytes));
  return dtype === "f32" ? { dtype, data: new Float32Array(buffer) } : { dtype, data: new Uint16Array(buffer) };
}

/** The bytes that precede the tensors, padded so that the first one is aligned. */
export function safetensorsHeader(tensors: readonly TensorLayout[]): Buffer {
  const json: Record<string, unknown> = { __metadata__: { format: "pt" } };
  let end = 0;
  for (const tensor of tensors) {
    const start = end;
    end += byteLength(tensor);
    json[tensor.name] = { dtype: TYPES[tensor.dtype].tag, shape: tensor.shape, data_offsets: [start, end] };
  }
  const text = JSON.stringify(json);
  const header = Buffer.alloc(8 + roundUp(Buffer.byteLength(text), 8), " ");
  header.writeBigUInt64LE(BigInt(header.length - 8));
  header.write(text, 8);
  return header;
}

/**
 * Writes `tensors` in order. `valuesOf` gives each one's values in one or more runs, which are asked for one at a time,
 * so a file can be far larger than memory. The same tensors give the same bytes.
 */
export async function writeSafetensors<T extends TensorLayout>(
  path: string,
  tensors: readonly T[],
  valuesOf: (tensor: T) => Iterable<StoredValues> | AsyncIterable<StoredValues>,
): Promise<void> {
  const file = await open(path, "w");
  try {
    await file.writeFile(safetensorsHeader(tensors));
    for (const tensor of tensors) {
      let written = 0;
      for await (const values of valuesOf(tensor)) {
        if (values.dtype !== tensor.dtype) throw new Error(`${tensor.name} is ${tensor.dtype}, not ${values.dtype}`);
        const bytes = bytesOf(values);
        for (let done = 0; done < bytes.length; ) {
          done += (await file.write(bytes, done, Math.min(bytes.length - done, MAX_CALL_BYTES))).bytesWritten;
        }
        written += values.data.length;
      }
      if (written !== elements(tensor.shape)) {
        throw new Error(`${tensor.name} has shape [${tensor.shape.join(", ")}], but got ${written} values`);
      }
    }
  } finally {
    await file.close();
  }
}
