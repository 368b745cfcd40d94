import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { batchAt, learningRate, totalSteps } from "#dist/train/schedule.js";

test("each epoch takes every item once", () => {
  const property = fc.property(
    fc.integer({ min: 1, max: 40 }),
    fc.integer({ min: 1, max: 12 }),
    fc.nat(3),
    (count, size, epoch) => {
      const items = Array.from({ length: count }, (_, i) => i);
      const steps = totalSteps({ num_epochs: 1, batch_size: size, max_steps: null }, count);
      const taken = Array.from({ length: steps }, (_, step) => batchAt(items, size, epoch * steps + step, [7])).flat();
      assert.deepEqual(
        taken.toSorted((a, b) => a - b),
        items,
      );
    },
  );
  fc.assert(property, { seed: 6 });
});

test("the order differs between epochs and between seeds", () => {
  const items = Array.from({ length: 20 }, (_, i) => i);
  assert.notDeepEqual(batchAt(items, 20, 0, [1]), batchAt(items, 20, 1, [1]));
  assert.notDeepEqual(batchAt(items, 20, 0, [1]), batchAt(items, 20, 0, [2]));
});

test("max_steps overrides the epochs, which may be a fraction", () => {
  assert.equal(totalSteps({ num_epochs: 1.5, batch_size: 4, max_steps: null }, 10), 5);
  assert.equal(totalSteps({ num_epochs: 1, batch_size: 4, max_steps: 30 }, 10), 30);
});

test("the rate rises, then falls, and is never 0", () => {
  const rates = (lr_schedule, warmup_ratio = 1 / 3) =>
    [1, 2, 3, 4, 5, 6].map((step) =>
      Number(learningRate({ learning_rate: 2, warmup_ratio, lr_schedule }, step, 6).toFixed(3)),
    );
  assert.deepEqual(rates("linear"), [1, 2, 2, 1.5, 1, 0.5]);
  assert.deepEqual(rates("cosine"), [1, 2, 2, 1.707, 1, 0.293]);
  assert.deepEqual(rates("constant", 0), [2, 2, 2, 2, 2, 2]);
});

test("four times the base batch size doubles the rate, through the warm-up too", () => {
  const settings = { learning_rate: 0.1, lr_schedule: "constant", warmup_ratio: 0.5, batch_size: 32 };
  const rates = (lr_base_batch_size) =>
    [1, 4].map((step) => learningRate({ ...settings, lr_base_batch_size }, step, 4));
  assert.deepEqual(rates(null), [0.05, 0.1]);
  assert.deepEqual(rates(8), [0.1, 0.2]);
  assert.deepEqual(rates(128), [0.025, 0.05]);
});
