import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { deviceSettings, openDevice } from "#dist/engine/device/open.js";
import { CUDA_TRAITS, cpuTraits } from "#dist/engine/device/traits.js";
import { parseArchitecture } from "#dist/engine/model/files/config.js";
import { PROJECTIONS } from "#dist/engine/model/types.js";
import { Engine } from "#dist/engine/sampling/engine.js";
import { choicesOf, planMemory } from "#dist/engine/sampling/memory-plan.js";
import { pagesToFinish } from "#dist/engine/sampling/scheduler.js";
import { InputError } from "#dist/support/errors.js";
import { Trainer } from "#dist/train/trainer.js";
import { SHAPES } from "../../../bench/shapes.js";
import { LORA, randomAdapter, tinyModel } from "../../helpers/engine.js";
import { tinyConfig } from "../../helpers/tiny-chat-model.js";

const QWEN3_SMALL = parseArchitecture(tinyConfig({ ...SHAPES["Qwen3-0.6B"], maxPositions: 40960 }), "Qwen3-0.6B");
const WORKLOAD = {
  lora: { rank: 16, alpha: 32, targets: PROJECTIONS },
  sequenceTokens: 712,
  replies: 128,
  training: { exampleTokens: 712, stepTokens: 16 * (200 + 8 * 512) },
};
const planFor = (gib, kind = "cpu", workload = WORKLOAD) =>
  planMemory(
    QWEN3_SMALL,
    workload,
    { ...(kind === "cpu" ? cpuTraits(2) : CUDA_TRAITS), freeBytes: 10 * 2 ** 30 },
    { precision: "bf16", memory_budget: gib },
  );

test("a plan stays within its budget, and always has room for the longest sequence", () => {
  const property = fc.property(
    fc.double({ min: 2.3, max: 80, noNaN: true }),
    fc.constantFrom("cpu", "cuda"),
    (gib, kind) => {
      const { bytes, decode, passes } = planFor(gib, kind);
      assert.ok(bytes.total <= gib * 2 ** 30);
      assert.ok(passes.tokens >= 712 && decode.fillTokens >= decode.rows);
      assert.ok(decode.pages >= pagesToFinish(712));
    },
  );
  fc.assert(property, { seed: 4, numRuns: 20 });
});

test("with ample memory micro-batches are only as large as speed needs, and with little the layers are recomputed", () => {
  assert.deepEqual([planFor(40).passes.tokens, planFor(40).passes.recompute], [712, false]);
  assert.equal(planFor(1.8).passes.recompute, true);
});

test("a GPU keeps every operand only with room to spare", () => {
  const small = { ...WORKLOAD, replies: 8, training: { exampleTokens: 712, stepTokens: 2000 } };
  const keeps = (...args) => Boolean(planFor(...args).passes.keepAll);
  assert.deepEqual([keeps(10, "cuda", small), keeps(10, "cuda"), keeps(10, "cpu", small)], [true, false, false]);
});

test("kept activations take only what is left of the budget, and change no choice that could alter a result", () => {
  const wishing = (keep) => ({ ...WORKLOAD, sampled: { promptTokens: 600, tokens: 9000, keep } });
  const property = fc.property(
    fc.double({ min: 2.3, max: 10, noNaN: true }),
    fc.constantFrom("cpu", "cuda"),
    (gib, kind) => {
      const [kept, plain] = [true, false].map((keep) => planFor(gib, kind, wishing(keep)));
      assert.ok(kept.bytes.total <= gib * 2 ** 30 && plain.kept === undefined);
      assert.deepEqual(choicesOf(kept), choicesOf(plain));
    },
  );
  fc.assert(property, { seed: 4, numRuns: 5 });
  const few = { ...wishing(null), replies: 8 };
  const { kept, bytes, budget, passes } = planFor(6, "cpu", few);
  // A token of this model takes about 0.9 MiB.
  assert.ok(kept.tokens > 2000 && kept.tokens < 9000 && budget - bytes.total < 2 ** 20, `${kept.tokens}`);
  assert.deepEqual([passes.tokens, planFor(6, "cuda", few).kept], [600 + 384, undefined]);
});

test("the default budget is a share of what is free", () => {
  assert.equal(planFor(null).budget, 8 * 2 ** 30);
});

test("a job that cannot fit is refused, with what to lower", () => {
  assert.throws(
    () => planFor(1),
    (error) => error instanceof InputError && /at least 1\.\d+ GiB.*lower max_new_tokens/.test(error.message),
  );
  assert.throws(() => planFor(80, "cpu", { ...WORKLOAD, sequenceTokens: 50000 }), /room for 40960/);
});

test("training allocates no more than the plan says", async (t) => {
  const files = await tinyModel({ hidden: 256, intermediate: 1024, layers: 4 });
  const { device } = await openDevice(deviceSettings.parse({ device: "cpu", threads: 2 }));
  t.after(() => device.close());
  let allocated = 0;
  const counting = {
    ...device,
    allocate: (bytes) => {
      allocated += bytes;
      return device.allocate(bytes);
    },
  };
  const plan = planMemory(files.architecture, { ...WORKLOAD, lora: LORA }, device.info, {
    precision: "bf16",
    memory_budget: 0.25,
  });
  const engine = await Engine.load(counting, files, plan);
  const [policy] = await Promise.all([1, 2].map((seed) => engine.adapter(randomAdapter(files.architecture, seed))));
  new Trainer(engine, policy).free();
  // The plan also sets up to 32 MiB aside for the kernels' own scratch memory.
  assert.ok(
    allocated <= plan.bytes.total && allocated >= plan.bytes.total - 2 ** 25,
    `${allocated} of ${plan.bytes.total}`,
  );
});
