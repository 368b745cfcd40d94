import type { Block } from "../types.js";
import { attention } from "./attention.js";
import type { BlockKind } from "./kind.js";
import { mlp } from "./mlp.js";

const KINDS = { attention, mlp };

export function kindOf({ kind }: Block): BlockKind<Block> {
  return KINDS[kind as keyof typeof KINDS] as BlockKind<Block>;
}
