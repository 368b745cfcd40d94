/** Each family's hf export in transformers and its GGUF exports in llama.cpp and Ollama, against PEFT's adapter model. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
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
import { llamaCppLogProbs, placeBase, startOllama, withLlamaCpp, withLlamaCppAdapter } from "./export-runtimes.js";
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
  // Q4_K takes only rows of whole blocks of 256. In the other cases llama.cpp falls back to types of 5 and 8 bits.
  { family: "llama", hidden: 256, intermediate: 256, headDim: 64, hasOnnx: true },
  { family: "qwen2", hasOnnx: true },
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
    ignored: "per_layer_model_projection",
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

const REPLY = "Forty-two.";
/** As JSON, which Ollama can be made to write. */
const TOKENS = [...Buffer.from(JSON.stringify(REPLY))];
const QUESTION = user("What is 12 + 30? Say it in words.");

const exported = async (model, name, adapter, more) => {
  const out = join(scratchFolder(), "export");
  await writeExport({ model, adapter, out, thinking: false, about: "", ...variantOf(name), ...more });
  return out;
};

/** An adapter on `targets`, with the folder that PEFT reads it from. */
async function adapterOn({ architecture, dir }, targets) {
  const [adapter, peft] = [seededAdapter(architecture, { targets }), scratchFolder()];
  await writePeftAdapter(peft, adapter, { architecture, baseModel: dir });
  return { adapter, peft };
}

before(async () => {
  for (const each of CASES) {
    const dir = await tinyFolder({ ...each, config: { pad_token_id: null, architectures: undefined, ...each.config } });
    const model = await openModelFolder(dir);
    const targets = targetsOf(model.architecture);
    Object.assign(each, { model, prompt: model.chat.encodePrompt([QUESTION]) }, await adapterOn(model, targets));
    each.hf = await exported(model, "hf", each.adapter);
    each.unmerged = await adapterOn(
      model,
      targets.filter((target) => target !== each.ignored),
    );
  }
  const results = python(
    ...CASES.flatMap(({ model, peft, unmerged, hf, prompt }) =>
      [
        [model.dir, peft],
        [model.dir, unmerged.peft],
        [model.dir, null],
        [hf, null],
      ].map((given) => ["follow", ...given, prompt, TOKENS]),
    ),
  );
  for (const each of CASES) {
    [each.expected, each.unmerged.expected, each.base, each.inHf] = results
      .splice(0, 4)
      .map(({ logProbs }) => logProbs);
    each.unmerged.base = each.base;
  }
});

/** The gap to PEFT's adapter model is at most `share` of the base's. */
function assertNear(t, { expected, base }, name, logProbs, share = 0.1) {
  const [gap, effect] = [rmsError(logProbs, expected), rmsError(base, expected)];
  t.diagnostic(`${name}: a gap of ${gap.toPrecision(2)}, where the base's is ${effect.toPrecision(2)}`);
  assertAtMost(gap, effect * share, `the gap of ${name}`);
}

/** Over the exact base, only the runtime's 16-bit cache rounds. Over Q4_K_M, the base's own errors come on top. */
const SHARES = { F32: 0.01, Q4_K_M: 0.5 };

/** The case's `gguf-lora` export, with its base beside it in `type`. */
async function overBase({ model, unmerged }, type) {
  const out = await exported(model, "gguf-lora", unmerged.adapter);
  await placeBase(await exported(model, "gguf"), out, type);
  return out;
}

for (const each of CASES) {
  const ask = (post) => llamaCppLogProbs(post, each.prompt, TOKENS, each.model.architecture.vocab);

  test(`${each.family}: transformers runs hf, and llama.cpp runs gguf`, async (t) => {
    const { model, adapter } = each;
    assertNear(t, each, "hf", each.inHf);
    for (const name of ["gguf", "gguf-int8"])
      assertNear(t, each, name, await withLlamaCpp(await exported(model, name, adapter), ask));
    if (!each.hasOnnx) await assertRefused(() => exported(model, "onnx", adapter), /in ONNX/);
  });

  test(`${each.family}: llama.cpp runs gguf-lora over the exact base and over Q4_K_M`, async (t) => {
    for (const [type, share] of Object.entries(SHARES))
      assertNear(t, each.unmerged, type, await withLlamaCppAdapter(await overBase(each, type), ask), share);
    if (each.ignored) await assertRefused(() => exported(each.model, "gguf-lora", each.adapter), /ignores an adapter/);
  });
}

test("Ollama runs gguf-lora, except for the families whose cards say that it does not", async (t) => {
  const { create, post } = await startOllama(t);
  const options = { num_predict: TOKENS.length, num_thread: 1 };
  const request = { model: "adapted", messages: [QUESTION], format: { const: REPLY }, logprobs: true, options };
  const ask = () => post("/api/chat", { ...request, stream: false, keep_alive: 0 });
  for (const each of CASES) {
    for (const [type, share] of Object.entries(SHARES)) {
      const out = await overBase(each, type);
      await create("adapted", out);
      if (readFileSync(join(out, "README.md"), "utf8").includes("Ollama applies no adapter")) {
        await assert.rejects(ask, /loras are not yet implemented/);
        break;
      }
      const { logprobs, prompt_eval_count } = await ask();
      assert.equal(prompt_eval_count, each.prompt.length);
      assertNear(
        t,
        each.unmerged,
        `${each.family}, ${type}`,
        logprobs.map(({ logprob }) => logprob),
        share,
      );
    }
  }
});

test("gguf-lora brings its prompt and stop tokens to a base that has others", async () => {
  const [{ model, adapter }] = CASES;
  const out = await exported(model, "gguf-lora", adapter, { system: "Add." });
  const others = ["add_bos_token=bool:true", "eos_token_id=int:1", "eot_token_id=int:2"];
  await placeBase(
    await exported(model, "gguf"),
    out,
    "Q8_0",
    others.map((each) => `tokenizer.ggml.${each}`),
  );
  await withLlamaCppAdapter(out, async (post) => {
    const prompt = model.chat.encodePrompt([{ role: "system", content: "Add." }, QUESTION]);
    const { prompt: content } = await post("/apply-template", { messages: [QUESTION] });
    assert.deepEqual((await post("/tokenize", { content, add_special: true })).tokens, prompt);
    for (const stop of model.stopTokens) {
      const reply = await post("/completion", { prompt, n_predict: 4, logit_bias: [[stop, 100]] });
      assert.deepEqual([reply.stop_type, reply.tokens_predicted], ["eos", 1]);
    }
  });
});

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
