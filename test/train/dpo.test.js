import assert from "node:assert/strict";
import { test } from "node:test";
import { sum } from "#dist/support/numbers.js";
import { dpoObjective, Reference } from "#dist/train/dpo.js";
import { Trainer } from "#dist/train/trainer.js";
import { assertAtMost, relativeError } from "../helpers/compare.js";
import { randomAdapter, randomTokens, tinyEngine, tinyModel, valuesOf } from "../helpers/engine.js";

const pairOf = (prompt, chosen, rejected) => ({ prompt, completion: chosen, more: [{ prompt, completion: rejected }] });

test("a pair's loss and weights, by hand", () => {
  // The chosen reply has gained 1 on the reference and the rejected one has lost 1, so the margin is 2β = log 3.
  const beta = Math.log(3) / 2;
  const example = { ...pairOf([0], [1, 2], [3, 4, 5]), reference: [-4, -5] };
  const { loss, weights } = dpoObjective(beta)(example, Float32Array.of(-1, -2, -1, -2, -3));
  // σ(log 3) = 3/4.
  assertAtMost(Math.abs(loss - Math.log(4 / 3)), 1e-15, "the loss's error");
  assertAtMost(
    relativeError(
      weights,
      [-1, -1, 1, 1, 1].map((sign) => (sign * beta) / 4),
    ),
    1e-15,
    "the weights' error",
  );
});

test("no margin overflows", () => {
  const at = (reference) => dpoObjective(1)({ ...pairOf([0], [1], [2]), reference }, Float32Array.of(0, 0));
  assert.deepEqual(at([5000, 0]), { loss: 5000, weights: Float64Array.of(-1, 1) });
  assert.deepEqual(at([0, 5000]), { loss: 0, weights: Float64Array.of(-0, 0) });
});

test("a pair's prompt is fed once, and only a pair that micro-batches part is scored ahead", async (t) => {
  const files = await tinyModel();
  const pairs = [1, 2, 3].map((i) => ({
    ...pairOf(randomTokens(24, i), randomTokens(6 * i, i, "chosen"), randomTokens(5 * i, i, "rejected")),
    reference: [-33 * i, -28 * i],
  }));
  const outcomes = [];
  // The pairs take 34, 45 and 56 rows.
  for (const tokens of [160, 48]) {
    const engine = await tinyEngine(t, files, { precision: "fp32", passes: { tokens } });
    const trainer = new Trainer(engine, await engine.adapter(randomAdapter(files.architecture, 1)));
    const [scored, packed] = ["score", "batchesOf"].map((method) => t.mock.method(engine.passes, method).mock);
    const { loss } = await trainer.accumulate(pairs, dpoObjective(0.1), 1, pairs.length);
    outcomes.push({
      loss,
      gradient: valuesOf(await trainer.gradient.read()),
      ahead: scored.calls.flatMap((call) => call.arguments[0].map(({ completion }) => completion.length)),
      fed: sum(packed.calls.at(-1).result.map((batch) => batch.tokens.length - batch.inherited)),
    });
  }
  const [whole, parted] = outcomes;
  assert.deepEqual([whole.fed, whole.ahead, parted.ahead], [34 + 45 + 56, [], [18, 15]]);
  assertAtMost(Math.abs(parted.loss - whole.loss), 1e-12, "the loss's error");
  // The same fp32 terms are added in another order.
  assertAtMost(relativeError(parted.gradient, whole.gradient), 1e-5, "the gradient's error");
});

test("the reference scores a pair once, unless its scores depend on the batch", async () => {
  const pairs = [1, 2].map((i) => ({ example: () => pairOf([0], [i], [i, i]) }));
  for (const [remembers, expected] of [
    [true, [1, 1]],
    [false, [1, 2, 2]],
  ]) {
    const asked = [];
    const reference = new Reference(async (examples) => {
      asked.push(examples.length);
      return examples.map(({ completion: [i] }) => ({ logProbs: Float32Array.of(-i, -2, -3) }));
    }, remembers);
    for (const batch of [pairs.slice(1), pairs]) await reference.examplesOf(batch);
    const examples = await reference.examplesOf(pairs);
    assert.deepEqual(
      [asked, examples.map((each) => each.reference)],
      [
        expected,
        [
          [-1, -5],
          [-2, -5],
        ],
      ],
    );
  }
});
