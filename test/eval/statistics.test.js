import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { randomStream } from "#dist/support/random.js";
import { mcnemar, pairedTest, problemMeans } from "#dist/support/statistics.js";
import { assertAtMost, largestError } from "../helpers/compare.js";
import { readJson } from "../helpers/scratch.js";

/** From SciPy 1.18 and statsmodels 0.15, by record_statistics.py. */
const recorded = readJson(import.meta.dirname, "../fixtures/statistics.json");

test("the exact test is statsmodels', and its interval is SciPy's integral", () => {
  for (const { counts, p_value, interval } of recorded.mcnemar) {
    const ours = mcnemar(...counts);
    assertAtMost(Math.abs(ours.p_value - p_value), 1e-9, `the error of p for ${counts}`);
    // Ours is a sum over 200 quantiles. Intervals are shown to 0.001.
    assertAtMost(largestError(ours.interval, interval), 1e-4, `the error of the interval for ${counts}`);
  }
});

test("the t tests are SciPy's, with statsmodels' analysis of variance for seeds", () => {
  for (const name of ["paired_t", "seeds"]) {
    for (const { a, b, p_value, interval } of recorded[name]) {
      const ours = pairedTest(a, b);
      assert.equal(ours.test, name);
      // Both sides compute in doubles.
      assertAtMost(largestError([ours.p_value, ...ours.interval], [p_value, ...interval]), 1e-9, name);
    }
  }
});

test("the interval holds the difference, and leaves out 0 just when p is below 0.05", () => {
  const count = fc.oneof(fc.nat(12), fc.nat(30_000));
  const property = fc.property(count, count, count, (up, down, same) => {
    const total = up + down + same + Number(up + down + same === 0);
    const { interval, p_value } = mcnemar(up, down, total);
    const [low, high] = interval;
    assert.ok(-1 <= low && low <= (up - down) / total && (up - down) / total <= high && high <= 1);
    assert.equal(low > 0 || high < 0, p_value < 0.05);
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

test("rewards that all move by one amount get the exact test, to scale", () => {
  const before = [0.1, 0.2, 0.3, 0.4, 0.7, 0.9];
  const { test: name, p_value, interval } = pairedTest([before], [before.map((reward) => reward + 0.5)]);
  assert.equal(name, "mcnemar");
  assertAtMost(largestError([p_value, interval[1]], [2 / 2 ** 6, 0.5]), 1e-12, "the rounding");
  assert.equal(pairedTest([before], [before]).p_value, 1);
});

/** The share of 400 pairs of equally good recipes that are called different. A seed shifts the log-odds by `spread`. */
function falseAlarms(seeds, spread, testOf = pairedTest) {
  const random = randomStream(["false alarms", seeds, spread]);
  const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  const trials = Array.from({ length: 400 }, () => {
    const ease = Array.from({ length: 100 }, () => 2 * normal());
    const run = () => {
      const luck = spread * normal();
      return ease.map((each) => Number(random() < 1 / (1 + Math.exp(-each - luck))));
    };
    return testOf(Array.from({ length: seeds }, run), Array.from({ length: seeds }, run)).p_value < 0.05;
  });
  return trials.filter(Boolean).length / trials.length;
}

test("lucky seeds are not taken for a better recipe", () => {
  // 0.05, and three standard errors of a share of 400.
  const most = 0.083;
  for (const seeds of [2, 3, 5])
    for (const spread of [0, 0.5]) assertAtMost(falseAlarms(seeds, spread), most, "false alarms");
  const overProblemsAlone = (a, b) => pairedTest([problemMeans(a)], [problemMeans(b)]);
  assert.ok(falseAlarms(3, 0.5, overProblemsAlone) > 2 * most, "a test that leaves the seeds out is fooled");
});

test("a difference in accuracy stays within 100 points, and unchanged rewards have no interval", () => {
  const [one, other] = [
    [0, 1],
    [1, 0],
  ];
  assert.deepEqual(pairedTest([one, other], [other, one]).interval, [-1, 1]);
  assert.deepEqual(pairedTest([[50, 70]], [[50, 70]]), { test: "mcnemar", interval: null, p_value: 1 });
});
