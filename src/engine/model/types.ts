/** What the engine needs to know of a model and an adapter, whatever files they came from. */
import type { Quantisation } from "../device/tensor.js";

/** A linear module of the checkpoint, which an adapter may target. Its tensors are `name.weight` and `name.bias`. */
export interface Projection {
  /** As in `transformers`, such as `model.layers.0.self_attn.q_proj`. */
  name: string;
  /** Its outputs and its inputs. */
  rows: number;
  cols: number;
  bias?: boolean;
  /** Whether it gets an adapter only if `target_modules` names it. */
  isOptional?: boolean;
}

/** A small tensor of the checkpoint, such as a norm's gains. It is held in fp32, as `(stored + plus) · times`. */
export interface Vector {
  name: string;
  shape: readonly number[];
  plus?: number;
  times?: number;
  /** Whether it is held as `[rest, shape[0]]`. It is then alone in its tensor. */
  isTransposed?: boolean;
}

export interface Rope {
  /** `rope_type` and `rope_theta` in the config. */
  type: string;
  theta: number;
  /** Radians per position for each pair that is rotated, with any scaling applied. */
  frequencies: readonly number[];
  /** Multiplies the cosines and the sines. */
  factor: number;
  /** The longest sequence that it serves. */
  maxPositions: number;
}

/**
 * A part of a layer that reads the residual stream and adds to it: a norm, products of the normalised stream, whatever
 * its kind does with them, and the product `out`. A block with no `out` adds nothing, and only serves later blocks. Each kind is a file in `blocks/`, and has more fields of its own.
 */
export interface Block {
  kind: string;
  /** As in `transformers`, such as `model.layers.0.self_attn`. */
  name: string;
  /** Without one, the products take the stream as it is. */
  norm?: Vector;
  /** What `out` gives is normalised by this, or else multiplied, before it is added. */
  postNorm?: Vector;
  multiplier?: number;
  /** One number, by which the stream is multiplied after the sum. */
  streamScale?: Vector;
  /** The matrix products, in the order in which they run. Each stacks its projections, in the order of its rows. */
  products: Readonly<Record<string, readonly Projection[]>>;
  /** The kind's other weights. Each is a tensor with a row for each of its vectors. */
  vectors?: Readonly<Record<string, readonly Vector[]>>;
  rope?: Rope;
  /** A tensor with a row for each token of the vocabulary. */
  embedding?: { name: string; cols: number };
}

/** Plain data, from which the passes, the cache, the memory plan, an adapter's matrices and the exports follow. */
export interface Architecture {
  /** The `model_type` of its text model. */
  family: string;
  hidden: number;
  vocab: number;
  maxPositions: number;
  normEps: number;
  tiedEmbeddings: boolean;
  /** Each layer is its blocks, in order. */
  layers: readonly (readonly Block[])[];
  finalNorm: Vector;
  /** Multiplies the embeddings. */
  embeddingScale?: number;
  /** The soft cap on the logits. */
  logitCap?: number;
  /** Modules that a checkpoint or an adapter may hold, and that nothing reads. */
  unused?: readonly string[];
  /** The `model_type` of the multimodal model that this is the text model of. Names here are those of a text model. */
  wrapper?: string;
  /** Whether `AutoModelForCausalLM` builds the text model alone from a multimodal checkpoint. */
  loadsAlone?: boolean;
}

export const EMBEDDING = "model.embed_tokens.weight";
export const HEAD = "lm_head.weight";

/** The targets of most families. */
export const PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"] as const;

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
  /** The last part of each adapted projection's name. */
  targets: readonly string[];
  /** The full names of projections that are left out all the same. */
  excluded?: readonly string[];
}

/** An adapter's shape alone, which does not keep its matrices alive. */
export function shapeOf({ rank, alpha, targets, excluded }: LoraShape): LoraShape {
  return { rank, alpha, targets, ...(excluded && { excluded }) };
}

/** An adapter in host memory, laid out as PEFT does. */
export interface AdapterWeights extends LoraShape {
  /** By the name of each adapted projection: `a` is `[rank, cols]` and `b` is `[rows, rank]`. */
  matrices: Map<string, { a: Float32Array; b: Float32Array }>;
  /** The form of the base's weights in training, if they were quantised. */
  trainedOn?: Quantisation;
}
