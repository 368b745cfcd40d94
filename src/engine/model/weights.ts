/** The frozen base model on a device. Nothing writes to it after loading. */

import { fromBf16, fromF16 } from "../../support/floats.js";
import type { Device } from "../device/device.js";
import { allocate, type Layout } from "../device/memory.js";
import type { Precision } from "../device/open.js";
import { byteSize, type Quantisation, type Tensor } from "../device/tensor.js";
import { LINEARS, type LinearName, perLinear, stackOf } from "./linears.js";
import { type Architecture, type ModelSource, projectionName, type StoredValues } from "./types.js";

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

export interface LayerWeights {
  attentionGain: Tensor;
  mlpGain: Tensor;
  headGains?: Tensor;
  linears: Record<LinearName, { weight: Tensor; bias?: Tensor }>;
}

export interface Weights {
  embedding: Tensor;
  layers: LayerWeights[];
  finalGain: Tensor;
  head: Tensor;
  ropeTable: Tensor;
  /** Room for any one expanded weight, if the model `expands`. */
  room?: Tensor;
}

export interface Model extends ModelShape {
  device: Device;
  weights: Weights;
}

export function weightsLayout({ architecture, dtype, positions, quantised, expands }: ModelShape): Layout<Weights> {
  const { hidden, vocab, headDim } = architecture;
  const stacks = LINEARS.map((name) => {
    const { rows, cols } = stackOf(architecture, name);
    return { dtype, rows, cols, packed: true };
  });
  const largest = stacks.reduce((most, each) => (byteSize(each) > byteSize(most) ? each : most));
  return (place) => {
    const floats = (rows: number, cols: number) => place({ dtype: "f32", rows, cols });
    const packed = (rows: number, cols: number, quantised?: Quantisation) =>
      place({ dtype, rows, cols, packed: true, quantised });
    const embedding = packed(vocab, hidden);
    const layers = Array.from({ length: architecture.layers }, () => ({
      attentionGain: floats(1, hidden),
      mlpGain: floats(1, hidden),
      headGains: architecture.qkNorm ? floats(2, headDim) : undefined,
      linears: perLinear((name) => {
        const { rows, cols, parts } = stackOf(architecture, name);
        const biased = parts.some(({ projection }) => architecture.biases.includes(projection));
        return { weight: packed(rows, cols, quantised), bias: biased ? floats(1, rows) : undefined };
      }),
    }));
    const head = architecture.tiedEmbeddings ? embedding : packed(vocab, hidden);
    const room = expands ? place(largest) : undefined;
    return { embedding, layers, finalGain: floats(1, hidden), head, ropeTable: floats(positions, headDim), room };
  };
}

/** Angles are rounded to fp32 before the cosine, as `transformers` rounds them. */
function ropeTable({ architecture: { ropeFrequencies, headDim }, positions }: ModelShape): Float32Array {
  const table = new Float32Array(positions * headDim);
  for (let position = 0; position < positions; position++) {
    ropeFrequencies.forEach((frequency, i) => {
      const angle = Math.fround(position * frequency);
      table[position * headDim + i] = Math.cos(angle);
      table[position * headDim + headDim / 2 + i] = Math.sin(angle);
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

  async vector(name: string, to: Tensor, first = 0): Promise<void> {
    const values = floatsOf(await this.source.tensors.read(name));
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

  async finish(): Promise<void> {
    await this.#packing;
    this.device.free(this.#staging);
  }
}

export async function loadModel(device: Device, source: ModelSource, shape: ModelShape): Promise<Model> {
  const { architecture } = shape;
  const weights = allocate(device, weightsLayout(shape)).tensors;
  const load = new Loader(device, source);
  await load.vector("model.norm.weight", weights.finalGain);
  await device.write(weights.ropeTable, ropeTable(shape));
  await load.matrix("model.embed_tokens.weight", weights.embedding);
  if (!architecture.tiedEmbeddings) await load.matrix("lm_head.weight", weights.head);
  for (const [index, layer] of weights.layers.entries()) {
    const prefix = `model.layers.${index}`;
    await load.vector(`${prefix}.input_layernorm.weight`, layer.attentionGain);
    await load.vector(`${prefix}.post_attention_layernorm.weight`, layer.mlpGain);
    if (layer.headGains) {
      await load.vector(`${prefix}.self_attn.q_norm.weight`, layer.headGains);
      await load.vector(`${prefix}.self_attn.k_norm.weight`, layer.headGains, architecture.headDim);
    }
    for (const linear of LINEARS) {
      const { weight, bias } = layer.linears[linear];
      for (const { projection, first, rows } of stackOf(architecture, linear).parts) {
        const name = projectionName(index, projection);
        if (bias && architecture.biases.includes(projection)) await load.vector(`${name}.bias`, bias, first);
        await load.matrix(`${name}.weight`, weight, first, rows);
      }
    }
  }
  await load.finish();
  return { ...shape, device, weights };
}
