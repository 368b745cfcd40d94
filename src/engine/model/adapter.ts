/** A LoRA adapter on a device: every matrix in one flat fp32 tensor, so that the optimiser sees a single vector. */
import { z } from "zod";
import { sum } from "../../support/numbers.js";
import { randomStream } from "../../support/random.js";
import type { Device } from "../device/device.js";
import { allocate, type Layout, layOut, layoutBytes, readFloats } from "../device/memory.js";
import type { Quantisation, Tensor } from "../device/tensor.js";
import { LINEARS, type LinearName, perLinear, stackOf } from "./linears.js";
import {
  type AdapterWeights,
  type Architecture,
  type LoraShape,
  PROJECTIONS,
  type Projection,
  projectionName,
  projectionShape,
  shapeOf,
} from "./types.js";

export const loraSettings = z
  .strictObject({
    rank: z.int().min(1).max(256).default(16).describe("The rank of each update."),
    alpha: z
      .number()
      .positive()
      .nullable()
      .default(null)
      .describe("Updates are scaled by alpha / rank. null is twice the rank."),
    target_modules: z
      .array(z.enum(PROJECTIONS))
      .min(1)
      .default([...PROJECTIONS])
      .describe("The projections that get an adapter."),
  })
  .prefault({});

export function loraShapeOf({ rank, alpha, target_modules }: z.output<typeof loraSettings>): LoraShape {
  return { rank, alpha: alpha ?? 2 * rank, targets: PROJECTIONS.filter((name) => target_modules.includes(name)) };
}

export function trainableParameters(architecture: Architecture, { rank, targets }: LoraShape): number {
  const shapes = targets.map((target) => projectionShape(architecture, target));
  return architecture.layers * rank * sum(shapes.map(({ rows, cols }) => rows + cols));
}

/** A new adapter, as PEFT starts one: A is uniform within ±1/√inputs, and B is zero, so the model is unchanged. */
export function initialAdapter(architecture: Architecture, shape: LoraShape, seed: number): AdapterWeights {
  const matrices: AdapterWeights["matrices"] = new Map();
  for (let layer = 0; layer < architecture.layers; layer++) {
    for (const target of shape.targets) {
      const { rows, cols } = projectionShape(architecture, target);
      const random = randomStream([seed, "lora", layer, target]);
      const a = new Float32Array(shape.rank * cols).map(() => (2 * random() - 1) / Math.sqrt(cols));
      matrices.set(projectionName(layer, target), { a, b: new Float32Array(rows * shape.rank) });
    }
  }
  return { ...shape, matrices };
}

/** The adapters of one stacked product, laid out as the `linear` op takes them. */
export interface StackAdapter {
  down: Tensor;
  parts: { projection: Projection; column: number; up: Tensor }[];
}
export type LayerAdapter = Record<LinearName, StackAdapter | undefined>;

export function adaptedParts(architecture: Architecture, name: LinearName, shape: LoraShape) {
  return stackOf(architecture, name).parts.filter(({ projection }) => shape.targets.includes(projection));
}

export function adapterLayout(architecture: Architecture, shape: LoraShape): Layout<LayerAdapter[]> {
  return (place) =>
    Array.from({ length: architecture.layers }, () =>
      perLinear((name) => {
        const parts = adaptedParts(architecture, name, shape);
        if (parts.length === 0) return undefined;
        return {
          down: place({ dtype: "f32", rows: stackOf(architecture, name).cols, cols: shape.rank * parts.length }),
          parts: parts.map(({ projection, first, rows }) => ({
            projection,
            column: first,
            up: place({ dtype: "f32", rows: shape.rank, cols: rows }),
          })),
        };
      }),
    );
}

interface Strided {
  values: Float32Array;
  stride: number;
}

function copyTransposed(to: Strided, from: Strided, rows: number, cols: number): void {
  for (let i = 0; i < rows; i++) {
    for (let j = 0; j < cols; j++) to.values[j * to.stride + i] = from.values[i * from.stride + j]!;
  }
}

export class Adapter {
  readonly shape: LoraShape;
  readonly layers: LayerAdapter[];
  /** Every value, with zeros in the gaps between matrices. */
  readonly flat: Tensor;

  /** An adapter of zeros. Gradients and optimiser state have this layout too. */
  constructor(
    readonly device: Device,
    readonly architecture: Architecture,
    shape: LoraShape,
    readonly trainedOn?: Quantisation,
  ) {
    this.shape = shapeOf(shape);
    const layout = adapterLayout(architecture, this.shape);
    const { tensors, buffer } = allocate(device, (place) =>
      place({ dtype: "f32", rows: 1, cols: layoutBytes(layout) / 4 }),
    );
    this.flat = tensors;
    this.layers = layOut(buffer, layout).tensors;
  }

  /** Where a layer's values lie. They move a layer at a time, so the host never holds a second copy of them all. */
  #span(index: number): Tensor {
    const cols = this.flat.cols / this.layers.length;
    return { ...this.flat, offset: 4 * cols * index, cols };
  }

  /** Visits each projection's Aᵀ `[cols, rank]` and Bᵀ `[rank, rows]` inside a host copy of one layer's span. */
  #visit(
    index: number,
    span: Float32Array,
    visit: (name: string, down: Strided, up: Strided, rows: number, cols: number) => void,
  ) {
    const at = (tensor: Tensor, column = 0) => ({
      values: span.subarray(tensor.offset / 4 - span.length * index + column),
      stride: tensor.cols,
    });
    for (const stack of LINEARS.flatMap((name) => this.layers[index]![name] ?? [])) {
      stack.parts.forEach(({ projection, up }, part) => {
        const down = at(stack.down, part * this.shape.rank);
        visit(projectionName(index, projection), down, at(up), up.cols, stack.down.rows);
      });
    }
  }

  /** `weights` must have this adapter's rank and targets. If a sampler has it, write in a turn at the workspace. */
  async write(weights: AdapterWeights): Promise<void> {
    const { rank } = this.shape;
    const span = new Float32Array(this.#span(0).cols);
    for (const index of this.layers.keys()) {
      this.#visit(index, span, (name, down, up, rows, cols) => {
        const { a, b } = weights.matrices.get(name) ?? {};
        if (a?.length !== rank * cols || b?.length !== rows * rank)
          throw new Error(`The adapter's ${name} has the wrong size.`);
        copyTransposed(down, { values: a, stride: cols }, rank, cols);
        copyTransposed(up, { values: b, stride: rank }, rows, rank);
      });
      await this.device.write(this.#span(index), span);
    }
  }

  /** No update may run until it is done. */
  async read(): Promise<AdapterWeights> {
    const { rank } = this.shape;
    const matrices: AdapterWeights["matrices"] = new Map();
    for (const index of this.layers.keys()) {
      this.#visit(index, await readFloats(this.device, this.#span(index)), (name, down, up, rows, cols) => {
        const [a, b] = [new Float32Array(rank * cols), new Float32Array(rows * rank)];
        copyTransposed({ values: a, stride: cols }, down, cols, rank);
        copyTransposed({ values: b, stride: rank }, up, rank, rows);
        matrices.set(name, { a, b });
      });
    }
    const { trainedOn } = this;
    return { ...this.shape, matrices, ...(trainedOn && { trainedOn }) };
  }

  free(): void {
    this.device.free(this.flat.buffer);
  }
}
