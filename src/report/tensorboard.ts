/** Scalars in TensorBoard's event format: TFRecord frames around `Event` protocol buffers. */
import { appendFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import crc32c from "crc-32/crc32c.js";
import protobuf from "protobufjs/minimal.js";

const VARINT = 0;
const FIXED64 = 1;
const BYTES = 2;
const FIXED32 = 5;
const tag = (field: number, wireType: number) => (field << 3) | wireType;

function withChecksum(data: Uint8Array): Buffer {
  const crc = crc32c.buf(data);
  const masked = Buffer.alloc(4);
  masked.writeUInt32LE((((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0);
  return Buffer.concat([data, masked]);
}

export class TensorBoardWriter {
  readonly #path: string;

  constructor(dir: string) {
    mkdirSync(dir, { recursive: true });
    this.#path = join(dir, `events.out.tfevents.${Date.now()}.rl-train`);
    this.#append((event) => event.uint32(tag(3, BYTES)).string("brain.Event:2"));
  }

  scalars(step: number, values: Record<string, number>): void {
    this.#append((event) => {
      event.uint32(tag(2, VARINT)).int64(step);
      event.uint32(tag(5, BYTES)).fork();
      for (const [name, value] of Object.entries(values)) {
        event.uint32(tag(1, BYTES)).fork();
        event.uint32(tag(1, BYTES)).string(name).uint32(tag(2, FIXED32)).float(value).ldelim();
      }
      event.ldelim();
    });
  }

  #append(fill: (event: protobuf.Writer) => void): void {
    const event = protobuf.Writer.create()
      .uint32(tag(1, FIXED64))
      .double(Date.now() / 1000);
    fill(event);
    const data = event.finish();
    const length = Buffer.alloc(8);
    length.writeBigUInt64LE(BigInt(data.length));
    appendFileSync(this.#path, Buffer.concat([withChecksum(length), withChecksum(data)]));
  }
}
