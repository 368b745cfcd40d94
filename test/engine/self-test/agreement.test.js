import assert from "node:assert/strict";
import { test } from "node:test";
import { worstRow } from "#dist/engine/self-test/agreement.js";
import { wrongDraw } from "#dist/engine/self-test/draws.js";

const rowsOf = (...values) => values.flatMap((value) => Array(256).fill(value));

test("an error is a share of its row's norm, or of the typical row's if that is larger", () => {
  assert.deepEqual(worstRow(rowsOf(5, 0), rowsOf(4, 0), 256), { row: 0, error: 0.25 });
  assert.deepEqual(worstRow(rowsOf(4, 0, 0, 1), rowsOf(4, 0, 0, 0), 256), { row: 3, error: 0.5 });
  assert.deepEqual(worstRow(rowsOf(0), rowsOf(0), 256), { row: 0, error: 0 });
});

test("short rows count together", () => {
  assert.deepEqual(worstRow(rowsOf(1, 1).with(300, 2), rowsOf(1, 1), 2), { row: 128, error: 1 / 16 });
});

test("no tolerance admits NaN or infinity, on either side or on both", () => {
  for (const bad of [Number.NaN, Number.POSITIVE_INFINITY]) {
    for (const [actual, expected] of [
      [bad, 1],
      [1, bad],
      [bad, bad],
    ]) {
      assert.equal(Number.isFinite(worstRow([1, actual, 1], [1, expected, 1], 1).error), false);
    }
  }
});

test("a draw may fall either way only at the edge between two tokens", () => {
  const probabilities = [0.25, 0.5, 0.25];
  const logits = probabilities.map(Math.log);
  const accepted = (random, temperature = 1) =>
    [-1, 0, 1, 2, 3].filter((token) => !wrongDraw({ logits, temperature, random, token, logProb: logits[token] }));
  assert.deepEqual(
    [0.2, 0.2501, 0.26, 0.9].map((random) => accepted(random)),
    [[0], [0, 1], [1], [2]],
  );
  assert.deepEqual(accepted(0.1, 0), [1]);
  for (const logProb of [Number.NaN, logits[1] + 0.01]) {
    assert.match(wrongDraw({ logits, temperature: 1, random: 0.5, token: 1, logProb }), /log-probability/);
  }
});
