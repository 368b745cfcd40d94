/** A file of tensors' bytes at aligned places, which can check later that a header leads to the same bytes. */
import { createReadStream } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { basename } from "node:path";
import { crc32 } from "node:zlib";
import { roundUp } from "../support/numbers.js";
import { misread } from "./format.js";

export interface Place {
  name: string;
  offset: number;
}

export class TensorFile {
  readonly #written = new Map<string, { length: number; checksum: number }>();
  #size = 0;

  private constructor(
    private readonly path: string,
    private readonly file: FileHandle,
    private readonly alignment: number,
  ) {}

  /** Writes `header`, and lets `fill` add tensors. The header and each tensor are padded to `alignment`. */
  static async write(
    path: string,
    { header = new Uint8Array(), alignment }: { header?: Uint8Array; alignment: number },
    fill: (file: TensorFile) => Promise<void>,
  ): Promise<TensorFile> {
    const tensors = new TensorFile(path, await open(path, "w"), alignment);
    try {
      await tensors.#append([header]);
      await fill(tensors);
      return tensors;
    } finally {
      await tensors.file.close();
    }
  }

  /** Appends a tensor, whose parts are asked for one at a time. */
  async add(
    name: string,
    parts: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
  ): Promise<{ offset: number; length: number }> {
    const offset = this.#size;
    const written = await this.#append(parts);
    this.#written.set(name, written);
    return { offset, length: written.length };
  }

  /** Throws unless `places` are those of all the tensors, and hold the bytes that were written. */
  async check(places: readonly Place[]): Promise<void> {
    if (places.length !== this.#written.size) throw misread(`the list of tensors in ${basename(this.path)}`);
    for (const { name, offset } of places) {
      const { length = 1, checksum } = this.#written.get(name) ?? {};
      let found = 0;
      const range = { start: offset, end: offset + length - 1, highWaterMark: 2 ** 20 };
      for await (const chunk of createReadStream(this.path, range)) found = crc32(chunk, found);
      if (found !== checksum) throw misread(`${name} in ${basename(this.path)}`);
    }
  }

  async #append(parts: Iterable<Uint8Array> | AsyncIterable<Uint8Array>) {
    let [length, checksum] = [0, 0];
    for await (const bytes of parts) {
      await this.file.writeFile(bytes);
      length += bytes.length;
      checksum = crc32(bytes, checksum);
    }
    const padded = roundUp(length, this.alignment);
    await this.file.writeFile(new Uint8Array(padded - length));
    this.#size += padded;
    return { length, checksum };
  }
}
