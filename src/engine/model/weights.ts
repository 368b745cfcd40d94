/** The frozen base model on a device. Nothing writes to it after loading. */

import { isDeepStrictEqual } from "node:util";
import { fromBf16, fromF16 } from "../../support/floats.js";
import { sum } from "../../support/numbers.js";
import type { Device } from "../device/device.js";
import { allocate, type Layout } from "../device/memory.js";
import type { Precision } from "../device/open.js";
import { byteSize, type Quantisation, type Tensor } from "../device/tensor.js";
import { blocksOf, mapValues, sizeOf, stackOf } from "./parts.js";
import {
  type Architecture,
  type Block,
  EMBEDDING,
  HEAD,
  type ModelSource,
  type Rope,
  type StoredValues,
  type Vector,
} from "./types.js";

/** The sizes and types that every layout starts from. */
export interface ModelShape {
  architecture: Architecture;
  /** The type of weights and activations. */
  dtype: "bf16" | "f32";
  /** The longest sequence. */
  positions: number;
  /** The form of the projections' weights, if they are quantised. The embedding and the head never are. */
  quantised?: Quantisation;
  /** Whether a quantised weight is expanded into memory before each product, as a GPU needs. */
  expands?: boolean;
}

export function precisionOf({ dtype, quantised }: ModelShape): Precision {
  return quantised ?? (dtype === "f32" ? "fp32" : dtype);
}

/** The tensors of a `Block`, under the same names. */
export interface BlockWeights {
  norm?: Tensor;
  postNorm?: Tensor;
  /** Set on loading. */
  streamScale?: number;
  embedding?: Tensor;
  products: Record<string, { weight: Tensor; bias?: Tensor }>;
  vectors: Record<string, Tensor>;
  /** Blocks that rotate alike share one table. */
  rope?: Tensor;
}

export interface Weights {
  embedding: Tensor;
  /** In the order of `blocksOf`. */
  blocks: BlockWeights[];
  finalNorm: Tensor;
  head: Tensor;
  ropeTables: { rope: Rope; table: Tensor }[];
  /** Room for any one expanded weight, if the model `expands`. */
  room?: Tensor;
}

export interface Model extends ModelShape {
  device: Device;
  weights: Weights;
}

export function weightsLayout({ architecture, dtype, positions, quantised, expands }: ModelShape): Layout<Weights> {
  const { hidden, vocab } = architecture;
  const stacks = blocksOf(architecture)
    .flatMap(({ products }) => Object.values(products).map(stackOf))
    .map(({ rows, cols }) => ({ dtype, rows, cols, packed: true }));
  const largest = stacks.reduce((most, each) => (byteSize(each) > byteSize(most) ? each : most));
  return (place) => {
    const floats = (rows: number, cols: number) => place({ dtype: "f32", rows, cols });
    const packed = (rows: number, cols: number, quantised?: Quantisation) =>
      place({ dtype, rows, cols, packed: true, quantised });
    const ropeTables: Weights["ropeTables"] = [];
    const tableOf = (rope: Rope) => {
      const known = ropeTables.find((each) => isDeepStrictEqual(each.rope, rope));
      if (!known) ropeTables.push({ rope, table: floats(positions, 2 * rope.frequencies.length) });
      return (known ?? ropeTables.at(-1)!).table;
    };
    const embedding = packed(vocab, hidden);
    const blocks = blocksOf(architecture).map(
      (block): BlockWeights => ({
        norm: block.norm && floats(1, hidden),
        postNorm: block.postNorm && floats(1, hidden),
        embedding: block.embedding && packed(vocab, block.embedding.cols),
        vectors: mapValues(block.vectors ?? {}, (vectors) => {
          const cols = vectors[0]!.isTransposed ? vectors[0]!.shape[0]! : sizeOf(vectors[0]!);
          return floats(sum(vectors.map(sizeOf)) / cols, cols);
        }),
        products: mapValues(block.products, (projections) => {
          const { rows, cols } = stackOf(projections);
          const biased = projections.some(({ bias }) => bias);
          return { weight: packed(rows, cols, quantised), bias: biased ? floats(1, rows) : undefined };
        }),
        rope: block.rope && tableOf(block.rope),
      }),
    );
    const head = architecture.tiedEmbeddings ? embedding : packed(vocab, hidden);
    const room = expands ? place(largest) : undefined;
    return { embedding, blocks, finalNorm: floats(1, hidden), head, ropeTables, room };
  };
}

/** Angles are rounded to fp32 before the cosine, as `transformers` rounds them. */
function ropeTable({ frequencies, factor }: Rope, positions: number): Float32Array {
  const pairs = frequencies.length;
  const table = new Float32Array(positions * 2 * pairs);
  for (let position = 0; position < positions; position++) {
    frequencies.forEach((frequency, i) => {
      const angle = Math.fround(position * frequency);
      table[2 * position * pairs + i] = factor * Math.cos(angle);
      table[(2 * position + 1) * pairs + i] = factor * Math.sin(angle);
    });
  }
  return table;
}

function floatsOf(values: StoredValues): Float32Array {
  return values.dtype === "f32" ? values.data : (values.dtype === "bf16" ? fromBf16 : fromF16)(values.data);
}

/** Weights pass through the host this many at a time, so loading needs little more memory than the loaded model. */
const PIECE_VALUES = 1 << 20;
export const STAGING_BYTES = PIECE_VALUES * 4;

class Loader {
  readonly #staging: number;
  /** The device packs one piece while the next is read. */
  #packing: Promise<unknown> = Promise.resolve();

  constructor(
    readonly device: Device,
    readonly source: ModelSource,
  ) {
    this.#staging = device.allocate(STAGING_BYTES);
  }

  async vector(
    { name, plus = 0, times = 1, isTransposed }: Omit<Vector, "shape">,
    to: Tensor,
    first = 0,
  ): Promise<void> {
    const stored = floatsOf(await this.source.tensors.read(name));
    const from = (i: number) => (isTransposed ? (i % to.cols) * to.rows + Math.floor(i / to.cols) : i);
    const values = stored.map((_, i) => (stored[from(i)]! + plus) * times);
    await this.device.write({ buffer: to.buffer, offset: to.offset + first * 4 }, values);
  }

  async matrix(name: string, weight: Tensor, firstRow = 0, rows = weight.rows): Promise<void> {
    const { device } = this;
    const step = Math.floor(PIECE_VALUES / weight.cols);
    for (let first = 0; first < rows; first += step) {
      const count = Math.min(step, rows - first);
      const [values] = await Promise.all([this.source.tensors.read(name, { first, count }), this.#packing]);
      const dtype = values.dtype === "bf16" ? "bf16" : "f32";
      const source: Tensor = { buffer: this.#staging, offset: 0, dtype, rows: count, cols: weight.cols };
      const op = weight.quantised ? "quantise" : "pack";
      const program = device.compile([{ op, source, weight, firstRow: firstRow + first }], "load");
      const written = device.write(source, dtype === "bf16" ? values.data : floatsOf(values));
      this.#packing = Promise.all([written, device.run(program)]);
      // It is waited for later, and may fail before then.
      this.#packing.catch(() => {});
      device.free(program);
    }
  }

  async block(block: Block, weights: BlockWeights): Promise<void> {
    const { norm, postNorm, streamScale, embedding } = block;
    if (norm) await this.vector(norm, weights.norm!);
    if (postNorm) await this.vector(postNorm, weights.postNorm!);
    if (streamScale) weights.streamScale = floatsOf(await this.source.tensors.read(streamScale.name))[0];
    if (embedding) await this.matrix(embedding.name, weights.embedding!);
    for (const [name, vectors] of Object.entries(block.vectors ?? {})) {
      const to = weights.vectors[name]!;
      for (const [row, vector] of vectors.entries()) await this.vector(vector, to, row * to.cols);
    }
    for (const [product, projections] of Object.entries(block.products)) {
      const { weight, bias } = weights.products[product]!;
      for (const part of stackOf(projections).parts) {
        if (part.bias) await this.vector({ name: `${part.name}.bias` }, bias!, part.first);
        await this.matrix(`${part.name}.weight`, weight, part.first, part.rows);
      }
    }
  }

  async finish(): Promise<void> {
    await this.#packing;
    this.device.free(this.#staging);
  }
}

export async function loadModel(device: Device, source: ModelSource, shape: ModelShape): Promise<Model> {
  const { architecture } = shape;
  const weights = allocate(device, weightsLayout(shape)).tensors;
  const load = new Loader(device, source);
  await load.vector(architecture.finalNorm, weights.finalNorm);
  for (const { rope, table } of weights.ropeTables) await device.write(table, ropeTable(rope, shape.positions));
  await load.matrix(EMBEDDING, weights.embedding);
  if (!architecture.tiedEmbeddings) await load.matrix(HEAD, weights.head);
  for (const [index, block] of blocksOf(architecture).entries()) await load.block(block, weights.blocks[index]!);
  await load.finish();
  return { ...shape, device, weights };
}
