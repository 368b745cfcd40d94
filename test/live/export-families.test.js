/** Each family's hf export in transformers and its gguf export in llama.cpp, against PEFT's adapter model. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { before, test } from "node:test";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { writePeftAdapter } from "#dist/engine/model/files/peft.js";
import { targetsOf } from "#dist/engine/model/parts.js";
import { variantOf } from "#dist/export/formats.js";
import { writeExport } from "#dist/export/write.js";
import { seededAdapter, tinyFolder } from "../engine/model/files/helpers.js";
import { user } from "../engine/text/helpers.js";
import { assertAtMost, rmsError } from "../helpers/compare.js";
import { assertRefused } from "../helpers/refusals.js";
import { scratchFolder } from "../helpers/scratch.js";
import { llamaCppLogProbs, startOllama, withLlamaCpp } from "./export-runtimes.js";
import { pythonPath } from "./setup.js";
import { python } from "./text-python.js";

process.env.RL_TRAIN_PYTHON = pythonPath();

const yarn = { rope_theta: 100, rope_scaling: { rope_type: "yarn", factor: 4, original_max_position_embeddings: 512 } };
const multipliers = {
  embedding_multiplier: 3,
  attention_multiplier: 0.2,
  residual_multiplier: 0.6,
  logits_scaling: 1.5,
};
const [SLIDING, FULL] = ["sliding_attention", "full_attention"];
const factors = (step) => Array.from({ length: 8 }, (_, i) => 1 + i * step);

/** Shapes as the published models have them. The prompt is longer than the windows. */
const CASES = [
  { family: "mistral", config: { sliding_window: 1024, ...yarn } },
  { family: "qwen3", config: yarn },
  { family: "smollm3", layers: 5 },
  { family: "granite", config: multipliers },
  {
    family: "granitemoehybrid",
    config: {
      ...multipliers,
      num_local_experts: 0,
      shared_intermediate_size: 96,
      layer_types: ["attention", "attention"],
      position_embedding_type: "rope",
      mamba_n_heads: 2,
    },
  },
  {
    family: "phi3",
    heads: 2,
    kvHeads: 1,
    headDim: 32,
    maxPositions: 8192,
    config: {
      rope_theta: 100,
      partial_rotary_factor: 0.5,
      original_max_position_embeddings: 1024,
      rope_scaling: { type: "longrope", short_factor: factors(0.25), long_factor: factors(1) },
    },
  },
  {
    family: "gemma3_text",
    layers: 4,
    config: {
      query_pre_attn_scalar: 16,
      sliding_window: 8,
      layer_types: [SLIDING, SLIDING, FULL, SLIDING],
      rope_local_base_freq: 100,
      rope_scaling: { rope_type: "linear", factor: 8 },
    },
  },
  {
    family: "gemma4_text",
    layers: 5,
    config: {
      rope_theta: undefined,
      sliding_window: 8,
      layer_types: [SLIDING, FULL, SLIDING, SLIDING, FULL],
      global_head_dim: 32,
      num_kv_shared_layers: 3,
      use_double_wide_mlp: true,
      hidden_size_per_layer_input: 32,
      vocab_size_per_layer_input: 272,
      final_logit_softcapping: 5.5,
    },
  },
  { family: "lfm2", layers: 3, config: { layer_types: ["conv", FULL, "conv"], block_auto_adjust_ff_dim: false } },
  {
    family: "qwen3_5_text",
    layers: 4,
    headDim: 64,
    config: {
      rope_theta: 100,
      full_attention_interval: 2,
      linear_key_head_dim: 32,
      linear_value_head_dim: 32,
      linear_num_key_heads: 2,
      linear_num_value_heads: 6,
    },
  },
];

const TOKENS = [...Buffer.from("Forty-two.")];

const exported = async (model, name, adapter, more) => {
  const out = join(scratchFolder(), "export");
  await writeExport({ model, adapter, out, thinking: false, about: "", ...variantOf(name), ...more });
  return out;
};

before(async () => {
  for (const each of CASES) {
    const dir = await tinyFolder({ ...each, config: { pad_token_id: null, architectures: undefined, ...each.config } });
    const model = await openModelFolder(dir);
    const { architecture } = model;
    const [adapter, peft] = [seededAdapter(architecture, { targets: targetsOf(architecture) }), scratchFolder()];
    await writePeftAdapter(peft, adapter, { architecture, baseModel: dir });
    const prompt = model.chat.encodePrompt([user("What is 12 + 30? Say it in words.")]);
    Object.assign(each, { model, adapter, peft, prompt, hf: await exported(model, "hf", adapter) });
  }
  const results = python(
    ...CASES.flatMap(({ model, peft, hf, prompt }) =>
      [
        [model.dir, peft],
        [model.dir, null],
        [hf, null],
      ].map((given) => ["follow", ...given, prompt, TOKENS]),
    ),
  );
  for (const each of CASES)
    [each.expected, each.base, each.inHf] = results.splice(0, 3).map(({ logProbs }) => logProbs);
});

for (const each of CASES) {
  test(`${each.family}: transformers runs hf, and llama.cpp runs gguf`, async (t) => {
    const { model, adapter, prompt, expected, base } = each;
    const assertNear = (name, logProbs) => {
      const [gap, effect] = [rmsError(logProbs, expected), rmsError(base, expected)];
      t.diagnostic(`${name}: a gap of ${gap.toPrecision(2)}, where the base's is ${effect.toPrecision(2)}`);
      assertAtMost(gap, effect / 10, `the gap of ${name}`);
    };
    assertNear("hf", each.inHf);
    for (const name of ["gguf", "gguf-int8"]) {
      const ask = (post) => llamaCppLogProbs(post, prompt, TOKENS, model.architecture.vocab);
      assertNear(name, await withLlamaCpp(await exported(model, name, adapter), ask));
    }
    await assertRefused(() => exported(model, "onnx", adapter), /in ONNX/);
  });
}

test("llama.cpp renders tools in the plain format, and reads the calls", async () => {
  const model = await openModelFolder(await tinyFolder({ family: "llama" }));
  const tool = {
    name: "add",
    description: "Adds.",
    parameters: { type: "object", properties: { x: { type: "number" } } },
  };
  const tools = [{ type: "function", function: tool }];
  const turns = (call) => [
    user("Hi"),
    { role: "assistant", content: "So:", tool_calls: [call, call] },
    ...["1", "2"].map((content) => ({ role: "tool", tool_call_id: "a", content })),
  ];
  const sent = { id: "a", type: "function", function: { name: "add", arguments: '{"x":1}' } };
  await withLlamaCpp(await exported(model, "gguf"), async (post) => {
    const { prompt } = await post("/apply-template", { messages: turns(sent), tools });
    assert.equal(prompt, model.chat.renderPrompt(turns({ name: "add", arguments: { x: 1 } }), { tools: [tool] }));
    const { chat_template_caps: caps } = await post("/props");
    assert.ok(caps.supports_tools && caps.supports_tool_calls && caps.supports_parallel_tool_calls);
  });
});

test("Ollama, which writes Gemma 4's prompts itself, keeps the trained system prompt and thinking off", async (t) => {
  const { model } = CASES.find(({ family }) => family === "gemma4_text");
  const { create, post } = await startOllama(t);
  await create("gemma", await exported(model, "gguf", undefined, { system: 'Say\t"\u200b""\nFROM "ü"' }));
  const request = { model: "gemma", messages: [user("Hi")], stream: false, _debug_render_only: true };
  assert.equal(
    (await post("/api/chat", request))._debug_info.rendered_template,
    `<bos><|turn>system\nSay '''\nFROM "ü"<turn|>\n<|turn>user\nHi<turn|>\n<|turn>model\n`,
  );
});
