import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { mean } from "#dist/support/numbers.js";
import { randomStream } from "#dist/support/random.js";
import { outcomeOf, priorOf, Records, untiedChance } from "#dist/train/prompt-choice.js";
import { beta, SHAPES, simulate } from "../helpers/population.js";

const problemsOf = (count) => Array.from({ length: count }, (_, i) => ({ id: `p${i}` }));
const options = { count: 1, step: 50, groupSize: 8, exploration: 0, key: [1] };
const ids = (problems) => problems.map(({ id }) => id);

test("the chance of an untied group is that of groups drawn at random", () => {
  // At a uniform rate, each count of right tries from 0 to 8 is as likely as another.
  assert.ok(Math.abs(untiedChance(1, 1, 8) - 7 / 9) < 1e-12);
  const random = randomStream([1]);
  const rates = Array.from({ length: 20_000 }, () => beta(0.3, 2, random));
  // The mean of 20,000 values from 0 to 1 has a standard error of at most 0.0035.
  assert.ok(Math.abs(untiedChance(0.3, 2, 8) - mean(rates.map((p) => 1 - p ** 8 - (1 - p) ** 8))) < 0.01);
});

test("the spread of solve rates is found from groups of tries", () => {
  const [a, b, pairs] = [0.25, 3, 6e6];
  // The moments of Beta(a, b), for a million groups of four.
  const mixedPairs = (pairs * 2 * a * b) / ((a + b) * (a + b + 1));
  const { right, wrong } = priorOf({ tries: 4e6, right: (4e6 * a) / (a + b), pairs, mixedPairs });
  // The few tries that the estimate starts from weigh about a hundred-thousandth.
  assert.ok(Math.abs(right / a - 1) < 1e-4 && Math.abs(wrong / b - 1) < 1e-4, `${right}, ${wrong}`);
});

test("sometimes solved comes before untried, and that before always or never solved", () => {
  const records = new Records([0, 8, 4].map((right, i) => ({ step: 0, id: `p${i}`, tries: 8, right })));
  assert.deepEqual(ids(records.draw(problemsOf(4), { ...options, count: 2 })), ["p2", "p3"]);
  records.add([{ step: 49, id: "p2", tries: 8, right: 4 }]);
  assert.deepEqual(ids(records.draw(problemsOf(4), options)), ["p3"], "one that was just drawn rests");
});

test("exploration reaches a problem that was never solved, at its own rate", () => {
  const records = new Records([0, 4].map((right, i) => ({ step: 0, id: `p${i}`, tries: 8, right })));
  const share = (exploration) =>
    mean(
      Array.from({ length: 2000 }, (_, i) =>
        Number(records.draw(problemsOf(2), { ...options, exploration, key: [i] })[0].id === "p0"),
      ),
    );
  assert.equal(share(0), 0);
  // The standard error is 0.009.
  assert.ok(Math.abs(share(0.4) - 0.2) < 0.03);
});

test("a draw is of distinct problems, and follows from the list of outcomes alone", () => {
  const steps = fc.array(fc.nat(4), { maxLength: 12 });
  const sizes = [fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 6 })];
  fc.assert(
    fc.property(...sizes, fc.constantFrom(0, 0.5, 1), steps, (size, count, exploration, rights) => {
      const [problems, records] = [problemsOf(size), new Records()];
      for (const [i, right] of rights.entries()) {
        const given = { count, step: i + 1, groupSize: 4, exploration, key: [i] };
        const drawn = records.draw(problems, given);
        assert.deepEqual([drawn.length, new Set(drawn).size], [Math.min(size, count), Math.min(size, count)]);
        assert.deepEqual(new Records(JSON.parse(JSON.stringify(records.outcomes))).draw(problems, given), drawn);
        records.add(drawn.map(({ id }) => ({ step: i + 1, id, tries: 4, right })));
      }
    }),
    { seed: 1 },
  );
});

test("a cut-off reply is a try that failed, and one with no reward is no try", () => {
  const episode = (reward, finishReason) => ({ reward, reply: { finishReason }, grade: { correct: true } });
  const episodes = [episode(1, "stop"), episode(0, "length"), episode(null, "stop")];
  assert.deepEqual(outcomeOf({ problem: { id: "p" }, episodes }, 3), { step: 3, id: "p", tries: 2, right: 1 });
});

for (const [name, shape] of Object.entries(SHAPES)) {
  test(`for a ${name} model, fewer groups are tied, and no few problems take the run`, () => {
    const run = (way) => simulate({ shape, seed: 1, size: 2000, ...way });
    const [shuffled, cold, warm] = [{}, { isAdaptive: true }, { isAdaptive: true, sampled: 600 }].map(run);
    const figures = JSON.stringify({ shuffled, cold, warm });
    // A share of 400 groups has a standard error of 0.025.
    assert.ok(cold.tied < shuffled.tied - 0.07 && warm.tied < shuffled.tied - 0.2, figures);
    assert.ok(Math.min(cold.distinct, warm.distinct) > 100, figures);
  });
}
