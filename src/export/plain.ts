/** The models that the ONNX and GGUF writers know. */
import { join } from "node:path";
import { attentionsOf } from "../engine/model/blocks/attention.js";
import { unsupported } from "../engine/model/files/json.js";
import { FILES } from "../engine/model/files/names.js";
import type { ModelFiles } from "../engine/model/files/open.js";
import { blocksOf } from "../engine/model/parts.js";

/** Refuses all but Llama, Qwen2 and Qwen3 with full attention, SiLU, and RoPE of one of the `ropes` types. */
export function requirePlain({ dir, architecture }: ModelFiles, format: string, ropes: readonly string[]): void {
  const { family, wrapper = family } = architecture;
  const refuse = (what: string) =>
    unsupported(join(dir, FILES.config), `in ${format}, ${what}`, "Export as hf or peft.");
  if (!["llama", "qwen2", "qwen3"].includes(family)) throw refuse(`model_type "${wrapper}"`);
  if (blocksOf(architecture).some((block) => "gelu" in block)) throw refuse("GELU");
  for (const { window, rope } of attentionsOf(architecture)) {
    if (window) throw refuse("a sliding window");
    if (!ropes.includes(rope.type)) throw refuse(`RoPE type "${rope.type}"`);
  }
}
