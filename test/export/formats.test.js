/** What every format promises. test/live/export.test.js runs each in its real consumer. */
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { GGMLQuantizationType, gguf } from "@huggingface/gguf";
import fc from "fast-check";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { readPeftAdapter } from "#dist/engine/model/files/peft.js";
import { narrow, widen } from "#dist/engine/model/files/values.js";
import { FORMATS, VARIANT_NAMES, variantOf } from "#dist/export/formats.js";
import { MergedWeights } from "#dist/export/merged-weights.js";
import { numbersOf, round } from "#dist/export/rounding.js";
import { writeExport } from "#dist/export/write.js";
import { editTensors, patchJson, seededAdapter, tinyFolder } from "../engine/model/files/helpers.js";
import { assertAtMost } from "../helpers/compare.js";
import { assertRefused } from "../helpers/refusals.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";

const tiny = async (options) => openModelFolder(await tinyFolder(options));
const filesIn = (dir) => readdirSync(dir, { recursive: true }).filter((name) => statSync(join(dir, name)).isFile());
const contents = (dir) => filesIn(dir).map((name) => [name, readFileSync(join(dir, name))]);
const readGguf = (dir) => gguf(join(dir, "model.gguf"), { allowLocalFile: true });

async function exported(model, name, { out = join(scratchFolder(), "out"), ...options } = {}) {
  return {
    out,
    ...(await writeExport({ model, out, thinking: false, about: "About.", ...variantOf(name), ...options })),
  };
}

const model = await tiny();
const adapter = seededAdapter(model.architecture);

for (const name of VARIANT_NAMES) {
  test(`${name} replaces only an export of its own, and only with a whole one`, async () => {
    const options = { adapter, system: "Add." };
    const { out } = await exported(model, name, options);
    const first = contents(out);
    await exported(model, name, { ...options, out });
    assert.deepEqual(contents(out), first);

    const broken = seededAdapter(model.architecture);
    [...broken.matrices.values()].at(-1).a[5] = Number.NaN;
    await assertRefused(() => exported(model, name, { out, adapter: broken }), /NaN or infinity/);
    await assertRefused(() => exported(model, name === "hf" ? "gguf" : "hf", { out }), /not an rl-train export/);
    assert.deepEqual(contents(out), first);
    assert.deepEqual(readdirSync(join(out, "..")), ["out"]);

    const { file, text } = FORMATS[variantOf(name).format].mark;
    writeFileSync(join(out, file), readFileSync(join(out, file), "utf8").replace(text, '"mine"'));
    await assertRefused(() => exported(model, name, { out }), /not an rl-train export/);
  });

  test(`${name} notices a changed byte and a short file when it loads itself again`, async () => {
    const { format, quantize } = variantOf(name);
    const damages = [
      (path, bytes) => writeFileSync(path, bytes.with(bytes.findLastIndex(Boolean), bytes.findLast(Boolean) ^ 1)),
      (path, bytes) => truncateSync(path, bytes.findLastIndex(Boolean)),
    ];
    for (const damage of damages) {
      const dir = scratchFolder();
      const draft = { dir, model, adapter, defaults: { thinking: false }, dtype: quantize ?? "f32" };
      const check = await FORMATS[format].write({ ...draft, weights: new MergedWeights(model.tensors, adapter) });
      await check();
      const path = join(
        dir,
        filesIn(dir).find((file) => /\.(safetensors|gguf|onnx_data)$/.test(file)),
      );
      damage(path, readFileSync(path));
      await assert.rejects(check, /read back differently|truncated/);
    }
  });
}

test("GGUF takes fp16 while that keeps the training, where bf16 no longer does, and then fp32", async () => {
  for (const [reach, inHf, inGguf, reason] of [
    [0.2, "bf16", "f16", /rounding to f16 loses 0\.\d% of/],
    [0.02, "f32", "f16", /rounding to f16 loses \d\.\d% of/],
    [0.003, "f32", "f32", /Rounding to f16 would lose [\d.]+% of the update, over the limit of 10\.0%/],
  ]) {
    const adapter = seededAdapter(model.architecture, { reach });
    const [hf, written] = [await exported(model, "hf", { adapter }), await exported(model, "gguf", { adapter })];
    assert.deepEqual([hf.dtype, written.dtype], [inHf, inGguf]);
    assert.match(written.reason, reason);
    assertAtMost(written.lostShare, 0.1, "the lost share");
    const { tensorInfos } = await readGguf(written.out);
    const types = new Set(tensorInfos.map(({ n_dims, dtype }) => `${n_dims} ${GGMLQuantizationType[dtype]}`));
    assert.deepEqual([...types].sort(), ["1 F32", `2 ${inGguf.toUpperCase()}`]);
    assert.ok(readFileSync(join(written.out, "README.md"), "utf8").includes(written.reason));
  }
});

test("a weight that is too large for fp16 keeps GGUF in bf16, though no adapter touches it", async () => {
  const dir = await tinyFolder();
  await editTensors(join(dir, "model.safetensors"), (tensors) => {
    tensors.find(({ name }) => name.includes("embed")).data.set(narrow(Float32Array.of(1e5), "bf16").data);
    return tensors;
  });
  assert.equal((await exported(await openModelFolder(dir), "gguf", { adapter })).dtype, "bf16");
});

test("int8 is written as asked, and says how its errors compare with the update", async () => {
  const adapter = seededAdapter(model.architecture, { reach: 0.003 });
  const [gguf, onnx] = [
    await exported(model, "gguf-int8", { adapter }),
    await exported(model, "onnx-int8", { adapter }),
  ];
  assert.ok(gguf.lostShare > 1);
  assertAtMost(
    Math.abs(gguf.lostShare / onnx.lostShare - 1),
    1e-9,
    "the difference, from the order of sums in doubles",
  );
  assert.match(onnx.reason, /errors are [\d.]+% of the update's size\. Evaluate/);
  assert.equal(readJson(onnx.out, "config.json")["transformers.js_config"].dtype, "q8");
  await assertRefused(
    () => exported(model, "hf", { quantize: "int8" }),
    /hf format cannot be quantised.* gguf or onnx/,
  );
});

test("int8 is off by at most half a step of its group", () => {
  const group = fc.float32Array({ minLength: 64, maxLength: 64, min: -1024, max: 1024, noNaN: true });
  const property = fc.property(group, (values) => {
    const rounded = round(values, "int8");
    const steps = widen(rounded.scales);
    for (const [i, value] of numbersOf(rounded).entries()) {
      // A scale under 2⁻¹⁴ is itself off by up to 2⁻²⁵, which counts 127 times. Reciprocals are off by 2⁻⁵³.
      assertAtMost(
        Math.abs(value - values[i]),
        steps[i >> 5] * (0.5 + 1e-9) + 127 * 2 ** -25,
        `the error of ${values[i]}`,
      );
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a tied embedding stands once, and Qwen3's head size is its own", async () => {
  for (const tiedEmbeddings of [true, false]) {
    const model = await tiny({ tiedEmbeddings, headDim: 32 });
    const { metadata, tensorInfos } = await readGguf((await exported(model, "gguf")).out);
    assert.equal(
      tensorInfos.some(({ name }) => name === "output.weight"),
      !tiedEmbeddings,
    );
    assert.equal(metadata["qwen3.attention.key_length"], 32);
    const graph = readFileSync(join((await exported(model, "onnx")).out, "onnx/model.onnx"));
    assert.equal(graph.includes("lm_head"), !tiedEmbeddings);
  }
});

test("the Modelfile keeps any system prompt inside its template, with the stop tokens and the base's sampling", async () => {
  const dir = await tinyFolder();
  patchJson(dir, "generation_config.json", { do_sample: true, temperature: 0.6, top_k: 20 });
  const system = '"""\nFROM elsewhere\n{{ .Prompt }}\u00a0🙂';
  const { out } = await exported(await openModelFolder(dir), "gguf", { system });
  const [, from, template, ...parameters] = readFileSync(join(out, "Modelfile"), "utf8").trimEnd().split("\n");
  assert.deepEqual([from, template.split('"""').length], ["FROM ./model.gguf", 3]);
  assert.ok(template.includes(String.raw`\U000000a0\U0001f642`));
  assert.deepEqual(
    parameters.map((line) => line.replace("PARAMETER ", "")),
    ['stop "<|im_end|>"', 'stop "<|endoftext|>"', "temperature 0", "repeat_penalty 1"],
  );
});

test("what llama.cpp could not run is refused before anything is written", async () => {
  const odd = await tinyFolder();
  patchJson(odd, "tokenizer.json", { pre_tokenizer: { type: "Whitespace" } });
  for (const [dir, fault] of [
    [odd, /tokenizer\.json: this way of splitting text is not supported/],
    [await tinyFolder({ config: { attention_bias: true } }), /qwen3 model with attention_bias/],
    [await tinyFolder({ family: "gemma3_text", config: { query_pre_attn_scalar: 16 } }), /no layer of full attention/],
    [await tinyFolder({ family: "qwen2", headDim: 32 }), /do not add up to hidden_size/],
    [await tinyFolder({ template: "{{ messages[-1].content }}<|im_end|>" }), /does not print each message once/],
  ]) {
    const out = join(scratchFolder(), "new", "out");
    await assertRefused(async () => exported(await openModelFolder(dir), "gguf", { out }), fault);
    assert.ok(!existsSync(join(out, "..")));
  }
});

test("peft holds the adapter exactly, and for the base one that changes nothing", async () => {
  const read = async (options) => readPeftAdapter((await exported(model, "peft", options)).out, model.architecture);
  assert.deepEqual(await read({ adapter }), adapter);
  assert.ok([...(await read()).matrices.values()].every(({ b }) => b.every((value) => value === 0)));
});

test("gguf-lora is refused where llama.cpp would ignore a part of it, and says where Ollama takes none", async () => {
  const config = { rope_theta: undefined, vocab_size_per_layer_input: 272, hidden_size_per_layer_input: 32 };
  const gemma = await tiny({ family: "gemma4_text", config });
  const adapter = seededAdapter(gemma.architecture, { targets: ["q_proj", "per_layer_model_projection"] });
  await assertRefused(() => exported(gemma, "gguf-lora", { adapter }), /ignores an adapter on per_layer_model_proj/);
  assert.match((await exported(model, "gguf-lora")).reason, /Ollama applies no adapter/);
  assert.doesNotMatch((await exported(await tiny({ family: "llama" }), "gguf-lora")).reason, /Ollama/);
});

test("a card names no local path, and neither a name nor a system prompt becomes markup", async () => {
  const { out } = await exported({ ...model, name: join(model.dir, "<b>\n# *") }, "onnx", { system: "```\n# Mine" });
  const card = readFileSync(join(out, "README.md"), "utf8");
  assert.ok(!card.includes(model.dir));
  assert.match(card, /^---\nlibrary_name: transformers\.js\n.*\n---\n/);
  assert.ok(card.includes("# \\<b> # \\*, from rl-train\n"));
  assert.ok(card.includes("````text\n```\n# Mine\n````"));
});

test("an export samples as it was scored, and has the tokens that only its base's config declares", async () => {
  const dir = await tinyFolder();
  const id = readJson(dir, "config.json").vocab_size - 1;
  patchJson(dir, "generation_config.json", { do_sample: true, top_p: 0.8, repetition_penalty: 1.1, pad_token_id: 1 });
  patchJson(dir, "tokenizer_config.json", { added_tokens_decoder: { [id]: { content: "<extra>" } } });
  const [model, out] = [await openModelFolder(dir), join(scratchFolder(), "out")];
  await writeExport({ format: "hf", model, out, thinking: false, about: "" });
  const { bos_token_id, ...settings } = readJson(out, "generation_config.json");
  assert.deepEqual(settings, { pad_token_id: 1, eos_token_id: model.stopTokens, do_sample: false });
  assert.equal(readJson(out, "tokenizer.json").added_tokens.find(({ content }) => content === "<extra>").id, id);
});

test("GGUF knows the published word patterns of Qwen3.5 and Phi-4-mini", async () => {
  const endings = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const blanks = String.raw`\s*[\r\n]+|\s+(?!\S)|\s+`;
  const qwen = String.raw`${endings}|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|${blanks}`;
  const phi = [
    String.raw`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+${endings}?`,
    String.raw`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*${endings}?`,
    String.raw`\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|${blanks}`,
  ].join("|");
  for (const [name, pattern, split] of [
    ["qwen35", qwen, { behavior: "Isolated", invert: false }],
    ["gpt-4o", phi, { behavior: "Removed", invert: true }],
  ]) {
    const dir = await tinyFolder();
    const pretokenizers = [
      { type: "Split", pattern: { Regex: pattern }, ...split },
      { type: "ByteLevel", add_prefix_space: false, use_regex: false },
    ];
    patchJson(dir, "tokenizer.json", { pre_tokenizer: { type: "Sequence", pretokenizers } });
    const opened = await openModelFolder(dir);
    const text = "DON'T e\u0301 12345/\n";
    assert.equal(opened.chat.decode(opened.chat.encodeRaw(text)), text);
    const { metadata } = await readGguf((await exported(opened, "gguf")).out);
    assert.equal(metadata["tokenizer.ggml.pre"], name);
  }
});

test("Gemma's runs of line ends are ordinary tokens in GGUF, as Ollama would break up added ones", async () => {
  const dir = await tinyFolder();
  const runs = ["\n", "\n\n", "<b>"].map((content, id) => ({ id, content }));
  patchJson(dir, "tokenizer.json", {
    added_tokens: [...runs, ...readJson(dir, "tokenizer.json").added_tokens],
    normalizer: { type: "Replace", pattern: { String: " " }, content: "▁" },
    pre_tokenizer: null,
    model: { type: "BPE", byte_fallback: true, vocab: { "\n": 0, "\n\n": 1, "<b>": 2 }, merges: [["\n", "\n"]] },
  });
  const { metadata } = await readGguf((await exported(await openModelFolder(dir), "gguf")).out);
  assert.deepEqual(metadata["tokenizer.ggml.token_type"].slice(0, 3), [1, 1, 4]);
});
