import { attentionOf, decoderOf, type Family, layerTypes, mlpOf, readConfig } from "./family.js";

export const llama: Family = (json, where) => {
  const config = readConfig(json, where, { max_position_embeddings: 2048 }, {});
  layerTypes(config, ["full_attention"], () => "full_attention");
  return decoderOf(config, (layer) => [attentionOf(config, layer), mlpOf(config, layer, { bias: config.mlp_bias })]);
};
