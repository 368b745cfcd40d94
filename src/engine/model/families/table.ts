/** The families, by `model_type`. A new one is a file in this folder and a line here. */
import type { Family } from "./family.js";
import { llama } from "./llama.js";
import { qwen2, qwen3 } from "./qwen.js";

export const FAMILIES: Record<string, Family> = {
  llama,
  qwen2,
  qwen3,
};
