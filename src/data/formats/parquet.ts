/** Parquet, with every value turned into one that JSON can hold. */
import { isUtf8 } from "node:buffer";
import { readFile, stat } from "node:fs/promises";
import { type FileMetaData, parquetMetadata, parquetReadObjects, parquetSchema, type SchemaElement } from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { InputError, messageOf, oneLine } from "../../support/errors.js";
import { unreadable } from "../../support/files.js";
import { sum } from "../../support/numbers.js";
import type { SourceRow } from "../problem.js";
import type { DataFile } from "./format.js";
import { checkBytes, checkRowCount, makeRoomFor } from "./limits.js";

/** A list or a struct costs at least this for each value in it, however well the file packs them. */
const BYTES_PER_VALUE = 8;

function plain(value: unknown): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  // NaN is how pandas writes a missing number.
  if (value === undefined || value === null || Number.isNaN(value)) return null;
  if (typeof value === "number") return Number.isFinite(value) ? value : String(value);
  if (typeof value !== "object") return value;
  if (value instanceof Date) return value.toJSON();
  if (value instanceof Uint8Array) return Buffer.from(value).toString(isUtf8(value) ? "utf8" : "base64");
  if (Symbol.iterator in value) return Array.from(value as Iterable<unknown>, plain);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, plain(item)]));
}

/** The shortest decimal that is the same 32-bit float: 0.1, not 0.10000000149011612. */
function shortestFloat(value: number): unknown {
  for (let digits = 1; digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return plain(short);
  }
  return plain(value);
}

/** A stored decimal as a number, or as text if it has more digits than a number keeps. */
function exactDecimal(stored: number | bigint | Uint8Array, scale: number): number | string {
  const units =
    stored instanceof Uint8Array
      ? BigInt.asIntN(8 * stored.length, BigInt(`0x0${Buffer.from(stored).toString("hex")}`))
      : BigInt(stored);
  const digits = String(units < 0n ? -units : units).padStart(scale + 1, "0");
  const point = digits.length - scale;
  const text = `${units < 0n ? "-" : ""}${digits.slice(0, point)}${scale > 0 ? "." : ""}${digits.slice(point)}`;
  return digits.replace(/^0+|0+$/g, "").length <= 15 ? Number(text) : text;
}

/** How to convert a column's values. A decimal's type is taken off `element`, so that the library does not round it. */
function takeConverter(element: SchemaElement): (value: never) => unknown {
  if (element.converted_type !== "DECIMAL") return element.type === "FLOAT" ? shortestFloat : plain;
  element.converted_type = element.logical_type = undefined;
  return (stored) => exactDecimal(stored, element.scale ?? 0);
}

function checkSize({ num_rows, row_groups }: FileMetaData, name: string): void {
  checkRowCount(Number(num_rows), name);
  const sizes = row_groups
    .flatMap(({ columns }) => columns)
    .map(({ meta_data: it }) =>
      Math.max(Number(it?.total_uncompressed_size), BYTES_PER_VALUE * Number(it?.num_values)),
    );
  checkBytes(sum(sizes), `${name}, once decoded,`);
  makeRoomFor(sum(sizes));
}

async function decode(file: ArrayBuffer, name: string): Promise<SourceRow[]> {
  const metadata = parquetMetadata(file);
  checkSize(metadata, name);
  const columns = new Map(parquetSchema(metadata).children.map(({ element }) => [element.name, element]));
  if (columns.size < parquetSchema(metadata).children.length) {
    throw new InputError(`${name}: two columns have the same name. Rename one.`);
  }
  const converters = [...columns].map(([column, element]) => [column, takeConverter(element)] as const);
  const parsers = { dateFromDays: (days: number) => new Date(days * 86_400_000).toISOString().split("T")[0] };
  const records = await parquetReadObjects({ file, metadata, compressors, parsers, utf8: false });
  if (records.length !== Number(metadata.num_rows)) throw new Error("rows are missing");
  return records.map((record, i) => ({
    row: Object.fromEntries(
      converters.map(([column, convert]) => [column, record[column] == null ? null : convert(record[column] as never)]),
    ),
    origin: `${name} row ${i + 1}`,
  }));
}

async function readBytes({ path, name }: DataFile): Promise<ArrayBuffer> {
  try {
    checkBytes((await stat(path)).size, name);
    return new Uint8Array(await readFile(path)).buffer;
  } catch (error) {
    throw unreadable(path, error);
  }
}

export async function read(file: DataFile): Promise<SourceRow[]> {
  try {
    return await decode(await readBytes(file), file.name);
  } catch (error) {
    if (error instanceof InputError) throw error;
    const cause = oneLine(messageOf(error));
    throw new InputError(`${file.name} is not a readable Parquet file (${cause}). Save or download it again.`);
  }
}
