import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { PAGE_TOKENS } from "#dist/device/ops.js";
import { fillRuns, pagesToFinish, Scheduler } from "#dist/rollout/scheduler.js";

/** Runs a scheduler against a cache that holds token ids, checking that every row reads its own history. */
function simulate(rows, limits) {
  const scheduler = new Scheduler(limits);
  const cache = new Map();
  const cell = (pages, prefixLength, position) => {
    const gap = position < prefixLength ? 0 : Math.ceil(prefixLength / PAGE_TOKENS) * PAGE_TOKENS - prefixLength;
    const page = pages[Math.floor((position + gap) / PAGE_TOKENS)];
    assert.ok(page >= 0 && page < limits.pages);
    return page * PAGE_TOKENS + ((position + gap) % PAGE_TOKENS);
  };
  const counts = { filled: 0, refills: 0, sizes: [] };
  let next = 1000;
  let running = new Set();
  for (const row of rows) scheduler.add(row);
  while (!scheduler.isIdle) {
    const round = scheduler.next();
    assert.ok(round.rows.length > 0 && round.rows.length <= limits.rows);
    counts.sizes.push(round.rows.length);
    counts.refills += round.rows.filter(({ row }) => row.tokens.length > 0 && !running.has(row)).length;
    running = new Set(round.rows.map(({ row }) => row));
    for (const { tokens } of [...round.prefixes, ...round.tails]) counts.filled += tokens.length;
    for (const { tokens, position, prefixLength, pages } of [...round.prefixes, ...round.tails]) {
      for (const [i, token] of tokens.entries()) cache.set(cell(pages, prefixLength, position + i), token);
    }
    for (let step = 0; step < limits.steps; step++) {
      for (const { row, prefixLength, pages } of round.rows.filter(({ row }) => row.tokens.length < row.length)) {
        const history = [...row.prompt, ...row.tokens];
        cache.set(cell(pages, prefixLength, history.length - 1), history.at(-1));
        assert.deepEqual(
          history.map((_, p) => cache.get(cell(pages, prefixLength, p))),
          history,
        );
        row.tokens.push(next++);
      }
    }
    scheduler.retire(round.rows.map(({ row }) => row).filter((row) => row.tokens.length === row.length));
  }
  return counts;
}

const promptOf = (id, length) => Array.from({ length }, (_, i) => id * 100 + i);
const rowOf = (prompt, length, maxNewTokens = length) => ({ prompt, length, maxNewTokens, tokens: [] });

test("every row finishes and reads only its own history, however few pages there are", () => {
  const row = fc.record({ prompt: fc.constantFrom(1, 2, 32, 33, 34, 70), length: fc.integer({ min: 1, max: 80 }) });
  const limits = fc.record({
    rows: fc.integer({ min: 1, max: 8 }),
    steps: fc.constantFrom(1, 3, 8, 40),
    pages: fc.integer({ min: pagesToFinish(70 + 80), max: 20 }),
  });
  let refills = 0;
  const property = fc.property(fc.array(row, { minLength: 1, maxLength: 10 }), limits, (specs, limit) => {
    const rows = specs.map(({ prompt, length }) =>
      rowOf(
        promptOf(prompt, prompt).map((token, i) => (i < 20 ? i : token)),
        length,
        80,
      ),
    );
    refills += simulate(rows, limit).refills;
    assert.deepEqual(
      rows.map(({ tokens }) => tokens.length),
      specs.map(({ length }) => length),
    );
  });
  fc.assert(property, { seed: 2, numRuns: 150 });
  assert.ok(refills > 0, "no row was ever set aside, so that path went untested");
});

test("a group's prompt is computed once, even when the group does not fit one batch", () => {
  const rows = Array.from({ length: 8 }, () => rowOf(promptOf(1, 50), 5));
  assert.equal(simulate(rows, { rows: 3, pages: 100, steps: 1 }).filled, 49);
});

test("a system prompt is computed once for all the prompts that begin with it", () => {
  const rows = Array.from({ length: 8 }, (_, i) => rowOf([...promptOf(9, 40), ...promptOf(i, 4)], 5));
  assert.equal(simulate(rows, { rows: 3, pages: 100, steps: 1 }).filled, 40 + 8 * 3);
});

test("a finished row leaves the batch at once, and a waiting one takes its place", () => {
  const rows = [1, 4, 2].map((length, i) => rowOf(promptOf(i, 3), length));
  assert.deepEqual(simulate(rows, { rows: 2, pages: 100, steps: 1 }).sizes, [2, 2, 2, 1]);
});

test("a row that could never fit is refused", () => {
  assert.throws(() => new Scheduler({ rows: 1, pages: 2, steps: 1 }).add(rowOf(promptOf(1, 40), 10)), /more pages/);
});

test("fills are cut into runs that keep every token in order, with one piece of a fill in each", () => {
  const lengths = fc.array(fc.integer({ min: 0, max: 30 }), { maxLength: 8 });
  const limits = fc.record({ tokens: fc.integer({ min: 1, max: 20 }), rows: fc.integer({ min: 1, max: 4 }) });
  const property = fc.property(lengths, limits, (sizes, limit) => {
    const fills = sizes.map((size, id) => ({ tokens: promptOf(id, size), position: 7, prefixLength: id, pages: [] }));
    const runs = fillRuns(fills, limit);
    for (const run of runs) {
      assert.ok(run.length <= limit.rows && run.flatMap(({ tokens }) => tokens).length <= limit.tokens);
      assert.equal(new Set(run.map(({ prefixLength }) => prefixLength)).size, run.length);
    }
    const placed = (list) => list.flatMap(({ tokens, position }) => tokens.map((token, i) => [token, position + i]));
    assert.deepEqual(placed(runs.flat()), placed(fills));
  });
  fc.assert(property, { seed: 3 });
});
