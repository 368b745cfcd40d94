import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { mean, sum } from "#dist/support/numbers.js";
import { grpoSettings } from "#dist/train/grpo-settings.js";
import { openOwnObjective } from "#dist/train/own-objective.js";
import { clippedLoss, problemsOf } from "../helpers/objectives.js";
import { assertRefused } from "../helpers/refusals.js";
import { scratchFolder } from "../helpers/scratch.js";

const [problem] = problemsOf(1);
const open = (written) => openOwnObjective(grpoSettings.parse(written), { problem, terms: ["accuracy"] });
const assertAccepted = (written) => assert.doesNotReject(async () => (await open(written)).close());

/** A loss that is a sum over tokens. `term` gives one's loss and slope. */
const byToken = (term) => (input) => {
  const terms = input.logProbs.map((logProb, i) => {
    const [old, detached] = [input.oldLogProbs[i], input.detachedLogProbs[i]];
    return term({ ...input, logProb, ratio: Math.exp(logProb - old), fixedRatio: Math.exp(detached - old) });
  });
  return { loss: sum(terms.map(([loss]) => loss)), gradient: terms.map(([, slope]) => slope) };
};

const RIGHT = {
  "a kink at a ratio of exactly 1": byToken(({ ratio }) => [Math.abs(ratio - 1), Math.sign(ratio - 1) * ratio]),
  "a weight that is held constant": byToken(({ logProb, fixedRatio, advantage }) => {
    const weight = -Math.min(fixedRatio, 1.2) * advantage;
    return [weight * logProb, weight];
  }),
  "a mask that makes it jump": byToken(({ ratio }) => (Math.abs(ratio - 1) > 0.05 ? [0, 0] : [ratio, ratio])),
  "rounding to fp32": byToken(({ ratio, advantage }) => [Math.fround(-ratio * advantage), -ratio * advantage]),
  "a large constant": byToken(({ ratio }) => [1e6 + ratio, ratio]),
  "lists that it alters": ({ logProbs, oldLogProbs }) => {
    for (const i of logProbs.keys()) oldLogProbs[i] = Math.exp(logProbs[i] - oldLogProbs[i]);
    return { loss: sum(oldLogProbs), gradient: oldLogProbs };
  },
};
for (const [name, loss] of Object.entries(RIGHT))
  test(`a right loss passes with ${name}`, () => assertAccepted({ loss }));

test("a clip of any width is no false alarm, and a gradient that is 1% off at any scale is caught", async () => {
  const power = (min, max) => fc.double({ min, max, noNaN: true }).map((exponent) => 10 ** exponent);
  const property = fc.asyncProperty(power(-7, 0), power(-7, 0), power(-9, 6), async (low, high, scale) => {
    const scaled = (error) => (input) => {
      const { loss, gradient } = clippedLoss(input);
      return { loss: loss * scale, gradient: gradient.map((slope) => slope * scale * error) };
    };
    const written = { clip_range: low, clip_range_high: high, updates_per_batch: 2, kl_coef: 0.1 };
    await assertAccepted({ ...written, loss: scaled(1) });
    await assertRefused(() => open({ ...written, loss: scaled(1.01) }), /wrong gradient/);
  });
  await fc.assert(property, { seed: 2, numRuns: 20 });
});

test("a wrong gradient's error names the token and both values", () => {
  const loss = ({ logProbs }) => ({ loss: 2 * sum(logProbs), gradient: logProbs.map((_, i) => (i === 3 ? 7 : 2)) });
  return assertRefused(() => open({ loss }), /grpo\.loss has a wrong gradient: at token 3 .* gives 7, and .* give 2\./);
});

const withGradientOf = (changes) => (input) => ({
  ...clippedLoss(input),
  gradient: clippedLoss({ ...input, ...changes(input) }).gradient,
});
const WRONG = {
  "the upper clip": withGradientOf(() => ({ clipRangeHigh: 1e9 })),
  "the lower clip": withGradientOf(() => ({ clipRange: 1 })),
  "the ratio": withGradientOf(({ logProbs }) => ({ oldLogProbs: logProbs })),
  "the KL term": withGradientOf(() => ({ klCoef: 0 })),
  "the divisor": withGradientOf(() => ({ totalTokens: 1 })),
  "the advantage's sign": withGradientOf(({ advantage }) => ({ advantage: Math.abs(advantage) })),
};
for (const [name, loss] of Object.entries(WRONG)) {
  test(`a gradient that forgets ${name} is refused`, () =>
    assertRefused(() => open({ loss, kl_coef: 0.01 }), /wrong gradient/));
}

const plain = ({ logProbs }) => ({ loss: sum(logProbs), gradient: logProbs.map(() => 1) });
const never = () => new Promise(() => {});
const symmetric = (input) => clippedLoss({ ...input, clipRangeHigh: input.clipRange });
const BAD = [
  [{ loss: () => 1 }, /grpo\.loss returned 1, not \{ loss, gradient \}/],
  [{ loss: () => {} }, /returned undefined, not/],
  [{ loss: () => ({ loss: 0 }) }, /undefined as the gradient/],
  [{ loss: () => ({ loss: 0, gradient: [0] }) }, /as the gradient .*length 5.* not a list of 5/],
  [{ loss: () => ({ loss: Number.NaN, gradient: [0] }) }, /NaN as the loss/],
  [{ loss: () => ({ loss: 0, gradient: [1e39] }) }, /1e\+39 at index 0 of the gradient/],
  [{ loss: () => ({ loss: 0, gradient: Array(1) }) }, /undefined at index 0/],
  [{ loss: () => ({ loss: 0, gradient: [0], clipped: 0.5 }) }, /0\.5 as the clipped tokens/],
  [{ loss: () => assert.fail("two\nlines") }, /grpo\.loss threw: two lines/],
  [{ loss: { module: never, timeout_seconds: 0.01 } }, /timed out.*raise grpo\.loss\.timeout_seconds/],
  [{ loss: plain, kl_coef: 0.05 }, /grpo\.kl_coef has no effect on grpo\.loss/],
  [{ loss: plain, clip_range: 0.1 }, /grpo\.clip_range has no effect/],
  [{ loss: symmetric, clip_range_high: 0.3, updates_per_batch: 2 }, /grpo\.clip_range_high has no effect/],
  [{ advantage: () => [1] }, /grpo\.advantage returned \[ 1 \] as the advantages .* not a list of 8/],
  [{ advantage: ({ rewards }) => rewards.map((each) => each / mean(rewards)) }, /NaN at index 0 .* rewards \[ 0, 0,/],
];
for (const [written, pattern] of BAD)
  test(`refused before training: ${pattern.source}`, () => assertRefused(() => open(written), pattern));

function moduleOf(source) {
  const path = join(scratchFolder(), "own.ts");
  writeFileSync(path, source);
  return path;
}

test("a module that is missing, does not load, is no function, loops or exits is refused", async () => {
  const cases = [
    [join(scratchFolder(), "none.ts"), /none\.ts does not exist.*grpo\.loss/],
    [moduleOf("export default ("), /Cannot load .*own\.ts: it threw: ParseError/],
    [moduleOf("export default 3;"), /own\.ts is no grpo\.loss/],
    [
      { module: moduleOf("export default () => { for (;;); };"), timeout_seconds: 0.2 },
      /own\.ts\) timed out after 0\.2 s/,
    ],
    [moduleOf("export default () => process.exit(3);"), /own\.ts\) exited with code 3/],
  ];
  await Promise.all(cases.map(([loss, pattern]) => assertRefused(() => open({ loss }), pattern)));
});

test("an advantage sees only the episodes with a reward, and the others get 0", async () => {
  let seen;
  const module = (input) => {
    seen = input;
    return Float64Array.from(input.rewards, (reward) => reward * input.options.factor);
  };
  const own = await open({ advantage: { module, options: { factor: 2 } } });
  const reply = { tokenCount: 3, finishReason: "stop" };
  const groupOf = (rewards) => ({
    problem,
    episodes: rewards.map((reward) => ({ reward, reply, grade: { correct: true }, terms: { accuracy: reward } })),
  });
  const advantages = await own.advantages([groupOf([1, null, 3]), groupOf([null, 5, null])]);
  assert.deepEqual(advantages.flat(), [2, 0, 6, 0, 0, 0]);
  assert.deepEqual(seen, {
    rewards: [1, 3],
    completions: [1, 3].map((accuracy) => ({ ...reply, correct: true, terms: { accuracy } })),
    batchRewards: [[1, 3], [5]],
    row: problem.row,
    options: { factor: 2 },
  });
});

test("an advantage that sorts the batch's rewards in place does not disturb a later group's", async () => {
  const advantage = ({ rewards, batchRewards }) => {
    const lowest = Math.min(...batchRewards.map((group) => group.sort((a, b) => a - b)[0]));
    return rewards.map((reward) => reward - lowest);
  };
  const own = await open({ advantage });
  const groupOf = (rewards) => ({
    problem,
    episodes: rewards.map((reward) => ({ reward, reply: {}, grade: {}, terms: {} })),
  });
  const advantages = await own.advantages([groupOf([2, 1]), groupOf([4, 1])]);
  assert.deepEqual(advantages.flat(), [1, 0, 3, 0]);
});
