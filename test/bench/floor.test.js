import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { backwardOps, costsOf, countsOf, forwardOps, grpoFloor, samplingFloor, sftFloor } from "../../bench/floor.js";
import { architectureOf, SHAPES } from "../../bench/shapes.js";

const SHAPE = { layers: 2, hidden: 32, intermediate: 64, heads: 2, kvHeads: 1, headDim: 16, vocab: 10 };
/** Powers of ten, so that each count shows in a digit of its own. */
const COSTS = { dense: 1000, lora: 100, head: 10, attention: 1, weightBytes: 500, keyValueBytes: 10 };
const GROUP = [{ prompt: [7, 8], lengths: [3, 1] }];
const ONLY_OPS = { flops: 1, bandwidth: Infinity };

test("a small shape's costs are those worked out by hand", () => {
  // A layer has 64 × (16 + 8 + 8 + 16 + 3 × 32) weights, and at rank 1 an adapter of 8 × (8 + 6 + 6 + 8 + 3 × 12).
  assert.deepEqual(costsOf(architectureOf(SHAPE), 1), {
    dense: 2 * 18432,
    lora: 2 * 1024,
    head: 640,
    attention: 256,
    weightBytes: 2 * (18432 + 1024 + 320),
    keyValueBytes: 128,
  });
});

test("the shapes have their models' published sizes", () => {
  const millions = (name) => Math.round(costsOf(architectureOf(SHAPES[name])).weightBytes / 2e6);
  // Norms and biases are not counted, which takes the first from 134.52 to 134.48.
  const sizes = {
    "SmolLM2-135M": 134,
    "SmolLM2-360M": 362,
    "SmolLM2-1.7B": 1711,
    "Qwen2.5-0.5B": 494,
    "Qwen3-0.6B": 596,
    "Qwen3-4B": 4022,
    "Gemma-3-270M": 268,
    "LFM2-350M": 354,
    "Qwen3.5-0.8B": 752,
  };
  for (const [name, size] of Object.entries(sizes)) assert.equal(millions(name), size, name);
});

test("a group's prompt counts once, and so does what prompts begin with", () => {
  // The prompt's tokens see 1 and 2 keys, and the longer completion's two fed tokens 3 and 4.
  assert.deepEqual(countsOf(GROUP), { fed: 4, pairs: 10, predicted: 4 });
  const other = { prompt: [7, 9, 8], lengths: [1] };
  assert.deepEqual(countsOf([other, ...GROUP]), { fed: 6, pairs: 15, predicted: 5 });
});

test("the passes add up as worked out by hand", () => {
  const counts = countsOf(GROUP);
  assert.equal(forwardOps(COSTS, counts), 4000 + 400 + 40 + 10);
  assert.equal(backwardOps(COSTS, counts), 4000 + 800 + 40 + 20);
  assert.equal(sftFloor(COSTS, GROUP, { flops: 10 }), (4450 + 4860) / 10);
  // The first tokens of a group's completions come from one row of the head.
  assert.equal(samplingFloor(COSTS, GROUP, ONLY_OPS), 4440);
  assert.equal(grpoFloor(COSTS, GROUP, ONLY_OPS), 4440 + 4050 + 4860);
  assert.equal(grpoFloor(COSTS, GROUP, ONLY_OPS, true), 4440 + 4050 + 4450 + 4860);
});

test("each sampling step takes the longer of its operations and its reads", () => {
  // The steps have 2213, 1113 and 1114 operations, and read the weights and 0, 2 and 3 cached tokens.
  assert.equal(samplingFloor(COSTS, GROUP, { flops: 1, bandwidth: 0.25 }), 2213 + 4 * 520 + 4 * 530);
  assert.equal(samplingFloor(COSTS, GROUP, { flops: 1, bandwidth: 0.25, cacheBytes: 245 }), 2213 + 1113 + 4 * 285);
});

test("the floor does not depend on the groups' order, and sharing never raises it", () => {
  const list = (item) => fc.array(item, { minLength: 1, maxLength: 4 });
  const groups = list(fc.record({ prompt: list(fc.nat(1)), lengths: list(fc.integer({ min: 1, max: 5 })) }));
  const floor = (work) => grpoFloor(COSTS, work, { flops: 1, bandwidth: 0.125 });
  const property = fc.property(groups, (work) => {
    const apart = work.map(({ prompt, lengths }, i) => ({ prompt: prompt.map((token) => token + 2 * i), lengths }));
    assert.equal(floor(work.toReversed()), floor(work));
    assert.ok(floor(work) <= floor(apart));
  });
  fc.assert(property, { seed: 1 });
});

test("a tool's result is fed and attended to, and never predicted", () => {
  const groups = [{ prompt: [7, 8], lengths: [3], inserted: [2] }];
  assert.deepEqual(countsOf(groups), { fed: 6, pairs: 21, predicted: 3 });
  assert.equal(samplingFloor(COSTS, groups, ONLY_OPS), 6 * 1100 + 21 + 30);
});
