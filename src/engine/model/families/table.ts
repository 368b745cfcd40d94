/** The families, by `model_type`. A multimodal type `X` is read as its text model, `X_text`. A new family is a file in this folder and a line here. */
import type { Family } from "./family.js";
import { gemma3 } from "./gemma3.js";
import { gemma4 } from "./gemma4.js";
import { granite, granite4 } from "./granite.js";
import { lfm2 } from "./lfm2.js";
import { llama } from "./llama.js";
import { mistral } from "./mistral.js";
import { phi3 } from "./phi3.js";
import { qwen2, qwen3 } from "./qwen.js";
import { qwen35 } from "./qwen3-5.js";
import { smollm3 } from "./smollm3.js";

export const FAMILIES: Record<string, Family> = {
  llama,
  qwen2,
  qwen3,
  mistral,
  ministral: mistral,
  smollm3,
  granite,
  granitemoehybrid: granite4,
  phi3,
  gemma3_text: gemma3,
  gemma4_text: gemma4,
  lfm2,
  qwen3_5_text: qwen35,
};
