/** What is run, and the checks that every side ran it. */
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { InputError } from "#dist/support/errors.js";
import { mean } from "#dist/support/numbers.js";
import { selectCases } from "../../bench/cases.js";
import { replayedLengths } from "../../bench/lengths.js";
import { summaryOf } from "../../bench/measure.js";
import { architectureOf, SHAPES } from "../../bench/shapes.js";
import { fastestSettings } from "../../bench/sides/search.js";

test("the reference step's lengths average 185, with about three in ten at the limit", () => {
  const lengths = replayedLengths(32, 256, 185, [1]);
  assert.equal(Math.round(mean(lengths)), 185);
  assert.equal(Math.round(lengths.filter((length) => length === 256).length / 3.2), 3);
  assert.deepEqual(replayedLengths(32, 256, 185, [1]), lengths);
  assert.notDeepEqual(replayedLengths(32, 256, 185, [2]), lengths);
});

test("lengths stay within the limit, and within a token of the mean", () => {
  const size = fc.integer({ min: 1, max: 300 });
  const property = fc.property(size, size, size, (count, a, b) => {
    const [wanted, limit] = [Math.min(a, b), Math.max(a, b)];
    const lengths = replayedLengths(count, limit, wanted, []);
    assert.ok(lengths.length === count && lengths.every((length) => length >= 1 && length <= limit));
    assert.ok(Math.abs(mean(lengths) - wanted) <= 1);
  });
  fc.assert(property, { seed: 1 });
});

test("globs choose cases in the table's order, and optional ones only by name", () => {
  const names = (...args) => selectCases(...args).map(([name]) => name);
  assert.deepEqual(names(["sft-qwen", "grpo-ref*"]), ["grpo-reference", "sft-qwen"]);
  assert.deepEqual(names(["grpo-reference-sampled"]), ["grpo-reference-sampled"]);
  assert.ok(!names(["*"], (spec) => !spec.kernels).includes("grpo-avx2"));
  for (const pattern of ["grpo", ""]) assert.throws(() => names([pattern]), InputError);
});

test("the search keeps each change that gains more than noise", async () => {
  const seconds = ({ a, b }) => 10 - (a === 2 ? 0.1 : 0) - (b === "y" ? 2 : 0);
  const { settings, tried } = await fastestSettings({ a: [1, 2], b: ["x", "y", "z"] }, seconds);
  assert.deepEqual(settings, { a: 1, b: "y" });
  assert.equal(tried.length, 4);
});

const JOB = { work: "grpo", device: "cpu", replay: true, untimedSteps: 0, steps: [[{ prompt: [1], lengths: [3, 5] }]] };
const summary = (rounds, job = JOB) =>
  summaryOf(job, architectureOf(SHAPES.tiny), "peer", rounds, { flops: 1e9, bandwidth: 1e9 });

test("the middle round counts, with the highest peak", () => {
  const { seconds, tokens, peakBytes } = summary([9, 1, 2].map((n) => ({ seconds: n, peakBytes: n })));
  assert.deepEqual({ seconds, tokens, peakBytes }, { seconds: 2, tokens: 8, peakBytes: 9 });
});

test("a step after an untimed one counts, and the first is given beside it", () => {
  const job = { ...JOB, untimedSteps: 1, steps: [[{ prompt: [1], lengths: [9] }], ...JOB.steps] };
  const { seconds, tokens, firstStep } = summary([{ seconds: 2, firstStep: 3 }], job);
  assert.deepEqual({ seconds, tokens, firstStep }, { seconds: 2, tokens: 8, firstStep: 3 });
});

test("a side that did other work, or beat its floor, fails", () => {
  assert.throws(() => summary([{ seconds: 1, lengths: [[4, 4]] }]), /differ from the planned/);
  assert.throws(() => summary([{ seconds: 1, tokens: 7 }]), /trained 7 tokens, not 8/);
  for (const seconds of [1e-6, Number.NaN]) assert.throws(() => summary([{ seconds }]), /below the floor/);
});

test("without replay, a side has its own lengths, but must still sample every completion", () => {
  const job = { ...JOB, replay: false };
  assert.equal(summary([{ seconds: 1, lengths: [[1, 2]] }], job).tokens, 3);
  assert.throws(() => summary([{ seconds: 1, lengths: [[1, null]] }], job), /differ from the planned/);
});
