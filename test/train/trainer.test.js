import assert from "node:assert/strict";
import { test } from "node:test";
import { byteSize } from "#dist/engine/device/tensor.js";
import { groupAdvantages } from "#dist/train/advantages.js";
import { grpoObjective, sftObjective } from "#dist/train/objectives.js";
import { sftLoss } from "#dist/train/sft.js";
import { Trainer } from "#dist/train/trainer.js";
import { testBackends } from "../helpers/backends.js";
import { assertAtMost, largestError, relativeError } from "../helpers/compare.js";
import { randomAdapter, randomTokens, tinyEngine, tinyModel, valuesOf } from "../helpers/engine.js";

const files = await tinyModel();
const weights = randomAdapter(files.architecture, 1);
const UPDATE = { learningRate: 1e-2, weightDecay: 0.1, maxGradNorm: 1 };
const grpo = grpoObjective({ klCoef: 0, clipRange: 0.2 });

const examples = [3, 40, 17, 1, 9, 25].map((length, i) => ({
  prompt: randomTokens(i < 4 ? 21 : 8, i < 4),
  completion: randomTokens(length, i),
  advantage: [1, -0.5, 0.25, -0.75, 0.6, -0.6][i],
}));

async function trainerOf(t, options) {
  const engine = await tinyEngine(t, files, options);
  return new Trainer(engine, await engine.adapter(weights));
}

async function gradientOf(t, options, batch = examples, objective = grpo) {
  const trainer = await trainerOf(t, { precision: "fp32", ...options });
  const { loss, tokens } = await trainer.accumulate(batch, objective, 0.7);
  return { loss, tokens, gradient: valuesOf(await trainer.gradient.read()) };
}

// fp32 sums taken in another order.
const REORDERED = 1e-5;

for (const tokens of [60, 75, 100]) {
  test(`micro-batches of ${tokens} tokens give the whole batch's gradient`, async (t) => {
    const [whole, split] = [await gradientOf(t, {}), await gradientOf(t, { passes: { tokens, headRows: 7 } })];
    assertAtMost(relativeError(split.gradient, whole.gradient), REORDERED, "the gradient's error");
    assertAtMost(Math.abs(split.loss - whole.loss), 1e-12, "the loss's error");
  });
}

for (const { name: backend } of await testBackends()) {
  test(`${backend}: a prompt passed on between micro-batches gives the whole batch's gradient`, async (t) => {
    const options = { backend, precision: "bf16" };
    const [whole, split] = [await gradientOf(t, options), await gradientOf(t, { ...options, passes: { tokens: 60 } })];
    // The prompt's gradient is rounded to bf16, by 2^-9 of itself, once more for each micro-batch.
    assertAtMost(relativeError(split.gradient, whole.gradient), 0.01, "the gradient's error");
  });

  test(`${backend}: keeping every operand gives the same bytes`, async (t) => {
    const keeping = (keepAll) => gradientOf(t, { backend, precision: "bf16", passes: { tokens: 60, keepAll } });
    assert.deepEqual(await keeping(true), await keeping(false));
  });
}

test("with recomputation, split micro-batches give the whole batch's gradient too", async (t) => {
  const [whole, split] = [await gradientOf(t, {}), await gradientOf(t, { passes: { tokens: 60, recompute: true } })];
  assertAtMost(relativeError(split.gradient, whole.gradient), REORDERED, "the gradient's error");
});

test("sharing a prompt gives the gradient of computing it for each completion", async (t) => {
  const whole = await gradientOf(t, {});
  const total = whole.gradient.map(() => 0);
  for (const example of examples) {
    const { gradient, tokens } = await gradientOf(t, {}, [example]);
    for (const [i, value] of gradient.entries()) total[i] += (value * tokens) / whole.tokens;
  }
  assertAtMost(relativeError(whole.gradient, total), REORDERED, "the gradient's error");
});

for (const options of [{ passes: { recompute: true } }, { threads: 1 }, { threads: 5 }]) {
  test(`${JSON.stringify(options)} gives the same bytes`, async (t) => {
    assert.deepEqual(
      await gradientOf(t, { precision: "bf16", ...options }),
      await gradientOf(t, { precision: "bf16" }),
    );
  });
}

test("masked tokens are in neither the sum nor the denominator", async (t) => {
  const [example] = examples.slice(1);
  const masked = { ...example, mask: example.completion.map((_, i) => i >= 10 && i < 30) };
  const absent = { ...examples[0], mask: [false, false, false] };
  const same = {
    prompt: [...example.prompt, ...example.completion.slice(0, 10)],
    completion: example.completion.slice(10, 30),
  };
  const [actual, expected] = [
    await gradientOf(t, {}, [absent, masked], sftObjective),
    await gradientOf(t, {}, [same], sftObjective),
  ];
  assert.deepEqual([actual.tokens, actual.loss], [20, expected.loss]);
  assertAtMost(relativeError(actual.gradient, expected.gradient), REORDERED, "the gradient's error");
});

test("a fully masked batch has a loss and a gradient of 0, not NaN", async (t) => {
  const { loss, tokens, gradient } = await gradientOf(t, {}, [{ ...examples[0], mask: [false, false, false] }]);
  assert.deepEqual([loss, tokens, new Set(gradient)], [0, 0, new Set([0])]);
});

test("a gradient that is not finite changes nothing, not even the optimiser's state", async (t) => {
  const [upset, calm] = [await trainerOf(t), await trainerOf(t)];
  await upset.accumulate([{ ...examples[0], advantage: 1e39 }], grpo);
  assert.ok(!Number.isFinite(await upset.update(UPDATE)));
  assert.deepEqual(await upset.adapter.read(), weights);
  for (const trainer of [upset, calm]) {
    await trainer.accumulate(examples, grpo);
    await trainer.update(UPDATE);
  }
  assert.deepEqual(await upset.adapter.read(), await calm.adapter.read());
});

for (const { name: backend } of await testBackends()) {
  test(`${backend}: training lowers the loss, and never writes the base weights`, async (t) => {
    const trainer = await trainerOf(t, { backend });
    const { device, weights: base } = trainer.engine.model;
    const last = base.finalNorm;
    const baseBytes = () => device.read({ buffer: last.buffer, offset: 0 }, last.offset + byteSize(last));
    const before = { bytes: await baseBytes(), loss: await sftLoss(trainer, examples) };
    for (let step = 0; step < 2; step++) {
      await trainer.accumulate(examples, sftObjective);
      await trainer.update(UPDATE);
    }
    assert.ok((await sftLoss(trainer, examples)) < before.loss - 0.5);
    assert.deepEqual(await baseBytes(), before.bytes);
  });
}

test("advantages are rewards minus the group's mean, and a missing reward is not a 0", async (t) => {
  const { device } = (await tinyEngine(t, files)).model;
  const advantages = await groupAdvantages(
    device,
    [
      [1, 1, 0, 0.8],
      [1, null, 0, null],
      [0.7, 0.7, null, 0.7],
    ],
    false,
  );
  // Rewards pass through fp32.
  assertAtMost(largestError(advantages.flat(), [0.3, 0.3, -0.7, 0.1, 0.5, 0, -0.5, 0, 0, 0, 0, 0]), 1e-7, "the error");
  assert.deepEqual(advantages[2], [0, 0, 0, 0]);
});
