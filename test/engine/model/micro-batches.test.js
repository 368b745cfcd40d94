import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { microBatches } from "#dist/engine/model/micro-batches.js";
import { largest, sum } from "#dist/support/numbers.js";

/** The tokens that a row attends to, itself last, by the `attention` op's contract. */
function contextOf({ tokens, segments }, row) {
  const all = Array.from({ length: segments.length / 3 }, (_, i) => segments.slice(3 * i, 3 * i + 3));
  const upTo = ([start, , parent], end) => [
    ...(parent < 0 ? [] : upTo(all[parent], all[parent][0] + all[parent][1])),
    ...tokens.slice(start, end),
  ];
  return upTo(
    all.find(([first, length]) => row >= first && row < first + length),
    row + 1,
  );
}

/** Segments keep the op's order and depth, and rows that are passed on are the same in both micro-batches. */
function assertWellFormed(batches) {
  for (const [i, batch] of batches.entries()) {
    const path = [];
    for (let s = 0; s < batch.segments.length / 3; s++) {
      const [, length, parent] = batch.segments.slice(3 * s);
      assert.ok(length > 0 && (parent === -1 || path.includes(parent)));
      path.splice(path.indexOf(parent) + 1, 3, s);
      assert.ok(path.length <= 3);
    }
    assert.equal(batch.passedOn, batches[i + 1]?.inherited ?? 0);
    const kept = Math.max(batch.inherited, batch.passedOn);
    assert.ok(batch.targetRows.every((row) => row >= kept));
    assert.deepEqual([...batch.positions.slice(0, kept)], [...Array(kept).keys()]);
    if (batch.inherited > 0) {
      assert.deepEqual(contextOf(batch, batch.inherited - 1), [...batches[i - 1].tokens.slice(0, batch.inherited)]);
    }
  }
}

const run = (token, length) => Array(length).fill(token);
const computedRows = (batches) => sum(batches.map(({ tokens, inherited }) => tokens.length - inherited));

const tokens = (minLength) => fc.array(fc.integer({ min: 0, max: 1 }), { minLength, maxLength: 6 });
const example = fc
  .record({
    prefix: fc.constantFrom([], [], run(2, 20), run(2, 67), [...run(2, 67), ...run(3, 70)], run(4, 64)),
    prompt: fc.oneof(tokens(1), fc.constantFrom([0], run(5, 11), run(6, 18))),
    completion: tokens(0),
    flags: fc.option(fc.array(fc.boolean(), { minLength: 6, maxLength: 6 })),
  })
  .map(({ flags, prefix, prompt, ...rest }) => ({
    ...rest,
    prompt: [...prefix, ...prompt],
    mask: flags?.slice(0, rest.completion.length),
  }));

test("every trained token is predicted once, from exactly the tokens before it", () => {
  const property = fc.property(
    fc.array(example, { maxLength: 30, size: "max" }),
    fc.oneof(fc.nat(10), fc.nat(400)),
    (examples, spare) => {
      const capacity =
        spare + largest([1, ...examples.map(({ prompt, completion }) => prompt.length + completion.length - 1)]);
      const batches = microBatches(examples, capacity);
      assertWellFormed(batches);
      const seen = examples.map(() => []);
      for (const batch of batches) {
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
  fc.assert(property, { seed: 1, numRuns: 300 });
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
    batches.map(({ tokens, segments }) => ({ tokens: [...tokens], segments })),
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
  assert.deepEqual([...batch.tokens], [1, 2, 3, 9, 4, 9]);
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

const toolGroup = (tools, question, size = 2) =>
  Array.from({ length: size }, (_, i) => ({ prompt: [...tools, ...run(question, 17)], completion: run(i, 10) }));

test("a long prefix stands once over its groups, and a short one is not worth a level", () => {
  const segmentsOf = (tools) => microBatches([...toolGroup(tools, 7), ...toolGroup(tools, 8)], 1000)[0].segments;
  const parentsOf = (tools) => segmentsOf(tools).filter((_, i) => i % 3 === 2);
  assert.deepEqual(parentsOf(run(2, 64)), [-1, 0, 1, 1, 0, 4, 4]);
  assert.deepEqual(parentsOf(run(2, 63)), [-1, 0, 0, -1, 3, 3]);
});

test("a long prefix is computed once, however many micro-batches its groups take", () => {
  const examples = [7, 8, 9].flatMap((question) => toolGroup(run(2, 600), question, 4));
  for (const capacity of [626, 640, 660, 720, 2000]) {
    assert.equal(computedRows(microBatches(examples, capacity)), 600 + 3 * (16 + 4 * 10));
  }
});

test("groups with different tools share their own, and not just the system prompt before them", () => {
  const tools = (token) => [...run(2, 64), ...run(token, 200)];
  const examples = [7, 8, 9, 10].flatMap((question) => toolGroup(tools(3 + (question % 2)), question));
  assert.equal(computedRows(microBatches(examples, 300)), 2 * 264 + 4 * (16 + 2 * 10));
});

test("an example that is too long is refused, not cut", () => {
  assert.throws(() => microBatches([{ prompt: [1, 2, 3], completion: [4, 5] }], 3), /4 tokens.*allows 3/);
});
