import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { InputError } from "#dist/support/errors.js";
import { CASES } from "../../bench/cases.js";
import { chartSvg } from "../../bench/chart.js";
import { machineMarkdown } from "../../bench/markdown.js";
import { currentResults, readResults, recordedSides, recordResult } from "../../bench/results.js";
import { judge } from "../../bench/targets.js";
import { fileWith, scratchFolder } from "../helpers/scratch.js";

const ZEN_3 = "AMD EPYC (AVX2 kernels, 2 threads), family 25 model 1";
const side = (seconds, rest) => ({ seconds, tokens: 100, floor: 5, ...rest });
const entry = (name, sides) => [
  name,
  { spec: CASES[name], device: "cpu", ceilings: { flops: 2e11, bandwidth: 3e10 }, sides },
];
const RESULTS = Object.fromEntries([
  entry("sft-135m", { ours: side(10), trl: side(30) }),
  entry("sft-qwen", { ours: side(10), trl: side(15) }),
  entry("grpo-reference", {
    ours: side(10, { peakBytes: 5 * 2 ** 20 }),
    trl: side(100, { tokens: 200, peakBytes: 4 * 2 ** 20 }),
  }),
  entry("grpo-small-budget", { ours: side(20, { peakBytes: 1 * 2 ** 20 }) }),
  entry("eval-135m", { ours: side(10), transformers: side(50), "llama.cpp": { error: "no | server" } }),
  ["grpo-small", { error: "out of memory" }],
]);

test("a target is judged by its worst case, by the token", () => {
  const outcome = (machine, start) => {
    const { worst, best, met } = judge(machine, RESULTS).find(({ title }) => title.startsWith(start));
    return [worst?.value, best?.value, met];
  };
  assert.deepEqual(outcome(ZEN_3, "All SFT"), [1.5, 3, false]);
  assert.deepEqual(outcome(ZEN_3, "SFT of 135M"), [3, 3, true]);
  assert.deepEqual(outcome(ZEN_3, "GRPO with a small budget, peak"), [0.25, 0.25, true]);
  assert.deepEqual(outcome(ZEN_3, "GRPO with a small budget, speed"), [2.5, 2.5, false]);
  assert.deepEqual(outcome(ZEN_3, "Evaluation, speed over llama"), [undefined, undefined, undefined]);
  assert.deepEqual(outcome(ZEN_3, "Reference"), [5, 5, true]);
  const leastOn = (name) => judge(`AMD EPYC (${name}`, RESULTS)[0].least;
  const names = ["AVX-512 BF16), family 26 model 2", "AVX-512 BF16), family 25 model 17", "AVX2), family 26 model 2"];
  assert.deepEqual([...names, "portable)"].map(leastOn), [10, 7, 5, undefined]);
});

test("a step with tools is held to the best single-turn step", () => {
  const added = [
    entry("grpo-tools", { ours: side(10), trl: side(60) }),
    entry("grpo-small", { ours: side(10), trl: side(80) }),
  ];
  const { worst, met } = judge(ZEN_3, { ...RESULTS, ...Object.fromEntries(added) }).find(({ title }) =>
    title.includes("tools"),
  );
  assert.deepEqual([worst.value, met], [6 / 8, false]);
});

test("the tables state sizes, floors and failures, and the chart has a bar for each comparison", () => {
  const markdown = machineMarkdown(ZEN_3, RESULTS);
  const reference = "256 new tokens | 10.0 s | 2.00× | 5.0 MiB | TRL | 100 s | 4.0 MiB | 5.00× | 5×, met";
  for (const text of [
    reference,
    "| 1.0 MiB | TRL | 100 s | 4.0 MiB | 2.50× | 3.9×, missed",
    "TRL's: 0.25×",
    "failed: out of memory",
    "failed: no \\| server",
  ])
    assert.ok(markdown.includes(text), text);
  const labels = chartSvg(ZEN_3, RESULTS).match(/\d\.\d×/g);
  assert.deepEqual(labels.toSorted(), ["1.5×", "2.5×", "3.0×", "5.0×", "5.0×"]);
});

test("a peer with no warm-up is set beside our first step, and borrowed settings are marked", () => {
  const sides = { ours: side(10, { firstStep: 20 }), trl: side(80, { isCold: true, isBorrowed: true }) };
  const markdown = machineMarkdown(ZEN_3, Object.fromEntries([entry("grpo-small", sides)]));
  assert.ok(markdown.includes("| TRL ‡ | 80.0 s (its first step) |  | 4.00× (first steps) | 4.5×, missed |"), markdown);
  assert.match(markdown, /‡ marks/);
});

test("a case reuses the settings of the same work, and else borrows the reference step's", () => {
  const trl = (microBatch) => side(1, { version: "1", settings: { batch: 32, microBatch } });
  const cases = Object.fromEntries([entry("grpo-reference", { trl: trl(1) }), entry("grpo-small", { trl: trl(2) })]);
  const reused = (name, changes) => {
    const { settings, isBorrowed } = recordedSides(cases, name, { ...CASES[name], ...changes }).trl ?? {};
    return [settings?.batch, settings?.microBatch, isBorrowed];
  };
  assert.deepEqual(reused("grpo-small"), [32, 2, undefined]);
  assert.deepEqual(reused("grpo-small", { model: "tiny" }), [4, 1, true]);
  assert.deepEqual(reused("grpo-lfm2"), [8, 1, true]);
  assert.deepEqual(reused("sft-135m"), [undefined, undefined, undefined]);
});

test("results add up over calls and machines, and a case can be run again", async () => {
  const path = join(scratchFolder(), "results.json");
  await recordResult(path, "a", "sft-135m", { error: "first" });
  await recordResult(path, "b", "sft-135m", { error: "elsewhere" });
  await recordResult(path, "a", "sft-qwen", RESULTS["sft-qwen"]);
  await recordResult(path, "a", "sft-135m", RESULTS["sft-135m"]);
  assert.deepEqual(await readResults(path), {
    a: { "sft-135m": RESULTS["sft-135m"], "sft-qwen": RESULTS["sft-qwen"] },
    b: { "sft-135m": { error: "elsewhere" } },
  });
});

test("only the version that was measured last is reported", () => {
  const [old, last] = [
    { date: "2026-01", engine: "1" },
    { date: "2026-02", engine: "2" },
  ];
  assert.deepEqual(currentResults({ a: { x: old, y: last }, b: { x: old } }), { a: { y: last } });
});

test("a file that holds something else is refused", async () => {
  for (const text of ["[]", "{", '{"name": "rl-train"}', '{"a": {"b": {"sides": {}}}}']) {
    await assert.rejects(recordResult(fileWith("results.json", text), "a", "b", { error: "" }), InputError);
  }
});
