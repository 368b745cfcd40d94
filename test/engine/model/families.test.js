/** What the parity tests' tiny models cannot show: the published configs, and what is refused. */
import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { loraSettings, loraShapeOf } from "#dist/engine/model/adapter.js";
import { attentionsOf } from "#dist/engine/model/blocks/attention.js";
import { openWeights, parseArchitecture } from "#dist/engine/model/files/open.js";
import { tensorShapes } from "#dist/engine/model/parts.js";
import { PROJECTIONS } from "#dist/engine/model/types.js";
import { sum } from "#dist/support/numbers.js";
import { assertRefused } from "../../helpers/refusals.js";
import { scratchFolder } from "../../helpers/scratch.js";
import { editTensors } from "./files/helpers.js";

const sizes = (num_hidden_layers, hidden_size, intermediate_size, num_attention_heads, num_key_value_heads) => ({
  num_hidden_layers,
  hidden_size,
  intermediate_size,
  num_attention_heads,
  num_key_value_heads,
});
const everyNth = (n, length) =>
  Array.from({ length }, (_, i) => ((i + 1) % n ? "sliding_attention" : "full_attention"));

/** The published configs, less the keys that have their default or are not read. */
const CONFIGS = {
  "Gemma 3 270M": { model_type: "gemma3_text", ...sizes(18, 640, 2048, 4, 1), vocab_size: 262144, sliding_window: 512 },
  "Gemma 3 4B": {
    model_type: "gemma3",
    text_config: {
      model_type: "gemma3_text",
      hidden_size: 2560,
      intermediate_size: 10240,
      num_hidden_layers: 34,
      rope_scaling: { factor: 8, rope_type: "linear" },
      sliding_window: 1024,
    },
  },
  "Gemma 4 E2B": {
    model_type: "gemma4",
    text_config: {
      ...sizes(35, 1536, 6144, 8, 1),
      layer_types: everyNth(5, 35),
      num_kv_shared_layers: 20,
      use_double_wide_mlp: true,
      use_bidirectional_attention: null,
      num_global_key_value_heads: null,
      num_experts: null,
    },
  },
  "Phi-4-mini": {
    model_type: "phi3",
    ...sizes(32, 3072, 8192, 24, 8),
    vocab_size: 200064,
    tie_word_embeddings: true,
    max_position_embeddings: 131072,
    partial_rotary_factor: 0.75,
    sliding_window: 262144,
    rope_scaling: { type: "longrope", short_factor: Array(48).fill(1), long_factor: Array(48).fill(2) },
  },
};
const parse = (name, changes = {}) => {
  const { text_config, ...config } = CONFIGS[name];
  const changed = text_config ? { text_config: { ...text_config, ...changes } } : changes;
  return parseArchitecture({ ...config, ...changed }, "config.json");
};

test("the published configs give as many weights as transformers has in their text models", () => {
  const count = (name) => sum([...tensorShapes(parse(name)).values()].map(([rows, cols = 1]) => rows * cols));
  assert.deepEqual(Object.keys(CONFIGS).map(count), [268098176, 3880263168, 4628569379, 3836021760]);
});

test("Gemma 3's version 4 keys give each kind of layer its window and its RoPE", () => {
  const [sliding, , , , , full] = attentionsOf(parse("Gemma 3 4B"));
  assert.deepEqual([sliding.window, sliding.rope.theta, sliding.rope.frequencies[0]], [1024, 1e4, 1]);
  assert.deepEqual([full.window, full.rope.theta, full.rope.frequencies[0]], [undefined, 1e6, 1 / 8]);
});

test("Gemma 4's last layers borrow from the last of their kind before them", () => {
  const lenders = attentionsOf(parse("Gemma 4 E2B")).map(({ borrowsFrom }) => borrowsFrom?.split(".")[2]);
  assert.deepEqual(lenders.slice(14, 21), [undefined, "13", "13", "13", "13", "14", "13"]);
});

test("sequences end where LongRoPE would switch, and go on as far as YaRN stretches", () => {
  const room = (changes) => parse("Phi-4-mini", changes).maxPositions;
  const { rope_scaling } = CONFIGS["Phi-4-mini"];
  assert.equal(room({}), 4096);
  assert.equal(room({ rope_scaling: { ...rope_scaling, short_factor: rope_scaling.long_factor } }), 131072);
  const yarn = { type: "yarn", factor: 4, original_max_position_embeddings: 32768 };
  assert.equal(
    room({ model_type: "qwen2", partial_rotary_factor: 1, max_position_embeddings: 32768, rope_scaling: yarn }),
    131072,
  );
});

test("the default targets are each family's own, and another family's are refused", async () => {
  const targets = (name, target_modules) => loraShapeOf(parse(name), loraSettings.parse({ target_modules })).targets;
  assert.deepEqual(targets("Phi-4-mini"), ["qkv_proj", "o_proj", "gate_up_proj", "down_proj"]);
  assert.deepEqual(targets("Gemma 4 E2B"), PROJECTIONS);
  assert.deepEqual(targets("Gemma 4 E2B", ["per_layer_projection"]), ["per_layer_projection"]);
  await assertRefused(() => targets("Phi-4-mini", [...PROJECTIONS]), /"q_proj".*projections are qkv_proj, o_proj/);
});

for (const [name, changes, pattern] of [
  ["Gemma 4 E2B", { enable_moe_block: true, num_experts: 128 }, /mixture of experts \(model_type "gemma4"/],
  ["Gemma 4 E2B", { attention_k_eq_v: true }, /text_config: attention_k_eq_v true/],
  ["Gemma 4 E2B", { use_bidirectional_attention: "all" }, /use_bidirectional_attention/],
  ["Gemma 4 E2B", { num_kv_shared_layers: 35 }, /layer 0 no keys to share/],
  ["Gemma 4 E2B", { per_layer_config: { 3: { intermediate_size: 8 } } }, /per_layer_config/],
  ["Gemma 4 E2B", { vocab_size_per_layer_input: 1000 }, /vocab_size_per_layer_input/],
  ["Gemma 3 270M", { use_bidirectional_attention: true }, /use_bidirectional_attention true/],
  ["Gemma 3 270M", { attn_logit_softcapping: 50 }, /attn_logit_softcapping 50/],
  ["Phi-4-mini", { partial_rotary_factor: 0.4 }, /partial_rotary_factor 0.4/],
  ["Phi-4-mini", { model_type: "granitemoehybrid", num_local_experts: 0 }, /"mamba" in layer_types/],
  ["Phi-4-mini", { model_type: "granitemoehybrid", num_local_experts: 64 }, /mixture of experts/],
]) {
  test(`refuses ${name} with ${JSON.stringify(changes)}`, () => assertRefused(() => parse(name, changes), pattern));
}

test("a checkpoint may hold keys and values for layers that borrow theirs, but no other stray tensor", async () => {
  const withTensor = async (name) => {
    const dir = scratchFolder();
    cpSync(fileURLToPath(new URL("../../fixtures/parity/gemma4/model", import.meta.url)), dir, { recursive: true });
    await editTensors(join(dir, "model.safetensors"), (tensors) => [...tensors, { ...tensors[0], name }]);
    return openWeights(dir);
  };
  const { tensors } = await withTensor("model.language_model.layers.4.self_attn.k_proj.weight");
  assert.ok(!tensors.layouts.some(({ name }) => name.includes("layers.4.self_attn.k_proj")));
  await assertRefused(() => withTensor("model.language_model.layers.4.router.weight"), /router.weight is unexpected/);
  await assertRefused(() => withTensor("model.norm.weight"), /model.norm.weight under two names/);
});
