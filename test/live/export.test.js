/** Every format, for every architecture, in the program that it is made for. PEFT's adapter model is the reference. */
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { before, test } from "node:test";
import { promisify } from "node:util";
import OpenAI from "openai";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { writePeftAdapter } from "#dist/engine/model/files/peft.js";
import { VARIANT_NAMES, variantOf } from "#dist/export/formats.js";
import { writeExport } from "#dist/export/write.js";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { patchJson, seededAdapter, tinyFolder } from "../engine/model/files/helpers.js";
import { QWEN3, QWEN3_FILES, user } from "../engine/text/helpers.js";
import { assertAtMost, largestError, rmsError } from "../helpers/compare.js";
import { cli, EXECUTABLE, sumRows } from "../helpers/runs.js";
import { jsonLines, readJson, readLines, scratchFolder } from "../helpers/scratch.js";
import { tinyTokenizerJson } from "../helpers/tiny-chat-model.js";
import {
  llamaCppLogProbs,
  startOllama,
  transformersJs,
  transformersJsLogProbs,
  withLlamaCpp,
  withOnnxRuntime,
} from "./export-runtimes.js";
import { pythonPath } from "./setup.js";
import { python, SMOL } from "./text-python.js";

process.env.RL_TRAIN_PYTHON = pythonPath();

const SYSTEM = {
  role: "system",
  content: 'End with "\\boxed{n}"."""\nPARAMETER x {% raw %} {{ .System }} é 🙂\u00a0\u200c\u3000.',
};
const QUESTION = user("What is 12 + 30?");
const OWN = [{ role: "system", content: "Be brief." }, user("Hi"), { role: "assistant", content: "Hello" }, QUESTION];
const TOKENS = 12;
/** Log-probabilities that differ only in the order of fp32 sums. */
const FP32_NOISE = 1e-4;
/** A stop token that no runtime would know by its name. */
const ODD_STOP = 263;

const rope_scaling = {
  rope_type: "llama3",
  factor: 8,
  low_freq_factor: 1,
  high_freq_factor: 4,
  original_max_position_embeddings: 32,
};
const CASES = [
  {
    template: "llama3_2",
    shape: { family: "llama", config: { rope_scaling, rope_theta: 500, attention_bias: true, mlp_bias: true } },
  },
  // Rows of 80 values are no whole number of int8 groups.
  { template: "qwen2_5", shape: { family: "qwen2", tiedEmbeddings: false, intermediate: 80, kvHeads: 1 } },
  // The heads add up to twice the hidden size, as in Qwen3-0.6B.
  { template: "qwen3", shape: { family: "qwen3", headDim: 32 } },
];

async function exported(model, name, options) {
  const out = scratchFolder();
  return { out, ...(await writeExport({ model, out, thinking: false, about: "", ...variantOf(name), ...options })) };
}

before(async () => {
  const templates = python(...CASES.map(({ template }) => ["trl_template", template]));
  for (const [i, each] of CASES.entries()) {
    const dir = await tinyFolder({ ...each.shape, template: templates[i] });
    patchJson(dir, "tokenizer_config.json", { bos_token: "<|endoftext|>" });
    patchJson(dir, "generation_config.json", { eos_token_id: [266, 264, ODD_STOP] });
    const model = await openModelFolder(dir);
    const adapter = seededAdapter(model.architecture);
    const peft = scratchFolder();
    await writePeftAdapter(peft, adapter, { architecture: model.architecture, baseModel: dir });
    Object.assign(each, { model, peft, prompt: model.chat.encodePrompt([SYSTEM, QUESTION]), exports: {} });
    for (const name of VARIANT_NAMES)
      each.exports[name] = await exported(model, name, { adapter, system: SYSTEM.content });
  }
  const adapted = python(...CASES.map(({ model, peft, prompt }) => ["follow", model.dir, peft, prompt, TOKENS]));
  const others = python(
    ...CASES.flatMap(({ model, exports, prompt }, i) => [
      ["follow", model.dir, null, prompt, adapted[i].tokens],
      ["follow", null, exports.peft.out, prompt, TOKENS],
      ["follow", exports.hf.out, null, prompt, adapted[i].tokens],
      ["render", exports.peft.out, [[[QUESTION], {}]]],
    ]),
  );
  for (const [i, each] of CASES.entries()) {
    const [base, peft, hf, [rendered]] = others.splice(0, 4);
    Object.assign(each, adapted[i], {
      effect: rmsError(base.logProbs, adapted[i].logProbs),
      inPython: { peft, hf, rendered },
    });
  }
});

/** The promise for default exports. With an update this large, int8 keeps it too. */
function assertNear(t, name, logProbs, { effect, logProbs: expected }) {
  const gap = rmsError(logProbs, expected);
  t.diagnostic(`${name}: a gap of ${gap.toPrecision(2)}, where the base's is ${effect.toPrecision(2)}`);
  assertAtMost(gap, effect / 10, `the gap of ${name}`);
}

for (const each of CASES) {
  const { family } = each.shape;

  test(`${family}: PEFT and transformers run the peft and hf exports`, (t) => {
    const { peft, hf, rendered } = each.inPython;
    assert.deepEqual(peft, { tokens: each.tokens, logProbs: each.logProbs });
    assert.equal(rendered, each.model.chat.renderPrompt([SYSTEM, QUESTION]));
    assertNear(t, "hf", hf.logProbs, each);
  });

  for (const name of ["gguf", "gguf-int8"]) {
    test(`${family}: llama.cpp runs ${name}, with the trained prompt and every stop token`, (t) =>
      withLlamaCpp(each.exports[name].out, async (post) => {
        const { model, prompt, tokens } = each;
        assert.equal(each.exports[name].dtype, name === "gguf" ? "f16" : "int8");
        assertNear(t, name, await llamaCppLogProbs(post, prompt, tokens, model.architecture.vocab), each);
        const { prompt: content } = await post("/apply-template", { messages: [QUESTION] });
        assert.deepEqual((await post("/tokenize", { content, add_special: true })).tokens, prompt);
        assert.equal((await post("/apply-template", { messages: OWN })).prompt, model.chat.renderPrompt(OWN));
        for (const stop of model.stopTokens) {
          const reply = await post("/completion", { prompt, n_predict: 4, logit_bias: [[stop, 100]] });
          assert.deepEqual([reply.stop_type, reply.tokens_predicted], ["eos", 1]);
        }
      }));
  }

  test(`${family}: Transformers.js runs onnx, alone and in a padded batch, and onnx-int8`, async (t) => {
    const { model, prompt, tokens, exports } = each;
    const chat = await transformersJs().pipeline("text-generation", exports.onnx.out);
    assertAtMost(
      largestError(await transformersJsLogProbs(chat, prompt, tokens), each.logProbs),
      FP32_NOISE,
      "the gap",
    );
    const seen = [];
    const streamer = { put: ([first]) => seen.push(...first.map(Number)), end() {} };
    const longer = [user(`${QUESTION.content} `.repeat(5))];
    for (const conversations of [[QUESTION], [[QUESTION], longer]]) {
      seen.length = 0;
      await chat(conversations, { max_new_tokens: TOKENS, eos_token_id: -1, streamer });
      assert.deepEqual(seen.slice(-prompt.length - TOKENS), [...prompt, ...tokens]);
    }
    assert.ok(seen.length > prompt.length + TOKENS, "the batch was padded");
    assert.deepEqual(chat.model.generation_config.eos_token_id, model.stopTokens);
    const rounded = await transformersJs().pipeline("text-generation", exports["onnx-int8"].out);
    assertNear(t, "onnx-int8", await transformersJsLogProbs(rounded, prompt, tokens), each);
    await Promise.all([chat.dispose(), rounded.dispose()]);
  });

  test(`${family}: generate runs the ONNX folder from its cache`, async () => {
    const asked = ["--prompt", QUESTION.content, "--max-new-tokens", `${TOKENS}`, "--json"];
    const { stdout, stderr } = await cli(["generate", "--model", each.exports.onnx.out, ...asked], {
      env: withOnnxRuntime(),
    });
    assert.ok(stdout, stderr);
    const { prompt_token_ids, token_ids, logprobs } = JSON.parse(stdout);
    const count = each.tokens.findIndex((token) => each.model.stopTokens.includes(token)) + 1 || TOKENS;
    assert.deepEqual([prompt_token_ids, token_ids], [each.prompt, each.tokens.slice(0, count)]);
    assertAtMost(largestError(logprobs, each.logProbs.slice(0, count)), FP32_NOISE, "the gap");
  });
}

test("Ollama imports each Modelfile, renders the trained prompt, and answers as the adapter model does", async (t) => {
  const { create, post } = await startOllama(t);
  for (const { shape, model, exports, prompt, tokens, logProbs, effect } of CASES) {
    await create(shape.family, exports.gguf.out);
    const ask = (messages, more) => post("/api/chat", { model: shape.family, messages, stream: false, ...more });
    const rendered = async (messages) =>
      (await ask(messages, { _debug_render_only: true }))._debug_info.rendered_template;
    assert.equal(await rendered([QUESTION]), model.chat.renderPrompt([SYSTEM, QUESTION]));
    assert.equal(await rendered(OWN), model.chat.renderPrompt(OWN));
    const reply = await ask([QUESTION], { logprobs: true, options: { num_predict: 4, num_thread: 1 } });
    assert.equal(reply.prompt_eval_count, prompt.length, JSON.stringify(reply));
    // Ollama leaves out tokens around a broken character, which random weights give, so the first is found by its text.
    const [{ token: text, logprob }] = reply.logprobs;
    const place = tokens.slice(0, 4).findIndex((token) => model.chat.tokenText(token) === text);
    assertNear(t, shape.family, [logprob], { effect, logProbs: [logProbs[place]] });
  }
});

test("a run that thought still thinks in llama.cpp, from fp32 weights where fp16 would blur its update", async () => {
  const { model } = CASES.at(-1);
  const adapter = seededAdapter(model.architecture, { reach: 0.003 });
  const { out, dtype } = await exported(model, "gguf", { adapter, thinking: true });
  assert.equal(dtype, "f32");
  const { prompt } = await withLlamaCpp(out, (post) => post("/apply-template", { messages: [QUESTION] }));
  assert.equal(prompt, model.chat.renderPrompt([QUESTION], { thinking: true }));
});

/** A tokenizer of Llama 2's kind: bytes, then single characters, then the results of its merges. */
function sentencePieceJson({ added_tokens }) {
  const merges = ["▁ t", "h e", "▁t he", "i s", "▁ is", "▁ ▁"];
  const bytes = Array.from({ length: 256 }, (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`);
  const tokens = [...bytes, ..."▁theis", ...merges.map((merge) => merge.replace(" ", ""))];
  const spaces = { type: "Replace", pattern: { String: " " }, content: "▁" };
  return {
    pre_tokenizer: null,
    post_processor: null,
    added_tokens: added_tokens.map((token, i) => ({ ...token, id: tokens.length + i })),
    normalizer: { type: "Sequence", normalizers: [{ type: "Prepend", prepend: "▁" }, spaces] },
    decoder: { type: "Sequence", decoders: [{ type: "ByteFallback" }, { type: "Fuse" }] },
    model: {
      type: "BPE",
      byte_fallback: true,
      merges,
      vocab: Object.fromEntries(tokens.map((token, id) => [token, id])),
    },
  };
}

test("llama.cpp and Transformers.js split text as training did, with each kind of tokenizer", async () => {
  const text = "It's  12345 and ¼ of the\r\n\n  $1,250.00 is ünï 日本語 🙂 <think>the</think> DON'T\t";
  const qwen3 = readJson(QWEN3_FILES, "tokenizer.json");
  const kinds = {
    smollm: readJson((await openModelFolder(SMOL)).dir, "tokenizer.json"),
    qwen2: qwen3,
    // Llama 3 differs from Qwen in taking digits three at a time, so of these merges only the first applies to 12345.
    "llama-bpe": {
      ...JSON.parse(
        JSON.stringify(tinyTokenizerJson())
          .replace(/"e( ?)r"/g, (_, gap) => `"1${gap}2"`)
          .replace(/"s( ?)t"/g, (_, gap) => `"3${gap}4"`)
          .replace('"type":"BPE"', '$&,"ignore_merges":true'),
      ),
      pre_tokenizer: JSON.parse(JSON.stringify(qwen3.pre_tokenizer).replace("|\\\\p{N}|", "|\\\\p{N}{1,3}|")),
    },
    llama: sentencePieceJson(tinyTokenizerJson()),
  };
  for (const [kind, json] of Object.entries(kinds)) {
    const vocab = kind === "qwen2" ? QWEN3.vocab : Object.keys(json.model.vocab).length + 32;
    const dir = await tinyFolder({ family: "llama", layers: 1, hidden: 16, heads: 1, kvHeads: 1, vocab });
    writeFileSync(join(dir, "tokenizer.json"), JSON.stringify(json));
    const eos_token_id = json.added_tokens.find(({ content }) => content === "<|im_end|>").id;
    for (const file of ["config.json", "generation_config.json"]) patchJson(dir, file, { eos_token_id });
    const model = await openModelFolder(dir);
    const expected = model.chat.encodePrompt([user(text)]);
    const content = model.chat.renderPrompt([user(text)]);
    const { out } = await exported(model, "gguf");
    assert.ok(readFileSync(join(out, "model.gguf")).includes(kind));
    assert.deepEqual((await withLlamaCpp(out, (post) => post("/tokenize", { content }))).tokens, expected, kind);
    if (kind === "qwen2") continue;
    const tokenizer = await transformersJs().AutoTokenizer.from_pretrained((await exported(model, "onnx")).out);
    assert.deepEqual(tokenizer.encode(content, { add_special_tokens: false }), expected, kind);
  }
});

test("eval gives the engine's replies from an ONNX folder, with more problems than fit in a batch", async () => {
  const { exports, model, peft } = CASES.at(-1);
  const cwd = scratchFolder();
  const rows = sumRows(40).map((row, i) => ({ ...row, question: row.question.repeat(1 + (i % 7) ** 2) }));
  writeFileSync(join(cwd, "test.jsonl"), jsonLines(rows));
  const asked = [
    "eval",
    "--task",
    "gsm8k",
    "--data",
    "test.jsonl",
    "--set",
    "eval.max_new_tokens=24",
    "--precision",
    "fp32",
  ];
  const subjects = {
    onnx: [exports.onnx.out],
    engine: [model.dir, "--adapter", peft, "--set", `prompt.system=${SYSTEM.content}`],
  };
  for (const [out, subject] of Object.entries(subjects)) {
    const { code, stderr } = await cli([...asked, "--out", out, "--model", ...subject], {
      cwd,
      env: withOnnxRuntime(),
    });
    assert.equal(code, 0, stderr);
  }
  assert.deepEqual(readLines(cwd, "onnx", "samples.jsonl"), readLines(cwd, "engine", "samples.jsonl"));
});

test("a signal stops an evaluation of an ONNX folder", async () => {
  const script = `
    import { evaluate } from "rl-train";
    const [stop, seen] = [new AbortController(), []];
    const progress = ({ done }) => done > 0 && seen.push(done) && stop.abort("stopped");
    const settings = { data: { test: ${JSON.stringify(sumRows(100))} }, eval: { max_new_tokens: 4 } };
    const options = { signal: stop.signal, observer: { progress } };
    const outcome = await evaluate({ model: process.argv[1] }, settings, options).catch(String);
    console.log(JSON.stringify([outcome, seen.at(-1)]));`;
  const args = ["--input-type=module", "--eval", script, CASES.at(-1).exports.onnx.out];
  const options = { cwd: PACKAGE_ROOT, env: { ...process.env, ...withOnnxRuntime() } };
  const [outcome, done] = JSON.parse((await promisify(execFile)(process.execPath, args, options)).stdout);
  assert.equal(outcome, "stopped");
  assertAtMost(done, 32, "the replies, of which one batch was under way");
});

test("serve streams from an ONNX folder what generate gives", async (t) => {
  const { out } = CASES.at(-1).exports["onnx-int8"];
  const env = withOnnxRuntime();
  const server = spawn(process.execPath, [EXECUTABLE, "serve", "--model", out, "--port", "0"], {
    env: { ...process.env, ...env },
  });
  t.after(() => server.kill());
  const [url] = /http:\S+/.exec(await once(server.stdout, "data"));
  const client = new OpenAI({ baseURL: new URL("/v1", url).href, apiKey: "none" });
  const stream = client.chat.completions.stream({
    model: out,
    messages: [QUESTION],
    max_tokens: TOKENS,
    temperature: 0,
  });
  const { stdout } = await cli(
    ["generate", "--model", out, "--prompt", QUESTION.content, "--max-new-tokens", `${TOKENS}`],
    { env },
  );
  assert.equal(`${await stream.finalContent()}\n`, stdout);
});

test("the example answers as generate does", async () => {
  const { out } = CASES.at(-1).exports.onnx;
  const [cwd, env] = [scratchFolder(), withOnnxRuntime()];
  symlinkSync(env.NODE_PATH, join(cwd, "node_modules"));
  copyFileSync(join(PACKAGE_ROOT, "examples/transformers-js/chat.js"), join(cwd, "chat.mjs"));
  const { stdout } = await promisify(execFile)(process.execPath, ["chat.mjs", out, QUESTION.content], { cwd });
  assert.equal(stdout, (await cli(["generate", "--model", out, "--prompt", QUESTION.content], { env })).stdout);
});
