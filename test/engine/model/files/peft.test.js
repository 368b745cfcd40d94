import assert from "node:assert/strict";
import { readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parseArchitecture } from "#dist/engine/model/files/open.js";
import { readPeftAdapter, writePeftAdapter } from "#dist/engine/model/files/peft.js";
import { narrow, widen } from "#dist/engine/model/files/values.js";
import { assertRefused } from "../../../helpers/refusals.js";
import { scratchFolder } from "../../../helpers/scratch.js";
import { tinyConfig } from "../../../helpers/tiny-chat-model.js";
import { editTensors, patchJson, seededAdapter } from "./helpers.js";

const architectureOf = (shape) => parseArchitecture(tinyConfig(shape), "config.json");
const architecture = architectureOf({});
const adapter = seededAdapter(architecture, { rank: 4, targets: ["v_proj", "down_proj"] });
const WEIGHTS = "adapter_model.safetensors";

async function saved({ weights = adapter, config = {}, edit } = {}) {
  const dir = scratchFolder();
  await writePeftAdapter(dir, weights, { architecture, baseModel: "owner/tiny", extraFiles: { "note.txt": "step 3" } });
  patchJson(dir, "adapter_config.json", config);
  if (edit) await editTensors(join(dir, WEIGHTS), edit);
  return dir;
}
const read = async (options, base = architecture) => readPeftAdapter(await saved(options), base);

test("an adapter comes back exactly, and its bytes do not depend on the order of its parts", async () => {
  const dir = await saved();
  assert.deepEqual(await readPeftAdapter(dir, architecture), adapter);
  assert.equal(readFileSync(join(dir, "note.txt"), "utf8"), "step 3");
  const weights = {
    ...adapter,
    targets: adapter.targets.toReversed(),
    matrices: new Map([...adapter.matrices].reverse()),
  };
  const again = await saved({ weights });
  for (const file of [WEIGHTS, "adapter_config.json"]) {
    assert.deepEqual(readFileSync(join(again, file)), readFileSync(join(dir, file)));
  }
});

test("rsLoRA folds into alpha", async () => {
  const { alpha, rank } = await read({ config: { use_rslora: true } });
  assert.equal(alpha / rank, 6 / Math.sqrt(4));
});

test("a target pattern, dropout, settings that are off and bf16 tensors are read", async () => {
  const config = {
    target_modules: ".*(v|down)_proj",
    lora_dropout: 0.1,
    rank_pattern: {},
    use_dora: false,
    later: null,
  };
  const { targets, matrices } = await read({
    config,
    edit: (tensors) => tensors.map((t) => ({ ...t, ...narrow(t.data, "bf16") })),
  });
  assert.deepEqual(targets, adapter.targets);
  for (const [name, { b }] of adapter.matrices) assert.deepEqual(matrices.get(name).b, widen(narrow(b, "bf16")));
});

for (const [key, value] of Object.entries({
  peft_type: "IA3",
  use_dora: true,
  modules_to_save: ["lm_head"],
  bias: "all",
  lora_bias: true,
  fan_in_fan_out: true,
  init_lora_weights: "pissa",
  layer_replication: [[0, 2]],
  trainable_token_indices: [5],
  alora_invocation_tokens: [5],
  a_future_variant: { on: true },
})) {
  test(`refuses ${key}`, () =>
    assertRefused(() => read({ config: { [key]: value } }), new RegExp(`${key} .* is not supported`)));
}

test("refuses other targets", async () => {
  for (const name of ["lm_head.lora_A.weight", "model.embed_tokens.lora_embedding_A"]) {
    const edit = (tensors) => [...tensors, { ...tensors[0], name: `base_model.model.${name}` }];
    await assertRefused(() => read({ edit }), new RegExp(`${name} is not supported`));
  }
});

test("modules that are left out stay out, here and in what is saved", async () => {
  const without = (pattern) => (tensors) => tensors.filter(({ name }) => !pattern.test(name));
  const excluded = ["model.layers.1.self_attn.v_proj", "model.layers.1.mlp.down_proj"];
  for (const config of [
    { layers_to_transform: 0 },
    { exclude_modules: ["layers.1.self_attn.v_proj", "1.mlp.down_proj"] },
    { exclude_modules: ".*\\.1\\..*" },
    { target_modules: ["0.self_attn.v_proj", "model.layers.0.mlp.down_proj"] },
  ]) {
    const weights = await read({ config, edit: without(/layers\.1/) });
    assert.deepEqual(weights.excluded, excluded);
    assert.deepEqual(await read({ weights }), weights);
    await assertRefused(() => read({ config }), /disagree on v_proj/);
    await assertRefused(() => read({ config, edit: without(/layers\.1|v_proj/) }), /v_proj.lora_A.weight is missing/);
  }
});

test("modules of other ranks and scales keep their updates", async () => {
  const narrow = seededAdapter(architecture, { rank: 2, targets: ["v_proj"] });
  const theirs = (tensors) =>
    tensors.map((tensor) => {
      const [, name, half] = /^base_model\.model\.(.*)\.lora_(.)/.exec(tensor.name);
      const data = narrow.matrices.get(name)?.[half.toLowerCase()];
      return data ? { ...tensor, data, shape: tensor.shape.with(half === "A" ? 0 : 1, 2) } : tensor;
    });
  const config = { rank_pattern: { v_proj: 2 }, alpha_pattern: { "1\\..*v_proj": 12 } };
  const { rank, alpha, matrices } = await read({ config, edit: theirs });
  assert.deepEqual([rank, alpha], [4, 6]);
  // The scales are 6 / 2 and 12 / 2, where the whole adapter's is 6 / 4.
  for (const [layer, ratio] of [2, 4].entries()) {
    const name = `model.layers.${layer}.self_attn.v_proj`;
    const { a, b } = narrow.matrices.get(name);
    assert.deepEqual([...matrices.get(name).a], [...a, ...a.map(() => 0)]);
    assert.deepEqual(
      [...matrices.get(name).b],
      [...b].flatMap((value, i) => [ratio * value, ...(i % 2 ? [0, 0] : [])]),
    );
  }
  await assertRefused(() => read({ config: { rank_pattern: { "(": 2 } } }), /rank_pattern: a pattern cannot be used/);
});

test("refuses an adapter that is damaged or is for another model", async () => {
  await assertRefused(() => read({}, architectureOf({ intermediate: 96 })), /down_proj.lora_A.weight has shape/);
  await assertRefused(() => read({}, architectureOf({ layers: 3 })), /layers.2.* is missing/);
  await assertRefused(() => read({}, architectureOf({ layers: 1 })), /layers.1.* is unexpected/);
  await assertRefused(() => read({ config: { r: 8 } }), /rank 8/);
  await assertRefused(() => read({ config: { target_modules: ["v_proj"] } }), /disagree on down_proj/);
  await assertRefused(
    () => read({ edit: (tensors) => tensors.map((t) => ({ ...t, data: t.data.with(1, NaN) })) }),
    /NaN/,
  );
  const dir = await saved();
  renameSync(join(dir, WEIGHTS), join(dir, "adapter_model.bin"));
  await assertRefused(() => readPeftAdapter(dir, architecture), /adapter_model.bin is not supported/);
});
