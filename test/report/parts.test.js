import assert from "node:assert/strict";
import { appendFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { setImmediate as settle } from "node:timers/promises";
import fc from "fast-check";
import { clipped, leadingWithin } from "#dist/report/clip.js";
import { StageCurves, Trace } from "#dist/report/curves.js";
import { LogSampler, readLog } from "#dist/report/logs.js";
import { Pacer } from "#dist/report/pacer.js";
import { fileWith, jsonLines } from "../helpers/scratch.js";

test("a series of any length has at most 400 points, in order, and keeps its extremes", () => {
  const values = fc.array(fc.integer({ min: -1000, max: 1000 }), { minLength: 1, maxLength: 3000, size: "max" });
  fc.assert(
    fc.property(values, (series) => {
      const trace = new Trace();
      for (const [i, value] of series.entries()) trace.add(i + 1, value);
      const points = trace.points();
      assert.ok(points.length <= 400 && points.length >= Math.min(series.length, 200));
      assert.ok(points.every(({ x }, i) => i === 0 || x > points[i - 1].x));
      assert.equal(Math.max(...points.map(({ y, high = y }) => high)), Math.max(...series));
      assert.equal(Math.min(...points.map(({ y, low = y }) => low)), Math.min(...series));
    }),
    { seed: 1, numRuns: 30 },
  );
});

test("a point of a long series is the mean of its steps", () => {
  const trace = new Trace();
  for (let step = 1; step <= 1600; step++) trace.add(step, 10 * step);
  assert.deepEqual(trace.points()[1], { x: 6.5, y: 65, steps: [5, 8], low: 50, high: 80 });
});

test("what was not measured gets no chart, and validation goes on the chart of its metric", () => {
  const curves = new StageCurves("grpo");
  curves.add({ step: 1, reward: 2, accuracy: null, kl: null, grad_norm: null, tokens: 6, seconds: 2 });
  const chartsWith = (name) =>
    curves
      .curves({ name, checks: [{ step: 1, value: 5 }] })
      .map(({ title, series }) => [title, ...series.map(({ points }) => points[0].y)].join(" "));
  assert.deepEqual(chartsWith("reward"), ["Reward 2 5", "Speed 3"]);
  assert.deepEqual(chartsWith("json"), ["Reward 2", "Validation json 5", "Speed 3"]);
});

const logOf = (count, text = "") =>
  jsonLines(Array.from({ length: count }, (_, i) => ({ stage: "grpo", step: i + 1, text })));

async function stepsIn(content) {
  const steps = [];
  for await (const { step } of readLog(fileWith("metrics.jsonl", content))) steps.push(step);
  return steps;
}

test("a log is read with a BOM, CRLF, empty lines or a half-written end, and damage is named", async () => {
  assert.deepEqual(await stepsIn(`\uFEFF${logOf(3).replaceAll("\n", "\r\n\r\n")}{"stage":"gr`), [1, 2, 3]);
  await assert.rejects(stepsIn(`${logOf(1)}null\n${logOf(1)}`), { name: "InputError", message: /jsonl line 2 / });
});

test("a sample of a log has its start, its end, and an even spread between", async () => {
  const sampled = async (content) =>
    (await new LogSampler(fileWith("log", content)).sample(10)).lines.map(({ line }) => line.step);
  assert.deepEqual(await sampled(""), []);
  assert.deepEqual(await sampled(`${logOf(3)}{"stage":"gr`), [1, 2, 3]);
  assert.deepEqual(await sampled(`\uFEFF${logOf(3).replaceAll("\n", "\r\n\r\n").trimEnd()}`), [1, 2, 3]);
  const steps = await sampled(logOf(1000, "é".repeat(1000)));
  assert.deepEqual(
    steps.slice(0, 10),
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map((i) => 1 + 99 * i),
  );
  assert.deepEqual(steps.slice(10), [991, 992, 993, 994, 995, 996, 997, 998, 999, 1000]);
});

test("a log is counted as it grows, and again after a resumed run has cut it", async () => {
  const path = fileWith("log", logOf(5));
  const log = new LogSampler(path);
  const seen = async () => {
    const { total, lines } = await log.sample(1);
    return [total, lines.at(-1).number, lines.at(-1).line.text];
  };
  assert.deepEqual(await seen(), [5, 5, ""]);
  appendFileSync(path, logOf(2, "more"));
  assert.deepEqual(await seen(), [7, 7, "more"]);
  writeFileSync(path, logOf(6, "longer than the lines were"));
  assert.deepEqual(await seen(), [6, 6, "longer than the lines were"]);
});

test("texts and lists are bounded", () => {
  assert.equal(clipped("a".repeat(16_000)).length, 16_000);
  assert.match(clipped("a".repeat(16_007)), /^a{16000}\n\[7 more characters\]$/);
  const within = (size) => leadingWithin(["ab", "cd", "ef"], size).length;
  assert.deepEqual([1, 7, 8, 12].map(within), [1, 1, 2, 3]);
});

test("on a mocked clock, updates take under 0.5% of the time, and go on only while something changes", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  let now = 0;
  t.mock.method(performance, "now", () => now);
  const starts = [];
  const pacer = new Pacer(async () => {
    starts.push(now);
    now += 100;
  });
  const takeSteps = async (count, onStep) => {
    for (let step = 0; step < count; step++) {
      onStep();
      now += 200;
      t.mock.timers.tick(200);
      await settle();
    }
  };
  await takeSteps(3000, () => pacer.changed());
  assert.deepEqual(starts.slice(0, 2), [2000, 27_100]);
  assert.ok((100 * starts.length) / now < 0.005);
  const updates = starts.length;
  await takeSteps(500, () => {});
  assert.equal(starts.length, updates + 1);
  await pacer.stop();
  await takeSteps(500, () => pacer.changed());
  assert.equal(starts.length, updates + 1);
});
