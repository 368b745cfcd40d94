/** SmolLM3 is Llama with no RoPE in some layers. */
import { z } from "zod";
import { withoutTurning } from "../files/rope.js";
import { attentionOf, decoderOf, type Family, mlpOf, readConfig, size, windowsOf } from "./family.js";

const DEFAULTS = { max_position_embeddings: 32768, num_key_value_heads: 4, rope_theta: 2e6, tie_word_embeddings: true };

export const smollm3: Family = (json, where) => {
  const config = readConfig(json, where, DEFAULTS, {
    use_sliding_window: z.boolean().default(false),
    no_rope_layer_interval: size.default(4),
    // Despite its name, it has a 1 for each layer with RoPE.
    no_rope_layers: z.array(z.int()).min(Number(json.num_hidden_layers)).nullish(),
  });
  const hasRope = (i: number) => (config.no_rope_layers?.[i] ?? (i + 1) % config.no_rope_layer_interval) !== 0;
  const windows = windowsOf(config, (i) => config.use_sliding_window && Boolean(config.sliding_window) && !hasRope(i));
  return decoderOf(config, (layer, i) => {
    const attention = attentionOf(config, layer);
    const rope = hasRope(i) ? attention.rope : withoutTurning(attention.rope);
    return [{ ...attention, rope, window: windows[i] }, mlpOf(config, layer, { bias: config.mlp_bias })];
  });
};
