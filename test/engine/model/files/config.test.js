import assert from "node:assert/strict";
import { test } from "node:test";
import { parseArchitecture } from "#dist/engine/model/files/open.js";
import { projectionsOf, targetOf, tensorShapes } from "#dist/engine/model/parts.js";
import { PROJECTIONS } from "#dist/engine/model/types.js";
import { sum } from "#dist/support/numbers.js";
import { assertAtMost } from "../../../helpers/compare.js";
import { assertRefused } from "../../../helpers/refusals.js";
import { readJson } from "../../../helpers/scratch.js";
import { tinyConfig } from "../../../helpers/tiny-chat-model.js";

const parse = (config, family = "llama") => parseArchitecture(tinyConfig({ family, config }), "config.json");
const LLAMA3 = {
  rope_type: "llama3",
  factor: 32,
  low_freq_factor: 1,
  high_freq_factor: 4,
  original_max_position_embeddings: 8192,
};

test("each family has its own biases, norms and default head size", () => {
  const traits = (config, family) => {
    const [layer] = parse({ head_dim: undefined, ...config }, family).layers;
    const biased = projectionsOf({ layers: [layer] }).filter(({ bias }) => bias);
    return [biased.map(({ name }) => targetOf(name)), "gains" in layer[0].vectors, layer[0].headDim];
  };
  assert.deepEqual(traits({}, "llama"), [[], false, 16]);
  assert.deepEqual(traits({ attention_bias: true, head_dim: 32 }, "llama"), [PROJECTIONS.slice(0, 4), false, 32]);
  assert.deepEqual(traits({ mlp_bias: true }, "llama"), [PROJECTIONS.slice(4), false, 16]);
  assert.deepEqual(traits({}, "qwen2"), [PROJECTIONS.slice(0, 3), false, 16]);
  assert.deepEqual(traits({}, "qwen3"), [[], true, 128]);
  assert.deepEqual(traits({ attention_bias: true }, "qwen3"), [PROJECTIONS.slice(0, 4), true, 128]);
});

test("RoPE frequencies are those of transformers, from a version 4 or 5 config", () => {
  // Recorded from transformers 5.27. The fifth is in the blended band of Llama 3's scaling.
  const plain = [1, 0.31622776, 0.1, 0.03162278, 0.01, 0.0031622779, 0.001, 0.00031622779];
  const scaled = [1, 0.19392276, 0.03760603, 0.007292665, 0.0004295567, 8.570256e-6, 1.6619674e-6, 3.2229329e-7];
  const cases = [
    [{ rope_theta: undefined }, plain],
    [{ rope_theta: undefined, rope_parameters: { rope_type: "default", rope_theta: 1e4 } }, plain],
    [{ rope_theta: 5e5, rope_scaling: LLAMA3 }, scaled],
    [{ rope_theta: 5e5, rope_scaling: { ...LLAMA3, rope_type: undefined, type: "llama3" } }, scaled],
    [{ rope_theta: undefined, rope_parameters: { ...LLAMA3, rope_theta: 5e5 } }, scaled],
  ];
  for (const [config, expected] of cases) {
    const actual = parse(config).layers[0][0].rope.frequencies;
    assert.equal(actual.length, 8);
    // PyTorch's vectorised power function may be one fp32 step from the rounded true value.
    for (const [i, value] of expected.entries()) assertAtMost(Math.abs(actual[i] / value - 1), 2 ** -23, `pair ${i}`);
  }
});

test("a sliding window that no layer uses is accepted", () => {
  for (const config of [
    { sliding_window: 32768, use_sliding_window: false, max_window_layers: 1 },
    { sliding_window: 16, use_sliding_window: true, max_window_layers: 2 },
    { layer_types: ["full_attention", "full_attention"] },
  ]) {
    assert.equal(parse(config, "qwen2").layers.length, 2);
  }
});

for (const [config, pattern] of [
  [{ model_type: "gemma2" }, /model_type "gemma2" is not supported/],
  [{ model_type: "constructor" }, /model_type "constructor"/],
  [{ model_type: "qwen3_moe", num_experts: 128 }, /mixture of experts/],
  [{ quantization_config: { quant_method: "awq" } }, /quantised/],
  [{ layer_types: ["full_attention", "sliding_attention"] }, /sliding_attention, and there is no sliding_window/],
  [{ layer_types: ["full_attention", "chunked_attention"] }, /"chunked_attention" in layer_types/],
  [{ layer_types: ["full_attention"] }, /1 entries for 2 layers/],
  [{ rope_scaling: { type: "dynamic", factor: 4 } }, /RoPE type "dynamic"/],
  [{ rope_scaling: { type: "longrope", short_factor: [1], long_factor: [1] } }, /key short_factor/],
  [{ rope_scaling: { rope_type: "llama3" } }, /rope_scaling, key factor/],
  [{ rope_scaling: { ...LLAMA3, high_freq_factor: 1 } }, /high_freq_factor must be above/],
  [{ partial_rotary_factor: 0.5 }, /partial_rotary_factor 0.5/],
  [{ rope_parameters: { partial_rotary_factor: 0.25 } }, /partial_rotary_factor 0.25/],
  [{ hidden_act: "gelu" }, /activation "gelu"/],
  [{ head_dim: 24 }, /head size \(head_dim\) of 24/],
  [{ head_dim: 528 }, /head size \(head_dim\) of 528/],
  [{ num_key_value_heads: 3 }, /not a multiple of num_key_value_heads/],
  [{ hidden_size: "64" }, /config.json, key hidden_size/],
  [{ num_hidden_layers: 1e6 }, /key num_hidden_layers/],
]) {
  test(`refuses ${JSON.stringify(config)}`, () => assertRefused(() => parse(config, "qwen2"), pattern));
}

const LFM2_350M = {
  model_type: "lfm2",
  hidden_size: 1024,
  block_ff_dim: 6656,
  num_hidden_layers: 16,
  num_attention_heads: 16,
  full_attn_idxs: [2, 5, 8, 10, 12, 14],
};
const QWEN_08B = {
  hidden_size: 1024,
  intermediate_size: 3584,
  num_hidden_layers: 24,
  num_attention_heads: 8,
  num_key_value_heads: 2,
  linear_num_value_heads: 16,
  rope_parameters: {
    rope_theta: 1e7,
    partial_rotary_factor: 0.25,
    mrope_section: [11, 11, 10],
    mrope_interleaved: true,
  },
};
const qwen35 = (text) => ({ model_type: "qwen3_5", tie_word_embeddings: true, text_config: { ...QWEN_08B, ...text } });

test("the configs of LFM2-350M and Qwen3.5-0.8B give as many weights as transformers builds", () => {
  const weights = (config) =>
    sum([...tensorShapes(parseArchitecture(config, "")).values()].map((shape) => shape.reduce((a, b) => a * b)));
  assert.equal(weights(LFM2_350M), 354_483_968);
  assert.equal(weights(qwen35()), 752_393_024);
});

test("a recurrent model is refused by what it has that the ops do not", async () => {
  for (const [config, pattern] of [
    [{ ...LFM2_350M, model_type: "lfm2_moe", num_experts: 32 }, /mixture of experts \(model_type "lfm2_moe"/],
    [{ ...qwen35({ num_experts: 256 }), model_type: "qwen3_5_moe" }, /mixture of experts \(model_type "qwen3_5_moe"/],
    [{ ...LFM2_350M, conv_L_cache: 5 }, /conv_L_cache 5/],
    [{ ...LFM2_350M, hidden_size: 1000, head_dim: 64 }, /hidden_size 1000/],
    [qwen35({ linear_key_head_dim: 72 }), /linear_key_head_dim 72/],
    [qwen35({ linear_num_value_heads: 24 }), /not a multiple of linear_num_key_heads/],
    [qwen35({ hidden_act: "gelu_new" }), /activation "gelu_new"/],
  ])
    await assertRefused(() => parseArchitecture(config, "config.json"), pattern);
});

const data = process.env.RL_TRAIN_TEST_DATA;
test("reads the published config of Qwen3-0.6B", { skip: !data && "RL_TRAIN_TEST_DATA is not set" }, () => {
  const { layers, hidden, tiedEmbeddings } = parseArchitecture(readJson(data, "model-configs/Qwen3-0.6B.json"), "");
  const { headDim, heads, kvHeads } = layers[0][0];
  assert.deepEqual([headDim, hidden, heads, kvHeads, tiedEmbeddings], [128, 1024, 16, 8, true]);
});
