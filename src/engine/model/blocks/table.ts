import type { Block } from "../types.js";
import { attention } from "./attention.js";
import { convolution } from "./convolution.js";
import { deltaNet } from "./delta-net.js";
import { gatedAttention } from "./gated-attention.js";
import type { BlockKind } from "./kind.js";
import { mlp } from "./mlp.js";
import { layerEmbeddings, layerInput } from "./per-layer.js";

const KINDS = { attention, mlp, layerEmbeddings, layerInput, convolution, deltaNet, gatedAttention };

export function kindOf({ kind }: Block): BlockKind<Block> {
  return KINDS[kind as keyof typeof KINDS] as BlockKind<Block>;
}
