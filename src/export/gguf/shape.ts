/** A model's architecture as GGUF metadata. What llama.cpp would run otherwise than `transformers` does is refused. */
import { join } from "node:path";
import { attentionsOf } from "../../engine/model/blocks/attention.js";
import type { Mlp } from "../../engine/model/blocks/mlp.js";
import { textConfig } from "../../engine/model/files/config.js";
import { unsupported } from "../../engine/model/files/json.js";
import { FILES } from "../../engine/model/files/names.js";
import type { ModelFiles } from "../../engine/model/files/open.js";
import { portableRope, ropeFrequencies } from "../../engine/model/files/rope.js";
import { bytesOf } from "../../engine/model/files/values.js";
import type { Rope } from "../../engine/model/types.js";
import { readJsonFile } from "../../support/files.js";
import { attentionsByLayer, GGUF_FAMILIES, type GgufFamily } from "./families.js";
import { as, type Metadata } from "./header.js";
import type { PendingTensor } from "./tensors.js";

/** One number for all layers, or else one for each. */
const perLayer = (sizes: number[]) => (new Set(sizes).size === 1 ? as.u32(sizes[0]) : as.i32s(sizes));

/** A pair that never turns gets a divisor that stops it. */
function divisorsOf({ theta, frequencies }: Rope): Float32Array {
  return ropeFrequencies(2 * frequencies.length, theta).map((plain, pair) =>
    Math.min(plain / frequencies[pair]!, 1e30),
  );
}

/** How llama.cpp is told of a scaled RoPE. Undefined if it cannot be, in this family. */
async function scalingOf(rope: Rope, { name, divisors }: GgufFamily, path: string) {
  if (rope.type === "linear") {
    const keys = { "rope.scaling.type": as.text("linear"), "rope.scaling.factor": as.f32(divisorsOf(rope)[0]) };
    return { keys, tensors: [] };
  }
  if (divisors && (rope.type !== "default" || name === "gemma4")) {
    const data = divisorsOf(rope);
    const tensor = { dtype: "f32", shape: [data.length], parts: [bytesOf({ dtype: "f32", data })] } as const;
    const keys = { "rope.scaling.attn_factor": as.f32(rope.factor === 1 ? undefined : rope.factor) };
    return { keys, tensors: divisors.map((each): PendingTensor => ({ name: `${each}.weight`, ...tensor })) };
  }
  if (rope.type === "default") return { keys: {}, tensors: [] };
  if (rope.type !== "yarn") return undefined;
  const {
    rope_type,
    factor,
    original_max_position_embeddings: context,
    ...others
  } = portableRope(textConfig(await readJsonFile(path), path), path).rope_scaling as unknown as Record<string, number>;
  if (!factor || !context || Object.keys(others).length > 0) return undefined;
  const keys = {
    "rope.scaling.type": as.text("yarn"),
    "rope.scaling.factor": as.f32(factor),
    "rope.scaling.original_context_length": as.u32(context),
  };
  return { keys, tensors: [] };
}

/** The metadata of a model's shape, and the tensors that go with it. */
export async function shapeOf({
  dir,
  architecture,
}: ModelFiles): Promise<{ metadata: Metadata; tensors: PendingTensor[] }> {
  const path = join(dir, FILES.config);
  const refuse = (what: string) =>
    unsupported(path, `in GGUF, a ${architecture.wrapper ?? architecture.family} model with ${what}`, "Export as hf.");
  const family = GGUF_FAMILIES[architecture.family];
  const all = attentionsOf(architecture);
  if (!family || all.length === 0) throw refuse("these layers");
  const { heads, headDim, rope } = all.find(({ window, rope }) => !window && rope.type !== "none") ?? all[0]!;
  const mlps = architecture.layers.map((blocks) => blocks.find(({ kind }) => kind === "mlp") as Mlp);
  const { keys, obstacles } = family.describe?.(architecture) ?? {};
  const isGemma = family.name.startsWith("gemma");
  const [obstacle] =
    Object.entries({ ...obstacles, "this activation": "gelu" in mlps[0]! !== isGemma }).find(([, has]) => has) ?? [];
  if (obstacle) throw refuse(obstacle);
  const scaling = await scalingOf(rope.type === "none" ? { ...rope, type: "default" } : rope, family, path);
  if (!scaling) throw refuse(`this RoPE scaling (${rope.type})`);

  // Where llama.cpp has no windows, the model is right only while everything lies within them.
  const windows = family.hasWindows ? [] : all.flatMap(({ window }) => window ?? []);
  const kvHeads = attentionsByLayer(architecture).map(
    (each) => each?.kvHeads ?? (family.name === "lfm2" ? 0 : all[0]!.kvHeads),
  );
  const own = {
    vocab_size: as.u32(architecture.vocab),
    block_count: as.u32(architecture.layers.length),
    context_length: as.u32(Math.min(architecture.maxPositions, ...windows)),
    embedding_length: as.u32(architecture.hidden),
    feed_forward_length: perLayer(mlps.map(({ width }) => width)),
    "attention.head_count": as.u32(heads),
    "attention.head_count_kv": perLayer(kvHeads),
    "attention.key_length": as.u32(headDim),
    "attention.value_length": as.u32(headDim),
    "attention.layer_norm_rms_epsilon": as.f32(architecture.normEps),
    "rope.dimension_count": as.u32(2 * rope.frequencies.length),
    "rope.freq_base": as.f32(rope.theta),
    ...scaling.keys,
    ...keys,
  };
  const named = Object.entries(own).map(([key, entry]) => [`${family.name}.${key}`, entry]);
  return {
    metadata: { "general.architecture": as.text(family.name), ...Object.fromEntries(named) },
    tensors: scaling.tensors,
  };
}
