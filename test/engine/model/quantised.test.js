/** A quantised model is the bf16 model of the values that its weights stand for, to the byte. */
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { QUANTISATIONS } from "#dist/engine/device/tensor.js";
import { CUDA_TRAITS, cpuTraits } from "#dist/engine/device/traits.js";
import { withDequantised } from "#dist/engine/model/dequantised.js";
import { parseArchitecture } from "#dist/engine/model/files/config.js";
import { widen } from "#dist/engine/model/files/values.js";
import { planMemory } from "#dist/engine/sampling/memory-plan.js";
import { sftObjective } from "#dist/train/objectives.js";
import { Trainer } from "#dist/train/trainer.js";
import { SHAPES } from "../../../bench/shapes.js";
import { testBackends } from "../../helpers/backends.js";
import { LORA, randomAdapter, randomTokens, tinyEngine, tinyModel, valuesOf } from "../../helpers/engine.js";
import { tinyConfig } from "../../helpers/tiny-chat-model.js";
import { dequantised } from "../device/reference/quantised.js";

// Rows of one and a half blocks, and biases.
const files = await tinyModel({ family: "qwen2", hidden: 32, heads: 2, kvHeads: 1, intermediate: 96, dtype: "f16" });

/** The model with the reference's values in each projection. */
async function expandedModel(form) {
  const values = new Map();
  for (const { name, shape } of files.tensors.layouts) {
    if (!name.endsWith("_proj.weight")) continue;
    const [rows, cols] = shape;
    values.set(name, dequantised({ rows, cols, values: widen(await files.tensors.read(name)) }, form).values);
  }
  const read = async (name, rows) =>
    values.has(name) ? { dtype: "f32", data: Float32Array.from(values.get(name)) } : files.tensors.read(name, rows);
  return { ...files, tensors: { ...files.tensors, read } };
}

async function outcomes(engine) {
  const adapter = await engine.adapter(randomAdapter(files.architecture, 1));
  const sampler = engine.sampler(adapter);
  const prompt = randomTokens(15, "prompt");
  const replies = await Promise.all(
    [0, 1].map((i) => sampler.sample({ prompt, maxNewTokens: 3, temperature: 1, key: [i] })),
  );
  const trainer = new Trainer(engine, adapter);
  const examples = replies.map(({ tokens }) => ({ prompt, completion: tokens }));
  const { scores } = await trainer.accumulate(examples, sftObjective);
  return { replies, scores, gradient: valuesOf(await trainer.gradient.read()) };
}

for (const form of QUANTISATIONS) {
  const expanded = await expandedModel(form);

  for (const { name: backend } of await testBackends()) {
    test(`${form} on ${backend} samples, scores and differentiates as bf16 does on its values`, async (t) => {
      const options = { backend, passes: { recompute: form === "nf4" }, decode: { steps: 1 } };
      const ours = await outcomes(await tinyEngine(t, files, { ...options, precision: form }));
      assert.deepEqual(ours, await outcomes(await tinyEngine(t, expanded, options)));
      assert.ok(ours.gradient.some((value) => value !== 0));
    });
  }

  test(`exports read ${form}'s values in the projections, and the file's own elsewhere`, () =>
    withDequantised(files, form, async ({ tensors }) => {
      for (const { name } of tensors.layouts) {
        const [ours, theirs] = [await tensors.read(name), await expanded.tensors.read(name)].map(widen);
        // The sign of a zero does not matter.
        assert.ok(ours.length === theirs.length && ours.every((value, i) => value === theirs[i]), name);
      }
    }));

  test(`${form} keeps a block's largest value, is within half a step, and changes nothing a second time`, () => {
    const name = "model.layers.0.self_attn.q_proj.weight";
    const halfStep = form === "int8" ? 1 / 254 : (1 - 0.6961928) / 2;
    const bf16 = fc.tuple(fc.integer({ min: -255, max: 255 }), fc.integer({ min: -9, max: 0 }));
    const row = fc.array(
      bf16.map(([whole, power]) => whole * 2 ** power),
      { minLength: 32, maxLength: 32 },
    );
    let data;
    const model = { ...files, tensors: { ...files.tensors, read: async () => ({ dtype: "f32", data }) } };
    return withDequantised(model, form, ({ tensors }) => {
      const holds = fc.asyncProperty(row, async (values) => {
        data = Float32Array.from(values);
        ({ data } = await tensors.read(name));
        const scale = Math.max(...values.map(Math.abs));
        assert.equal(Math.max(...data.map(Math.abs)), scale);
        // Rounding to bf16 adds at most 2⁻⁸ of a value.
        assert.ok(values.every((value, i) => Math.abs(data[i] - value) <= scale * (halfStep + 2 ** -8)));
        assert.deepEqual((await tensors.read(name)).data, data);
      });
      return fc.assert(holds, { seed: 1, numRuns: 40 });
    });
  });
}

test("Qwen3-8B's plan fits 9 GB in nf4 alone, and recomputes where it must", () => {
  const architecture = parseArchitecture(tinyConfig({ ...SHAPES["Qwen3-8B"], maxPositions: 40960 }), "Qwen3-8B");
  const training = { exampleTokens: 640, stepTokens: 17_000 };
  const workload = { lora: { ...LORA, rank: 16 }, sequenceTokens: 640, replies: 32, training };
  const plan = (kind, precision, freeBytes) =>
    planMemory(
      architecture,
      workload,
      { ...(kind === "cpu" ? cpuTraits(2) : CUDA_TRAITS), freeBytes },
      { precision, memory_budget: 64 },
    );
  for (const kind of ["cpu", "cuda"]) {
    assert.equal(plan(kind, "nf4", 9e9).passes.recompute, true);
    assert.equal(plan(kind, "nf4", 12e9).passes.recompute, false);
    assert.throws(() => plan(kind, "bf16", 9e9), /It fits with precision "nf4"\.$/);
    assert.throws(() => plan(kind, "bf16", 14e9), /It fits with precision "int8"\.$/);
    assert.throws(() => plan(kind, "nf4", 5e9), /use a smaller model\.$/);
  }
});
