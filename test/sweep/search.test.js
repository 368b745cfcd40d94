import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { median } from "#dist/support/numbers.js";
import { ranked, shouldStop } from "#dist/sweep/records.js";
import { searchOf } from "#dist/sweep/search.js";
import { gridPoints, parseSpace, pointCount, randomPoints, settingsAt } from "#dist/sweep/space.js";
import { suggest } from "#dist/sweep/tpe.js";
import { searched, TEST_FUNCTIONS } from "../helpers/test-functions.js";

const SEEDS = [...Array(20).keys()];

for (const [name, problem] of Object.entries(TEST_FUNCTIONS)) {
  test(`TPE beats random search on ${name}, over 20 seeds`, () => {
    assert.ok(Math.abs(problem.f(problem.at) - problem.least) < 1e-5, "the function has its published minimum");
    const regrets = (method) => SEEDS.map((seed) => searched(problem, method, 50, seed)[0].regret);
    const [tpe, random] = [regrets("tpe"), regrets("random")];
    // A sign test: 15 or more of 20 has a chance of 0.021.
    assert.ok(SEEDS.filter((seed) => tpe[seed] < random[seed]).length >= 15);
    assert.ok(median(tpe) < median(random) / 3, `${median(tpe)} against ${median(random)}`);
  });
}

test("TPE keeps away from points that failed or are under way", () => {
  const space = parseSpace({ x: { uniform: [0, 1] } }, "test");
  const scored = [0.5, 0.05, 0.95, 0.1, 0.9, 0.02, 0.98, 0.15, 0.85, 0.2].map((x) => [x]);
  const above = (others) => SEEDS.filter((seed) => suggest(space, scored, others, [seed])[0] > 0.5).length;
  assert.ok(above([[0.52], [0.55], [0.6], [0.65]]) <= 2);
  assert.ok(above([[0.48], [0.45], [0.4], [0.35]]) >= 18);
});

test("a grid has every combination in the order of its keys' names, and spaces a range's points on its own scale", () => {
  const written = { c: [null], b: { integer: [2, 3] }, a: { log: [1e-5, 1e-3], points: 3 } };
  const space = parseSpace(written, "test");
  assert.deepEqual(
    gridPoints(space).map((point) => settingsAt(space, point)),
    [1e-5, 1e-4, 1e-3].flatMap((a) => [2, 3].map((b) => ({ a, b, c: null }))),
  );
  const choicesOf = (range) => parseSpace({ range }, "test")[0].choices;
  assert.deepEqual(choicesOf({ uniform: [-0.3, 0.3], points: 5 }), [-0.3, -0.15, 0, 0.15, 0.3]);
  assert.deepEqual(choicesOf({ log_integer: [4, 64], points: 5 }), [4, 8, 16, 32, 64]);
  assert.deepEqual(choicesOf({ integer: [1, 2], points: 5 }), [1, 2]);
});

test("random points are even on each range's scale, its ends included", () => {
  const space = parseSpace({ a: { log: [1e-6, 1e-2] }, b: { integer: [1, 4] }, c: { uniform: [-1, 3] } }, "test");
  const points = randomPoints(space, 4000, [1]);
  for (const inQuarter of [([a]) => a < 1e-5, ([, b]) => b === 1, ([, b]) => b === 4, ([, , c]) => c < 0]) {
    // Four standard deviations.
    assert.ok(Math.abs(points.filter(inQuarter).length - 1000) < 110, String(inQuarter));
  }
});

test("any search stays in its space, and tries no point twice, in whatever order its trials start", () => {
  const pair = (number) =>
    fc.uniqueArray(number, { minLength: 2, maxLength: 2 }).map((ends) => ends.sort((a, b) => a - b));
  const scaled = (ends, power) => ends.map((end) => end * 10 ** power);
  const small = pair(fc.integer({ min: 1, max: 6 }));
  const power = fc.integer({ min: -9, max: 9 });
  const dimension = fc.oneof(
    fc.uniqueArray(fc.string(), { minLength: 1, maxLength: 3 }),
    small.map((integer) => ({ integer })),
    small.map((log_integer) => ({ log_integer })),
    fc.tuple(small, power).map((each) => ({ log: scaled(...each) })),
    fc.tuple(pair(fc.integer({ min: -5, max: 5 })), power).map((each) => ({ uniform: scaled(...each) })),
  );
  const order = fc.shuffledSubarray([...Array(16).keys()], { minLength: 16 });
  const dimensions = fc.array(dimension, { minLength: 1, maxLength: 3 });
  const property = fc.property(dimensions, fc.constantFrom("tpe", "random"), order, (written, method, starts) => {
    const space = parseSpace({ ...written }, "test");
    const search = searchOf(space, { method, trials: 16, startup_trials: null, search_seed: starts[0] }, "test");
    const points = [];
    for (const start of starts.filter((each) => each < search.trials))
      points.push(search.pointOf(start + 1, points.slice(0, -1), points.slice(-1)));
    assert.equal(new Set(points.map(String)).size, Math.min(16, pointCount(space)));
    for (const [i, { choices, least = 0, most = choices.length - 1, isInteger = true }] of space.entries())
      for (const { [i]: x } of points) assert.ok(x >= least && x <= most && (!isInteger || Number.isInteger(x)));
  });
  fc.assert(property, { seed: 11, numRuns: 60 });
});

const record = (trial, values, { steps = 4, name = "accuracy", ...rest } = {}) => ({
  trial,
  checks: values.map((value, i) => ({ step: i + 1, steps, value })),
  measure: { name, conditions: "" },
  results: [],
  ...rest,
});

test("a trial stops if its best check is below the others' median at the same share of their steps", () => {
  const rule = { enabled: true, min_trials: 3, min_progress: 0.5 };
  const others = [record(1, [0.1, 0.2, 0.9, 0.9]), record(2, [0.4, 0.3, 0.9]), record(3, [0.1, 0.6])];
  const stops = (values, options, settings, rivals = others) => {
    const own = record(9, values, options);
    return shouldStop(own, [...rivals, own], { ...rule, ...settings });
  };
  assert.equal(stops([0.1, 0.39]), true);
  assert.equal(stops([0.1, 0.4]), false, "a tie goes on");
  assert.equal(stops([0.5, 0]), false, "its best check counts, as that step would be kept");
  assert.equal(stops([0]), false, "too early");
  assert.equal(stops([0, 0, 0]), false, "only two have come so far");
  assert.equal(stops([0, 0, 0, 0], {}, { min_trials: 1 }), false, "it is at its end");
  assert.equal(stops([0, 0], {}, { enabled: false }), false);
  assert.equal(stops([0, 0, 0, 0.5], { steps: 8 }), false, "halfway, it meets the others' step 2 and not their step 4");
  assert.equal(stops([9, 9], { name: "loss" }), false, "no other has a loss");
  const losses = [1, 2, 3].map((loss) => record(loss, [loss, loss], { name: "loss" }));
  assert.deepEqual(
    [2.1, 1.9].map((loss) => stops([5, loss], { name: "loss" }, {}, losses)),
    [true, false],
  );
});

test("finished trials rank by their mean over seeds, above any that was stopped", () => {
  const scored = (trial, ...scores) => record(trial, [], { results: scores.map((score) => ({ score })) });
  const records = [
    record(1, [], { error: "no" }),
    record(2, [0.9], { is_stopped: true }),
    record(3, [0.1, 0.2], { is_stopped: true }),
    scored(4, 1),
    scored(5, 0.3, 0.2, 0.1),
    scored(6, 0.1, 0.2, 0.3),
    scored(7, 0.9, -0.9, 0),
    scored(8, 0.25, 0.25, 0.25),
  ];
  assert.deepEqual(
    ranked(records, [1, 2, 3]).map(({ trial }) => trial),
    [8, 5, 6, 7, 3, 2, 4, 1],
  );
});
