import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { microBatches } from "#dist/model/micro-batches.js";

/** The tokens that a row attends to, itself last, by the `attention` op's contract. */
function contextOf({ tokens, segments }, row) {
  const all = Array.from({ length: segments.length / 3 }, (_, i) => segments.slice(3 * i, 3 * i + 3));
  const [start, , parent] = all.find(([first, length]) => row >= first && row < first + length);
  const prefix = parent < 0 ? [] : tokens.slice(all[parent][0], all[parent][0] + all[parent][1]);
  return [...prefix, ...tokens.slice(start, row + 1)];
}

const tokens = (minLength) => fc.array(fc.integer({ min: 0, max: 1 }), { minLength, maxLength: 6 });
const example = fc
  .record({
    prompt: tokens(1),
    completion: tokens(0),
    flags: fc.option(fc.array(fc.boolean(), { minLength: 6, maxLength: 6 })),
  })
  .map(({ flags, ...rest }) => ({ ...rest, mask: flags?.slice(0, rest.completion.length) }));

test("every trained token is predicted once, from exactly the tokens before it", () => {
  const property = fc.property(
    fc.array(example, { maxLength: 12 }),
    fc.integer({ min: 11, max: 60 }),
    (examples, capacity) => {
      const seen = examples.map(() => []);
      for (const batch of microBatches(examples, capacity)) {
        assert.ok(batch.tokens.length > 0 && batch.tokens.length <= capacity);
        for (const { example: index, first, count } of batch.spans) {
          for (let i = first; i < first + count; i++) {
            const context = contextOf(batch, batch.targetRows[i]);
            assert.equal(batch.positions[batch.targetRows[i]], context.length - 1);
            seen[index].push([...context, batch.targets[i]]);
          }
        }
      }
      const expected = examples.map(({ prompt, completion, mask }) =>
        completion.flatMap((_, i) => (mask && !mask[i] ? [] : [[...prompt, ...completion.slice(0, i + 1)]])),
      );
      assert.deepEqual(seen, expected);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("a group's prompt stands once, and there is no padding", () => {
  const prompt = [1, 2, 3, 4];
  const batches = microBatches(
    [
      { prompt, completion: [5, 6, 7] },
      { prompt: [...prompt], completion: [8] },
    ],
    100,
  );
  assert.deepEqual(
    batches.map(({ tokens, segments }) => ({ tokens, segments })),
    [{ tokens: [1, 2, 3, 4, 5, 6, 4], segments: [0, 3, -1, 3, 3, 0, 6, 1, 0] }],
  );
});

test("different prompts share the system prompt that they begin with", () => {
  const [batch] = microBatches(
    [
      { prompt: [1, 2, 3, 9], completion: [5] },
      { prompt: [1, 2, 4, 9], completion: [6] },
    ],
    100,
  );
  assert.deepEqual(batch.tokens, [1, 2, 3, 9, 4, 9]);
});

test("a group that fits one micro-batch is not split to fill another", () => {
  const group = (token) => [1, 2].map((end) => ({ prompt: [token, token, token], completion: [0, end] }));
  assert.deepEqual(
    microBatches([...group(7), ...group(8)], 10).map(({ tokens }) => tokens.length),
    [6, 6],
  );
});

test("a group that is too large passes its prompt on from one micro-batch to the next", () => {
  const group = (token) => [1, 2, 3].map((end) => ({ prompt: Array(18).fill(token), completion: [0, 0, end] }));
  const batches = microBatches([...group(7), ...group(8)], 22);
  const chain = [
    [0, 16],
    [16, 16],
    [16, 0],
  ];
  assert.deepEqual(
    batches.map(({ inherited, passedOn }) => [inherited, passedOn]),
    [...chain, ...chain],
  );
});

test("an example that is too long is refused, not cut", () => {
  assert.throws(() => microBatches([{ prompt: [1, 2, 3], completion: [4, 5] }], 3), /4 tokens.*allows 3/);
});
