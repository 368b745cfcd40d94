/** Mistral is Llama with a sliding window: in every layer, or in those that `layer_types` names. */
import { attentionOf, decoderOf, type Family, mlpOf, readConfig, windowsOf } from "./family.js";

const DEFAULTS = { max_position_embeddings: 131072, num_key_value_heads: 8, sliding_window: 4096 };

export const mistral: Family = (json, where) => {
  const config = readConfig({ ...json, attention_bias: false }, where, DEFAULTS, {});
  const windows = windowsOf(config, () => Boolean(config.sliding_window));
  return decoderOf(config, (layer, i) => [{ ...attentionOf(config, layer), window: windows[i] }, mlpOf(config, layer)]);
};
