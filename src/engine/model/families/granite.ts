/** Granite is Llama with four multipliers. Granite 4's dense models have the type of its hybrids, and other names in the MLP. */
import { z } from "zod";
import type { Attention } from "../blocks/attention.js";
import { withoutTurning } from "../files/rope.js";
import type { Block } from "../types.js";
import { attentionOf, decoderOf, type Family, fused, layerTypes, mlpOf, positive, readConfig, size } from "./family.js";

const DEFAULTS = { max_position_embeddings: 2048 };
const one = positive.default(1);
const MULTIPLIERS = {
  embedding_multiplier: one,
  attention_multiplier: one,
  residual_multiplier: one,
  logits_scaling: one,
};
type GraniteConfig = ReturnType<typeof readConfig<typeof MULTIPLIERS>>;

function graniteOf(config: GraniteConfig, blocksOf: (layer: string) => [Attention, Block]): ReturnType<Family> {
  const { residual_multiplier: multiplier, attention_multiplier: scale } = config;
  const decoder = decoderOf(config, (layer) => {
    const [attention, mlp] = blocksOf(layer);
    return [
      { ...attention, scale, multiplier },
      { ...mlp, multiplier },
    ];
  });
  // The head is linear and has no bias, so dividing its input divides the logits.
  const finalNorm = { ...decoder.finalNorm, times: 1 / config.logits_scaling };
  return { ...decoder, finalNorm, embeddingScale: config.embedding_multiplier };
}

export const granite: Family = (json, where) => {
  const config = readConfig(json, where, DEFAULTS, MULTIPLIERS);
  layerTypes(config, ["full_attention"], () => "full_attention");
  return graniteOf(config, (layer) => [attentionOf(config, layer), mlpOf(config, layer, { bias: config.mlp_bias })]);
};

export const granite4: Family = (json, where) => {
  const config = readConfig(json, where, DEFAULTS, {
    ...MULTIPLIERS,
    num_local_experts: z.literal(0),
    shared_intermediate_size: size.default(1024),
    position_embedding_type: z.string().nullish(),
  });
  // Without the key, every layer is Mamba.
  layerTypes(
    { ...config, layer_types: config.layer_types ?? ["mamba"] },
    ["attention", "full_attention"],
    () => "attention",
  );
  return graniteOf(config, (layer) => {
    const attention = attentionOf(config, layer);
    const rope = config.position_embedding_type === "rope" ? attention.rope : withoutTurning(attention.rope);
    const mlp = mlpOf({ ...config, intermediate_size: config.shared_intermediate_size }, layer);
    const name = `${layer}.shared_mlp`;
    const products = {
      gateUp: fused(`${name}.input_linear`, mlp.products.gateUp!),
      out: fused(`${name}.output_linear`, mlp.products.out!),
    };
    return [
      { ...attention, rope },
      { ...mlp, name, products },
    ];
  });
};
