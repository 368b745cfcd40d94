/** Qwen2 (with Qwen2.5) has biases on its queries, keys and values. Qwen3 normalises its query and key heads instead. */
import { z } from "zod";
import { attentionOf, decoderOf, type Family, mlpOf, readConfig, windowsOf } from "./family.js";

const windowKeys = {
  use_sliding_window: z.boolean().default(false),
  max_window_layers: z.number().default(28),
};

function qwen(defaults: object, options: Parameters<typeof attentionOf>[2]): Family {
  return (json, where) => {
    const config = readConfig(
      json,
      where,
      { max_position_embeddings: 32768, sliding_window: 4096, ...defaults },
      windowKeys,
    );
    const sliding_window = config.use_sliding_window ? config.sliding_window : null;
    const windows = windowsOf(
      { ...config, sliding_window },
      (i) => Boolean(sliding_window) && i >= config.max_window_layers,
    );
    return decoderOf(config, (layer, i) => [
      { ...attentionOf(config, layer, options), window: windows[i] },
      mlpOf(config, layer),
    ]);
  };
}

export const qwen2 = qwen({}, { biases: { qkv: true, out: false } });
export const qwen3 = qwen({ head_dim: 128 }, { qkNorm: true });
