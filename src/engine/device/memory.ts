/** Lays tensors out in buffers. The same function gives a layout and, by a dry run, its size. */
import { fromBf16 } from "../../support/floats.js";
import { roundUp } from "../../support/numbers.js";
import type { Device } from "./device.js";
import { byteSize, type Shape, type Tensor } from "./tensor.js";

export type Place = (shape: Shape) => Tensor;
export type Layout<T> = (place: Place) => T;

/** Places a layout's tensors one after another from the start of `buffer`. */
export function layOut<T>(buffer: number, layout: Layout<T>): { tensors: T; bytes: number } {
  let bytes = 0;
  const tensors = layout((shape) => {
    const offset = bytes;
    bytes += roundUp(byteSize(shape), 256);
    return { ...shape, buffer, offset };
  });
  return { tensors, bytes };
}

export function layoutBytes(layout: Layout<unknown>): number {
  return layOut(0, layout).bytes;
}

/** Gives a layout a buffer of its own, full of zeros. */
export function allocate<T>(device: Device, layout: Layout<T>): { tensors: T; bytes: number; buffer: number } {
  const buffer = device.allocate(Math.max(1, layoutBytes(layout)));
  return { ...layOut(buffer, layout), buffer };
}

export async function readFloats(device: Device, tensor: Tensor): Promise<Float32Array> {
  const bytes = await device.read(tensor, byteSize(tensor));
  return tensor.dtype === "bf16" ? fromBf16(new Uint16Array(bytes)) : new Float32Array(bytes);
}

type Views<T> = { [Name in keyof T]: T[Name] extends { dtype: "f32" } ? Float32Array : Int32Array };
type SmallShapes = Record<string, Shape & { dtype: "f32" | "i32" }>;

/** Small tensors that change every step, with a copy on the host, so that one transfer moves them all. */
export class Mirror<Shapes extends SmallShapes> {
  readonly tensors: Record<keyof Shapes, Tensor>;
  readonly host: Views<Shapes>;
  readonly #start: { buffer: number; offset: number };
  readonly #bytes: Uint8Array<ArrayBuffer>;

  static layout<Shapes extends SmallShapes>(shapes: Shapes): Layout<Record<keyof Shapes, Tensor>> {
    return (place) =>
      Object.fromEntries(Object.entries(shapes).map(([name, shape]) => [name, place(shape)])) as Record<
        keyof Shapes,
        Tensor
      >;
  }

  constructor(
    readonly device: Device,
    shapes: Shapes,
  ) {
    const { tensors, bytes, buffer } = allocate(device, Mirror.layout(shapes));
    this.tensors = tensors;
    this.#start = { buffer, offset: 0 };
    this.#bytes = new Uint8Array(bytes);
    const view = ({ dtype, offset, rows, cols }: Tensor) =>
      new (dtype === "f32" ? Float32Array : Int32Array)(this.#bytes.buffer, offset, rows * cols);
    this.host = Object.fromEntries(Object.entries(tensors).map(([name, t]) => [name, view(t)])) as Views<Shapes>;
  }

  /** Writes the tensors from `first` on, or all. */
  upload(first?: keyof Shapes): Promise<void> {
    const to = this.#placeOf(first);
    return this.device.write(to, this.#bytes.subarray(to.offset));
  }

  /** Reads the tensors from `first` on, or all. */
  async download(first?: keyof Shapes): Promise<void> {
    const { buffer, offset } = this.#placeOf(first);
    this.#bytes.set(new Uint8Array(await this.device.read({ buffer, offset }, this.#bytes.length - offset)), offset);
  }

  free(): void {
    this.device.free(this.#start.buffer);
  }

  #placeOf(first: keyof Shapes | undefined): { buffer: number; offset: number } {
    const { buffer, offset } = first === undefined ? this.#start : this.tensors[first];
    return { buffer, offset };
  }
}
