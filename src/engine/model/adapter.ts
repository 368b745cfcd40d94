/** A LoRA adapter on a device: every matrix in one flat fp32 tensor, so that the optimiser sees a single vector. */
import { z } from "zod";
import { InputError } from "../../support/errors.js";
import { largest, sum } from "../../support/numbers.js";
import { randomStream } from "../../support/random.js";
import type { Device } from "../device/device.js";
import { allocate, type Layout, layOut, layoutBytes, readFloats } from "../device/memory.js";
import type { Quantisation, Tensor } from "../device/tensor.js";
import { adaptedParts, adaptedProjections, blocksOf, projectionsOf, stackOf, targetOf, targetsOf } from "./parts.js";
import { type AdapterWeights, type Architecture, type LoraShape, shapeOf } from "./types.js";

export const loraSettings = z
  .strictObject({
    rank: z
      .int()
      .min(1)
      .max(256)
      .default(16)
      .describe("The rank of the adapter's matrices. A higher rank trains more parameters."),
    alpha: z
      .number()
      .positive()
      .nullable()
      .default(null)
      .describe("The adapter's output is scaled by alpha / rank. null is twice the rank."),
    target_modules: z
      .array(z.string().regex(/^\w{1,64}$/, "expected a projection's name, such as q_proj"))
      .min(1)
      .nullable()
      .default(null)
      .describe("The projections to adapt, such as q_proj. null is all projections of each layer."),
  })
  .prefault({});

export function loraShapeOf(architecture: Architecture, settings: z.output<typeof loraSettings>): LoraShape {
  const { rank, alpha, target_modules: named } = settings;
  const known = targetsOf(architecture);
  const unknown = named?.find((name) => !known.includes(name));
  if (unknown) {
    throw new InputError(
      `lora.target_modules has "${unknown}", and this model's projections are ${known.join(", ")}. ` +
        "Name only those, or leave the key out.",
    );
  }
  const usual = projectionsOf(architecture).flatMap(({ name, isOptional }) => (isOptional ? [] : targetOf(name)));
  return { rank, alpha: alpha ?? 2 * rank, targets: known.filter((name) => (named ?? usual).includes(name)) };
}

export function trainableParameters(architecture: Architecture, shape: LoraShape): number {
  return shape.rank * sum(adaptedProjections(architecture, shape).map(({ rows, cols }) => rows + cols));
}

/** A new adapter, as PEFT starts one: A is uniform within ±1/√inputs, and B is zero, so the model is unchanged. */
export function initialAdapter(architecture: Architecture, shape: LoraShape, seed: number): AdapterWeights {
  const matrices: AdapterWeights["matrices"] = new Map();
  for (const { name, rows, cols, layer } of adaptedProjections(architecture, shape)) {
    const random = randomStream([seed, "lora", layer, targetOf(name)]);
    const a = new Float32Array(shape.rank * cols).map(() => (2 * random() - 1) / Math.sqrt(cols));
    matrices.set(name, { a, b: new Float32Array(rows * shape.rank) });
  }
  return { ...shape, matrices };
}

/** The adapters of one stacked product, laid out as the `linear` op takes them. */
export interface StackAdapter {
  down: Tensor;
  parts: { name: string; column: number; up: Tensor }[];
}
/** By the name of each product that has any. */
export type BlockAdapter = Record<string, StackAdapter>;

export function adapterLayout(architecture: Architecture, shape: LoraShape): Layout<BlockAdapter[]> {
  return (place) =>
    blocksOf(architecture).map(({ products }) => {
      const stacks: BlockAdapter = {};
      for (const [product, projections] of Object.entries(products)) {
        const parts = adaptedParts(projections, shape);
        if (parts.length === 0) continue;
        stacks[product] = {
          down: place({ dtype: "f32", rows: stackOf(projections).cols, cols: shape.rank * parts.length }),
          parts: parts.map(({ name, first, rows }) => ({
            name,
            column: first,
            up: place({ dtype: "f32", rows: shape.rank, cols: rows }),
          })),
        };
      }
      return stacks;
    });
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
  /** In the order of `blocksOf`. */
  readonly blocks: BlockAdapter[];
  /** Every value, with zeros in the gaps between matrices. */
  readonly flat: Tensor;
  /** Whatever changes the values adds to this, so that nothing computed from them is used afterwards. */
  version = 0;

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
    this.blocks = layOut(buffer, layout).tensors;
  }

  /** Where each block's values lie. They move a block at a time, so the host never holds a second copy of them all. */
  #spans(): { stacks: StackAdapter[]; span: Tensor }[] {
    const adapted = this.blocks.map((block) => Object.values(block)).filter((stacks) => stacks.length > 0);
    const starts = [...adapted.map(([first]) => first!.down.offset), 4 * this.flat.cols];
    return adapted.map((stacks, i) => ({
      stacks,
      span: { ...this.flat, offset: starts[i]!, cols: (starts[i + 1]! - starts[i]!) / 4 },
    }));
  }

  /** Visits each projection's Aᵀ `[cols, rank]` and Bᵀ `[rank, rows]` inside a host copy of one block's span. */
  #visit(
    stacks: readonly StackAdapter[],
    values: Float32Array,
    visit: (name: string, down: Strided, up: Strided, rows: number, cols: number) => void,
  ) {
    const at = (tensor: Tensor, column = 0) => ({
      values: values.subarray((tensor.offset - stacks[0]!.down.offset) / 4 + column),
      stride: tensor.cols,
    });
    for (const { down, parts } of stacks) {
      for (const [part, { name, up }] of parts.entries())
        visit(name, at(down, part * this.shape.rank), at(up), up.cols, down.rows);
    }
  }

  /** `weights` must have this adapter's rank and targets. If a sampler has it, write in a turn at the workspace. */
  async write(weights: AdapterWeights): Promise<void> {
    this.version++;
    const { rank } = this.shape;
    const spans = this.#spans();
    const room = new Float32Array(largest(spans.map(({ span }) => span.cols)));
    for (const { stacks, span } of spans) {
      const values = room.subarray(0, span.cols).fill(0);
      this.#visit(stacks, values, (name, down, up, rows, cols) => {
        const { a, b } = weights.matrices.get(name) ?? {};
        if (a?.length !== rank * cols || b?.length !== rows * rank)
          throw new Error(`The adapter's ${name} has the wrong size.`);
        copyTransposed(down, { values: a, stride: cols }, rank, cols);
        copyTransposed(up, { values: b, stride: rank }, rows, rank);
      });
      await this.device.write(span, values);
    }
  }

  /** No update may run until it is done. */
  async read(): Promise<AdapterWeights> {
    const { rank } = this.shape;
    const matrices: AdapterWeights["matrices"] = new Map();
    for (const { stacks, span } of this.#spans()) {
      this.#visit(stacks, await readFloats(this.device, span), (name, down, up, rows, cols) => {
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
