/** Phi-3 and Phi-4 store each stacked product as one module, and may rotate only a part of each head. */
import { portableRope, readRope } from "../files/rope.js";
import { attentionOf, decoderOf, type Family, fused, headsOf, mlpOf, readConfig } from "./family.js";

const DEFAULTS = { max_position_embeddings: 4096, original_max_position_embeddings: 4096, rms_norm_eps: 1e-5 };
/** What early configs of this family call LongRoPE. */
const LONGROPE_NAMES = ["su", "yarn"];

export const phi3: Family = (json, where) => {
  const config = readConfig({ ...json, attention_bias: false }, where, DEFAULTS, {});
  const { rope_scaling, ...plain } = portableRope(config, where);
  const isRenamed = rope_scaling && LONGROPE_NAMES.includes(rope_scaling.rope_type);
  const renamed = isRenamed && { ...plain, rope_scaling: { ...rope_scaling, rope_type: "longrope" } };
  const rope = readRope({ ...config, ...renamed }, headsOf(config).headDim, { mayBePartial: true });
  return decoderOf(config, (layer) => {
    const [attention, mlp] = [attentionOf(config, layer, { rope }), mlpOf(config, layer)];
    const qkv = fused(`${attention.name}.qkv_proj`, attention.products.qkv!);
    const gateUp = fused(`${mlp.name}.gate_up_proj`, mlp.products.gateUp!);
    return [
      { ...attention, window: config.sliding_window ?? undefined, products: { ...attention.products, qkv } },
      { ...mlp, products: { ...mlp.products, gateUp } },
    ];
  });
};
