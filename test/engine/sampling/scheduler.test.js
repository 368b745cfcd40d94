import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { PAGE_TOKENS } from "#dist/engine/device/ops.js";
import { fillRuns, pagesToFinish, Scheduler } from "#dist/engine/sampling/scheduler.js";
import { slotsFor } from "#dist/engine/sampling/state-slots.js";
import { largest, sum } from "#dist/support/numbers.js";

/** A KV cache whose cells hold a digest of all the tokens up to theirs, as keys and values depend on them all. So do its states. */
class Cache {
  cells = new Map();

  constructor({ pages, slots }) {
    Object.assign(this, { pages, slots });
  }

  cell({ pages, prefixLength }, position) {
    const gap = position < prefixLength ? 0 : Math.ceil(prefixLength / PAGE_TOKENS) * PAGE_TOKENS - prefixLength;
    const page = pages[Math.floor((position + gap) / PAGE_TOKENS)];
    assert.ok(page >= 0 && page < this.pages && pages.length <= this.pages);
    return page * PAGE_TOKENS + ((position + gap) % PAGE_TOKENS);
  }

  static digest = (before, token) => (Math.imul(before, 1000003) + token + 1) | 0;

  write(place, position, token) {
    const before = position === 0 ? 0 : this.cells.get(this.cell(place, position - 1));
    this.cells.set(this.cell(place, position), Cache.digest(before, token));
    if (!this.slots) return;
    const { slot, source, position: first } = place.state;
    assert.ok(slot >= 0 && slot < this.slots);
    if (position > 0) assert.equal(this.cells.get(`slot ${position === first ? source : slot}`), before);
    this.cells.set(`slot ${slot}`, Cache.digest(before, token));
  }

  /** No sequence of a run may read or write a slot that another writes. */
  assertSlotsApart(places, positionOf) {
    if (!this.slots) return;
    const written = new Set(places.map(({ state }) => state.slot));
    assert.equal(written.size, places.length);
    for (const place of places) {
      const { slot, source, position } = place.state;
      assert.ok(positionOf(place) !== position || source === slot || !written.has(source));
    }
  }

  /** Also checks that no fill reads a page that another of its wave writes. */
  fill(wave) {
    const pagesOf = (fill, first) =>
      Array.from({ length: fill.position + fill.tokens.length - first }, (_, i) =>
        Math.floor(this.cell(fill, first + i) / PAGE_TOKENS),
      );
    this.assertSlotsApart(wave, ({ position }) => position);
    const writers = new Map(wave.flatMap((fill) => pagesOf(fill, fill.position).map((page) => [page, fill])));
    for (const fill of wave) {
      assert.ok(pagesOf(fill, 0).every((page) => (writers.get(page) ?? fill) === fill));
      for (const [i, token] of fill.tokens.entries()) this.write(fill, fill.position + i, token);
    }
  }

  assertHolds(place, history) {
    let digest = 0;
    for (const [position, token] of history.entries()) {
      digest = Cache.digest(digest, token);
      assert.equal(this.cells.get(this.cell(place, position)), digest);
    }
  }
}

/**
 * Runs a scheduler, checking that every row reads its own history. A row may have:
 * - `delay`, the rounds before it arrives;
 * - `cancelAt`, the count of tokens at which it is cancelled, while its round is on the device;
 * - `after()`, which gives its episode's next row, if any. Otherwise the episode is released, unless `isLeftOpen`.
 *
 * `isOverwritten()` says whether something else used the cache while the scheduler was idle.
 */
function simulate(rows, limits, isOverwritten = () => false) {
  const scheduler = new Scheduler(limits);
  const cache = new Cache(limits);
  const counts = { filled: 0, refills: 0, sizes: [] };
  let next = 1000;
  let running = new Set();
  let coming = rows.map((row) => ({ row, at: row.delay ?? 0 }));
  for (let now = 0; coming.length > 0 || !scheduler.isIdle; now++) {
    assert.ok(now < 1e4, "the rows never end");
    const wasIdle = scheduler.isIdle;
    for (const { row, at } of coming) if (at === now) scheduler.add(row);
    coming = coming.filter(({ at }) => at > now);
    if (scheduler.isIdle) continue;
    if (wasIdle && isOverwritten()) {
      cache.cells.clear();
      scheduler.invalidate();
    }
    const round = scheduler.next();
    assert.ok(round.rows.length > 0 && round.rows.length <= limits.rows);
    counts.sizes.push(round.rows.length);
    counts.refills += round.rows.filter(({ row }) => row.tokens.length > 0 && !running.has(row)).length;
    running = new Set(round.rows.map(({ row }) => row));
    const cancelled = [...running].filter((row) => row.tokens.length >= row.cancelAt);
    for (const row of cancelled) scheduler.cancel(row);
    for (const { tokens } of round.waves.flat()) counts.filled += tokens.length;
    for (const wave of round.waves) cache.fill(wave);
    cache.assertSlotsApart(round.rows, ({ row }) => row.prompt.length - 1 + row.tokens.length);
    for (let step = 0; step < limits.steps; step++) {
      for (const { row, ...place } of round.rows.filter(({ row }) => row.tokens.length < row.length)) {
        const history = [...row.prompt, ...row.tokens];
        cache.write(place, history.length - 1, history.at(-1));
        cache.assertHolds(place, history);
        row.tokens.push(next++);
      }
    }
    const finished = [...running].filter((row) => row.tokens.length === row.length);
    scheduler.retire(finished);
    for (const row of new Set([...finished, ...cancelled])) {
      row.endedAt = now;
      const following = row.after?.();
      if (following) coming.push({ row: following, at: now + 1 + following.delay });
      else if (row.episode && !row.isLeftOpen) scheduler.release(row.episode);
    }
  }
  return { ...counts, freePages: scheduler.freePages, freeSlots: scheduler.freeSlots };
}

const promptOf = (id, length) => Array.from({ length }, (_, i) => id * 100 + i);
const rowOf = (prompt, length, maxNewTokens = length) => ({ prompt, length, maxNewTokens, tokens: [] });

/**
 * An episode's first row, with all its rows so far as `turns`. A later turn's prompt is the history, less its last
 * `dropped` tokens, and then `added` new ones.
 */
function episodeOf(prompt, specs, rest) {
  const [episode, turns] = [{}, []];
  const turnAt = (history) => {
    const spec = specs[turns.length];
    if (!spec) return undefined;
    const { length, added = 0, dropped = 0, delay = 0, cancelAt } = spec;
    const tokens =
      turns.length === 0
        ? history
        : [...history.slice(0, Math.max(1, history.length - dropped)), ...promptOf(7, added)];
    const row = { ...rowOf(tokens, length), ...rest, episode, turns, delay, cancelAt };
    row.after = () => turnAt([...row.prompt, ...row.tokens]);
    turns.push(row);
    return row;
  };
  return turnAt(prompt);
}

const repeated = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const AMPLE = { rows: 8, pages: 200, steps: 1 };
/** For a model without recurrent layers, and for one with. */
const bothKinds = (limits) => [limits, { ...limits, slots: slotsFor(limits.rows) }];
const SLOTS = fc.constantFrom(undefined, undefined, 4, 5, 11);

test("every row finishes and reads only its own history, however few pages there are", () => {
  const row = fc.record({ prompt: fc.constantFrom(1, 2, 32, 33, 34, 70), length: fc.integer({ min: 1, max: 80 }) });
  const limits = fc.record({
    rows: fc.integer({ min: 1, max: 8 }),
    steps: fc.constantFrom(1, 3, 8, 40),
    slots: SLOTS,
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
  for (const limits of bothKinds({ ...AMPLE, rows: 3 })) {
    const rows = repeated(24, (i) => rowOf(promptOf(Math.floor(i / 8), 50), 5 + (i % 3)));
    assert.equal(simulate(rows, limits).filled, 3 * 49);
  }
});

test("a system prompt is computed once for all the prompts that begin with it", () => {
  for (const limits of bothKinds({ ...AMPLE, rows: 3 })) {
    const rows = repeated(8, (i) => rowOf([...promptOf(9, 40), ...promptOf(i, 4)], 5));
    assert.equal(simulate(rows, limits).filled, 40 + 8 * 3);
  }
});

test("episodes end, read only their own history and leave no page behind, whatever their tools do", () => {
  const rarely = (arbitrary) => fc.oneof({ weight: 4, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary });
  const turn = fc.record({
    length: fc.constantFrom(1, 2, 7, 31, 70),
    added: fc.nat(35),
    delay: fc.constantFrom(0, 0, 1, 5, 40),
    dropped: rarely(fc.nat(120)),
    cancelAt: rarely(fc.nat(10)),
  });
  const episode = fc.record({
    tools: fc.constantFrom([1, 0], [1, 40], [1, 96], [1, 100], [2, 70]),
    question: fc.constantFrom([3, 1], [4, 1], [5, 29], [6, 33]),
    turns: fc.array(turn, { minLength: 1, maxLength: 3 }),
    isLeftOpen: rarely(fc.constant(true)),
  });
  const limits = fc.record({
    rows: fc.integer({ min: 1, max: 8 }),
    steps: fc.constantFrom(1, 3, 8),
    slots: SLOTS,
    spare: fc.constantFrom(0, 0, 1, 3, 20),
  });
  const episodes = fc.array(episode, { minLength: 1, maxLength: 12, size: "max" });
  let refills = 0;
  const property = fc.property(episodes, limits, fc.infiniteStream(fc.boolean()), (specs, limit, overwritten) => {
    const rows = specs.map(({ tools, question, turns, isLeftOpen }) =>
      episodeOf([...promptOf(...tools), ...promptOf(...question)], turns, { isLeftOpen }),
    );
    const longest = largest(
      specs.map(({ turns }, i) => rows[i].prompt.length + sum(turns.map((t) => t.length + t.added))),
    );
    const pages = pagesToFinish(longest) + limit.spare;
    const counts = simulate(rows, { ...limit, pages }, () => overwritten.next().value);
    refills += counts.refills;
    for (const [i, { turns }] of rows.entries()) {
      assert.equal(turns.length, specs[i].turns.length);
      assert.ok(turns.every(({ tokens, length, cancelAt = length }) => tokens.length >= Math.min(length, cancelAt)));
    }
    if (!specs.some(({ isLeftOpen }) => isLeftOpen))
      assert.deepEqual([counts.freePages, counts.freeSlots], [pages, limit.slots]);
  });
  fc.assert(property, { seed: 4, numRuns: 160 });
  assert.ok(refills > 0, "no row was ever set aside, so that path went untested");
});

test("a later turn fills only its new tokens, however long its tool took", () => {
  const turns = (i) => [{ length: 9 }, { length: 30, added: 11, delay: 50 * i }, { length: 4, added: 6 }];
  for (const limits of bothKinds(AMPLE)) {
    const rows = repeated(8, (i) => episodeOf(promptOf(1, 50), turns(i)));
    // A turn fills the last sampled token, and leaves its own last to the decode step.
    assert.equal(simulate(rows, limits).filled, 49 + 8 * (11 + 6));
  }
});

test("a turn that changes its history goes on from there, or with states from the prompt's", () => {
  const filled = bothKinds(AMPLE).map((limits) => {
    const row = episodeOf(promptOf(1, 50), [{ length: 9 }, { length: 2, dropped: 4, added: 11 }]);
    return simulate([rowOf(promptOf(1, 50), 99), row], limits).filled;
  });
  assert.deepEqual(filled, [49 + 10, 49 + 6 + 10]);
});

test("where prompts that come one by one are seen to part, the state is saved for the next", () => {
  const rows = repeated(4, (i) => ({ ...rowOf([...promptOf(9, 100), ...promptOf(i, 11)], 20), delay: i }));
  assert.equal(simulate(rows, bothKinds(AMPLE)[1]).filled, 2 * 96 + 4 * (4 + 10));
});

test("after something else has used the cache, an episode is filled again from its start", () => {
  const row = episodeOf(promptOf(1, 50), [{ length: 9 }, { length: 2, added: 11 }]);
  assert.equal(simulate([row], AMPLE, () => true).filled, 49 + (49 + 9 + 11));
});

test("a slow tool holds up only its own episode, even if that holds the pages that others need", () => {
  const slow = episodeOf(promptOf(1, 60), [{ length: 1 }, { length: 1, delay: 500 }]);
  const others = repeated(3, (i) => ({ ...rowOf(promptOf(2 + i, 55), 5), delay: 1 }));
  simulate([slow, ...others], { rows: 4, pages: 3, steps: 1 });
  assert.deepEqual(
    others.map(({ endedAt }) => endedAt),
    [5, 10, 15],
  );
  assert.equal(slow.turns[1].tokens.length, 1);
});

test("episodes that are never released give their pages to the rows that come after", () => {
  const open = repeated(6, (i) => episodeOf(promptOf(i, 30), [{ length: 1 }], { isLeftOpen: true }));
  const later = repeated(3, (i) => ({ ...rowOf(promptOf(10 + i, 30), 30), delay: 5 }));
  assert.equal(simulate([...open, ...later], { rows: 8, pages: 12, steps: 1 }).sizes.at(-1), 3);
});

test("a quick tool's episode keeps its pages, though other rows are waiting for them", () => {
  const turns = (i) => [{ length: 3 + i }, { length: 3, added: 2, delay: 1 }];
  const rows = [{ ...rowOf([0], 60) }, ...repeated(6, (i) => episodeOf(promptOf(1, 33), turns(i)))];
  const { filled, sizes } = simulate(rows, { rows: 8, pages: 7, steps: 1 });
  assert.ok(Math.max(...sizes) < rows.length, "no row had to wait");
  assert.equal(filled, 32 + 6 * 2);
});

test("the whole pages of a tool description are computed once for all groups, and for rows that come later", () => {
  const row = (question, delay) => ({ ...rowOf([...promptOf(9, 100), ...promptOf(question, 11)], 20), delay });
  const groups = repeated(12, (i) => row(i % 4, 0));
  const later = [row(4, 3), row(5, 6), { ...rowOf(promptOf(6, 11), 2), delay: 6 }];
  for (const limits of [3, 16].flatMap((rows) => bothKinds({ ...AMPLE, rows }))) {
    const all = [...groups, ...later].map((each) => ({ ...each, tokens: [] }));
    assert.equal(simulate(all, limits).filled, 96 + 6 * (4 + 10) + 10);
  }
});

test("a cancelled row's place goes to the next in line", () => {
  const rows = [{ ...rowOf(promptOf(1, 3), 100), cancelAt: 2 }, rowOf(promptOf(2, 3), 4)];
  assert.equal(simulate(rows, { ...AMPLE, rows: 1 }).sizes.length, 3 + 4);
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
