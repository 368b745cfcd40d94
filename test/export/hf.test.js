import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { narrow, widen } from "#dist/engine/model/files/values.js";
import { writeExport } from "#dist/export/write.js";
import {
  editTensors,
  loadTensors,
  patchJson,
  seededAdapter,
  shard,
  tinyFolder,
} from "../engine/model/files/helpers.js";
import { user } from "../engine/text/helpers.js";
import { assertAtMost, largestError, relativeError } from "../helpers/compare.js";
import { assertRefused } from "../helpers/refusals.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";

const tiny = async (options) => openModelFolder(await tinyFolder(options));
const contents = (dir) => readdirSync(dir).map((name) => [name, readFileSync(join(dir, name))]);

async function exported(model, options) {
  const out = join(scratchFolder(), "export");
  const result = await writeExport({ format: "hf", model, out, thinking: false, about: "# Card\n", ...options });
  return { ...result, out, merged: await openModelFolder(out) };
}

/** All of a model's values, in order. */
async function valuesOf({ tensors }) {
  const parts = await Promise.all(tensors.layouts.map(async ({ name }) => [...widen(await tensors.read(name))]));
  return parts.flat();
}

/** The adapter's update to each of those values, by the definition. */
function updatesOf({ tensors }, { matrices, rank, alpha }) {
  return tensors.layouts.flatMap(({ name, shape: [rows, cols = 1] }) => {
    const { a, b } = matrices.get(name.replace(/\.weight$/, "")) ?? {};
    return Array.from({ length: rows * cols }, (_, i) => {
      let total = 0;
      for (let k = 0; a && k < rank; k++) total += b[Math.floor(i / cols) * rank + k] * a[k * cols + (i % cols)];
      return (alpha / rank) * total;
    });
  });
}

for (const [dtype, family] of [
  ["bf16", "qwen3"],
  ["f16", "qwen2"],
  ["f32", "llama"],
]) {
  test(`a large update to a ${dtype} model is added in fp32 and rounded once`, async () => {
    // Odd sizes leave partial tiles.
    const model = await openModelFolder(await shard(await tinyFolder({ dtype, family, intermediate: 67 })));
    const before = contents(model.dir);
    const adapter = seededAdapter(model.architecture);
    const { merged, out, ...result } = await exported(model, { adapter });
    const updates = updatesOf(model, adapter);
    const sums = Float32Array.from(await valuesOf(model), (value, i) => value + Math.fround(updates[i]));
    assert.equal(largestError(await valuesOf(merged), widen(narrow(sums, dtype))), 0);
    assert.equal(result.dtype, dtype);
    assert.ok(!(await loadTensors(join(out, "model.safetensors"))).some(({ name }) => name === "lm_head.weight"));
    assert.deepEqual(merged.architecture, model.architecture);
    assert.deepEqual(contents(model.dir), before);
  });
}

test("an update that bf16 would blur is written in fp32, and the reported loss is the true one", async () => {
  // The MLP's matrices span more than one block of rows.
  const model = await tiny({ layers: 1, intermediate: 4200 });
  const base = await valuesOf(model);
  for (const [reach, dtype] of [
    [0.2, "bf16"],
    [0.02, "f32"],
  ]) {
    const adapter = seededAdapter(model.architecture, { reach, targets: ["up_proj", "down_proj"] });
    const { merged, out, ...result } = await exported(model, { adapter });
    const lost = relativeError(
      (await valuesOf(merged)).map((value, i) => value - base[i]),
      updatesOf(model, adapter),
    );
    assert.equal(result.dtype, dtype);
    assert.match(result.reason, /bf16.* [\d.]+% of the update/);
    assert.equal(readJson(out, "config.json").torch_dtype, dtype === "f32" ? "float32" : "bfloat16");
    assertAtMost(lost, 0.1, "the lost share");
    // The export holds the update in fp32, and this test holds it in doubles.
    assertAtMost(Math.abs(lost - result.lostShare), 2 ** -24, "the error of the reported share");
  }
});

test("the type is not chosen on the first rows alone", async () => {
  const model = await tiny();
  const adapter = seededAdapter(model.architecture, { reach: 0.02, targets: ["q_proj"] });
  for (const { b } of adapter.matrices.values()) b.fill(0, 0, b.length / 2);
  assert.equal((await exported(model, { adapter })).dtype, "f32");
});

test("with no adapter the weights are the base's, and the same export gives the same bytes", async () => {
  const model = await tiny({ tiedEmbeddings: false });
  const { merged, out, dtype, lostShare } = await exported(model);
  assert.deepEqual([dtype, lostShare], ["bf16", 0]);
  assert.deepEqual(await valuesOf(merged), await valuesOf(model));
  const first = contents(out);
  await writeExport({ format: "hf", model, out, thinking: false, about: "# Card\n" });
  assert.deepEqual(contents(out), first);
  assert.match(readFileSync(join(out, "README.md"), "utf8"), /^# Card$/m);
});

test("the run's prompt settings come back, also through a second export", async () => {
  const model = await tiny();
  const system = 'Say "x".\nThen {{ stop }}.';
  const { merged } = await exported(model, { system, thinking: true });
  assert.deepEqual(merged.defaults, { system, thinking: true });
  assert.deepEqual(
    merged.chat.encodePrompt([user("a")]),
    model.chat.encodePrompt([{ role: "system", content: system }, user("a")]),
  );
  assert.deepEqual((await exported(merged)).merged.defaults, { system, thinking: false });
  const replaced = (await exported(merged, { system: "New" })).merged;
  assert.match(replaced.chat.renderPrompt([user("a")]), /^<\|im_start\|>system\nNew<\|im_end\|>\n<\|im_start\|>user/);
});

test("a base saved by transformers 5 is exported in forms that version 4 reads, with every stop token", async () => {
  const dir = await tinyFolder({
    config: { rope_theta: undefined, rope_parameters: { rope_type: "default", rope_theta: 5e5 } },
  });
  patchJson(dir, "tokenizer_config.json", {
    tokenizer_class: "TokenizersBackend",
    extra_special_tokens: ["<|im_start|>"],
  });
  patchJson(dir, "generation_config.json", { eos_token_id: 264, temperature: 0.6 });
  const { out } = await exported(await openModelFolder(dir));
  assert.equal(readJson(out, "config.json").rope_theta, 5e5);
  assert.deepEqual(readJson(out, "generation_config.json"), { eos_token_id: [264, 266], do_sample: false });
  const { tokenizer_class, extra_special_tokens, additional_special_tokens } = readJson(out, "tokenizer_config.json");
  assert.deepEqual(
    [tokenizer_class, extra_special_tokens, additional_special_tokens],
    ["PreTrainedTokenizerFast", undefined, ["<|im_start|>"]],
  );
});

test("the base and other people's files are never overwritten", async () => {
  const { merged: model } = await exported(await tiny());
  const notes = join((await exported(model)).out, "notes.txt");
  writeFileSync(notes, "mine");
  await assertRefused(() => exported(model, { out: model.dir }), /holds the base model/);
  await assertRefused(() => exported(model, { out: dirname(model.dir) }), /holds the base model/);
  await assertRefused(() => exported(model, { out: dirname(notes) }), /not an rl-train export/);
  await assertRefused(async () => exported(model, { out: await tinyFolder() }), /not an rl-train export/);
  await assertRefused(() => exported(model, { out: notes }), /is a file/);
});

test("a bad adapter or setting leaves an earlier export as it was", async () => {
  const model = await tiny({ family: "llama" });
  const { out } = await exported(model);
  const before = contents(out);
  const broken = seededAdapter(model.architecture);
  [...broken.matrices.values()].at(-1).a[5] = Number.NaN;
  const foreign = seededAdapter((await tiny({ family: "llama", config: { intermediate_size: 32 } })).architecture);
  await assertRefused(() => exported(model, { out, adapter: broken }), /NaN or infinity/);
  await assertRefused(() => exported(model, { out, adapter: foreign }), /does not fit/);
  await assertRefused(() => exported(model, { out, thinking: true }), /no thinking mode/);
  assert.deepEqual(contents(out), before);
  assert.deepEqual(readdirSync(dirname(out)), ["export"]);
});

test("a float in the config stays a float, as transformers refuses an int in its place", async () => {
  const dir = await tinyFolder({ config: { attention_dropout: 0, final_logit_softcapping: 30 } });
  const path = join(dir, "config.json");
  writeFileSync(path, readFileSync(path, "utf8").replace(/(dropout|softcapping)": \d+/g, "$&.0"));
  const text = readFileSync(join((await exported(await openModelFolder(dir))).out, "config.json"), "utf8");
  for (const line of [/dropout": 0\.0,/, /softcapping": 30\.0,/, /"hidden_size": 64,/]) assert.match(text, line);
});

test("a multimodal checkpoint is exported as its text model, and names that model's class", async () => {
  const dir = await tinyFolder({ family: "gemma3_text" });
  const alone = await exported(await openModelFolder(dir));
  const { architectures, ...text_config } = readJson(dir, "config.json");
  const whole = { architectures: ["Gemma3ForConditionalGeneration"], model_type: "gemma3", text_config };
  writeFileSync(join(dir, "config.json"), JSON.stringify(whole));
  await editTensors(join(dir, "model.safetensors"), (tensors) => [
    ...tensors.map((each) => ({ ...each, name: `language_model.${each.name}` })),
    { ...tensors[0], name: "vision_tower.embeddings.weight" },
  ]);
  const { out } = await exported(await openModelFolder(dir));
  const config = { ...readJson(alone.out, "config.json"), architectures: ["Gemma3ForCausalLM"] };
  assert.deepEqual(readJson(out, "config.json"), config);
  assert.deepEqual(...[out, alone.out].map((each) => readFileSync(join(each, "model.safetensors"))));
});
