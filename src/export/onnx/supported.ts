/** The models that the ONNX writer knows. */
import { join } from "node:path";
import { attentionsOf } from "../../engine/model/blocks/attention.js";
import { unsupported } from "../../engine/model/files/json.js";
import { FILES } from "../../engine/model/files/names.js";
import type { ModelFiles } from "../../engine/model/files/open.js";
import { blocksOf } from "../../engine/model/parts.js";

/** Refuses all but Llama, Qwen2 and Qwen3 with full attention, SiLU, and a RoPE that only changes frequencies. */
export async function requireSupported({ dir, architecture }: ModelFiles): Promise<void> {
  const { family, wrapper = family } = architecture;
  const refuse = (what: string) =>
    unsupported(join(dir, FILES.config), `in ONNX, ${what}`, "Export as hf, peft or gguf.");
  if (!["llama", "qwen2", "qwen3"].includes(family)) throw refuse(`model_type "${wrapper}"`);
  if (blocksOf(architecture).some((block) => "gelu" in block)) throw refuse("GELU");
  for (const { window, rope } of attentionsOf(architecture)) {
    if (window) throw refuse("a sliding window");
    if (!["default", "llama3", "linear"].includes(rope.type)) throw refuse(`RoPE type "${rope.type}"`);
  }
}
