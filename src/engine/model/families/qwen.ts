/** Qwen2 (with Qwen2.5) has biases on its queries, keys and values. Qwen3 normalises its query and key heads instead. */
import { z } from "zod";
import { unsupported } from "../files/json.js";
import { attentionOf, decoderOf, type Family, layerTypes, mlpOf, readConfig } from "./family.js";

const windowKeys = {
  use_sliding_window: z.boolean().default(false),
  sliding_window: z.number().nullable().default(4096),
  max_window_layers: z.number().default(28),
};

function qwen(defaults: object, options: Parameters<typeof attentionOf>[2]): Family {
  return (json, where) => {
    const config = readConfig(json, where, { max_position_embeddings: 32768, ...defaults }, windowKeys);
    layerTypes(config, ["full_attention"], (layer) => {
      if (config.use_sliding_window && config.sliding_window !== null && layer >= config.max_window_layers)
        throw unsupported(where, "a sliding window (use_sliding_window)", "Use a model with full attention.");
      return "full_attention";
    });
    return decoderOf(config, (layer) => [attentionOf(config, layer, options), mlpOf(config, layer)]);
  };
}

export const qwen2 = qwen({}, { biases: { qkv: true, out: false } });
export const qwen3 = qwen({ head_dim: 128 }, { qkNorm: true });
