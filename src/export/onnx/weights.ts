/** A model's weights as a graph's external tensors, and the two operations that read a matrix. */
import type { TensorLayout } from "../../engine/model/files/safetensors.js";
import { bytesOf, widen } from "../../engine/model/files/values.js";
import type { Draft } from "../format.js";
import { fitsInt8, INT8_GROUP, type WeightType } from "../rounding.js";
import type { TensorFile } from "../tensor-file.js";
import { ELEMENTS, type Element, type Graph } from "./proto.js";

/** ONNX Runtime's 8-bit weights are unsigned, and this stands for 0. */
const ZERO_POINT = 128;
/** Lets the runtime round each group of inputs to int8 too, as llama.cpp does. Otherwise it unpacks the matrix at every step. */
const INT8_ARITHMETIC = 4;

/** Matrices keep their rows, as safetensors has them, so a tied embedding stands once and nothing is transposed. */
export class GraphWeights {
  readonly #layouts: Map<string, TensorLayout>;

  constructor(
    private readonly graph: Graph,
    private readonly draft: Draft<WeightType>,
  ) {
    this.#layouts = new Map(draft.model.tensors.layouts.map((layout) => [layout.name, layout]));
  }

  /** Writes every tensor to `file`, which the graph will know as `location`. */
  async write(file: TensorFile, location: string): Promise<void> {
    const { weights } = this.draft;
    const add = async (
      name: string,
      element: Element,
      dims: readonly number[],
      parts: Parameters<TensorFile["add"]>[1],
    ) => this.graph.external(name, element, dims, { location, ...(await file.add(name, parts)) });
    async function* floats(layout: TensorLayout) {
      for await (const values of weights.blocks(layout, "f32")) yield bytesOf(values);
    }
    async function* bytes(layout: TensorLayout, scales: Uint8Array[]) {
      for await (const values of weights.blocks(layout, "int8")) {
        scales.push(bytesOf({ dtype: "f32", data: widen(values.scales) }));
        const unsigned = new Uint8Array(values.data.length);
        for (let i = 0; i < unsigned.length; i++) unsigned[i] = values.data[i]! + ZERO_POINT;
        yield unsigned;
      }
    }
    for (const [name, layout] of this.#layouts) {
      if (this.#isQuantized(name)) {
        const groups = [layout.shape[0]!, layout.shape[1]! / INT8_GROUP];
        const scales: Uint8Array[] = [];
        await add(name, "uint8", [...groups, INT8_GROUP], bytes(layout, scales));
        await add(`${name}.scales`, "float", groups, scales);
      } else {
        await add(name, "float", layout.shape, floats(layout));
      }
    }
  }

  /** `x·Wᵀ + bias` for `x [tokens, cols]`. `module` is the weight's name without `.weight`. */
  linear(x: string, module: string): string {
    const { graph } = this;
    const [weight, bias] = [`${module}.weight`, `${module}.bias`];
    const [N, K] = this.#layouts.get(weight)!.shape as [number, number];
    const product = this.#isQuantized(weight)
      ? graph.runtimeOp("MatMulNBits", [x, weight, `${weight}.scales`], {
          K,
          N,
          bits: 8,
          block_size: INT8_GROUP,
          accuracy_level: INT8_ARITHMETIC,
        })
      : graph.op("Gemm", [x, weight], { transB: 1 });
    return this.#layouts.has(bias) ? graph.op("Add", [product, bias]) : product;
  }

  /** The rows `ids [tokens]` of a module's weight, in fp32. */
  rows(ids: string, module: string): string {
    const { graph } = this;
    const weight = `${module}.weight`;
    const rows = graph.op("Gather", [weight, ids]);
    if (!this.#isQuantized(weight)) return rows;
    const signed = graph.op("Sub", [graph.op("Cast", [rows], { to: ELEMENTS.float }), graph.floats(ZERO_POINT)]);
    const scales = graph.op("Unsqueeze", [graph.op("Gather", [`${weight}.scales`, ids]), graph.ints([2])]);
    return graph.op("Flatten", [graph.op("Mul", [signed, scales])], { axis: 1 });
  }

  #isQuantized(name: string): boolean {
    return this.draft.dtype === "int8" && fitsInt8(this.#layouts.get(name)!.shape);
  }
}
