/** What the engine needs to know of a model and an adapter, whatever files they came from. */
import type { Quantisation } from "../device/tensor.js";

export interface Architecture {
  family: "llama" | "qwen2" | "qwen3";
  layers: number;
  hidden: number;
  intermediate: number;
  heads: number;
  kvHeads: number;
  headDim: number;
  vocab: number;
  maxPositions: number;
  normEps: number;
  tiedEmbeddings: boolean;
  /** Whether each query and key head is RMS-normalised before RoPE. */
  qkNorm: boolean;
  /** The projections that have a bias. */
  biases: readonly Projection[];
  /** `headDim / 2` radians per position, with any RoPE scaling applied. */
  ropeFrequencies: Float32Array;
}

export const PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"] as const;
export type Projection = (typeof PROJECTIONS)[number];

/** The rows (outputs) and columns (inputs) of a projection's weight. */
export function projectionShape(architecture: Architecture, projection: Projection): { rows: number; cols: number } {
  const { hidden, intermediate, heads, kvHeads, headDim } = architecture;
  switch (projection) {
    case "q_proj":
      return { rows: heads * headDim, cols: hidden };
    case "k_proj":
    case "v_proj":
      return { rows: kvHeads * headDim, cols: hidden };
    case "o_proj":
      return { rows: hidden, cols: heads * headDim };
    case "gate_proj":
    case "up_proj":
      return { rows: intermediate, cols: hidden };
    case "down_proj":
      return { rows: hidden, cols: intermediate };
  }
}

/** A projection's name in `transformers`, such as `model.layers.0.self_attn.q_proj`. */
export function projectionName(layer: number, projection: Projection): string {
  const block = PROJECTIONS.indexOf(projection) < 4 ? "self_attn" : "mlp";
  return `model.layers.${layer}.${block}.${projection}`;
}

/** Row-major numbers as a file stores them. bf16 and fp16 values are their bits. */
export type StoredValues = { dtype: "bf16" | "f16"; data: Uint16Array } | { dtype: "f32"; data: Float32Array };

/** A model's tensors, by their names in `transformers`. */
export interface TensorSource {
  /** A whole tensor, or `count` rows of a matrix from row `first`. */
  read(name: string, rows?: { first: number; count: number }): Promise<StoredValues>;
}

/** A model whose tensors are known to be present, whole, and of the shapes that its architecture gives. */
export interface ModelSource {
  architecture: Architecture;
  tensors: TensorSource;
  /** Every token that ends a reply. */
  stopTokens: readonly number[];
}

export interface LoraShape {
  rank: number;
  /** The update is scaled by `alpha / rank`. */
  alpha: number;
  targets: readonly Projection[];
}

/** An adapter's shape alone, which does not keep its matrices alive. */
export function shapeOf({ rank, alpha, targets }: LoraShape): LoraShape {
  return { rank, alpha, targets };
}

/** An adapter in host memory, laid out as PEFT does. */
export interface AdapterWeights extends LoraShape {
  /** By `projectionName`, for every layer and target: `a` is `[rank, cols]` and `b` is `[rows, rank]`. */
  matrices: Map<string, { a: Float32Array; b: Float32Array }>;
  /** The form of the base's weights in training, if they were quantised. */
  trainedOn?: Quantisation;
}
