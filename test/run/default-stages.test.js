import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { dryRun, dryRunSweep, evaluate, train } from "#dist/index.js";
import { parseConfig } from "#dist/run/config/file.js";
import { defaultStages } from "#dist/run/default-stages.js";
import { dataOf } from "#dist/run/task.js";
import { sumRows, tinyRunConfig } from "../helpers/runs.js";

const talk = (...texts) => ({ messages: texts.map((content, i) => ({ role: i % 2 ? "assistant" : "user", content })) });
const twelve = (make) => Array.from({ length: 12 }, (_, i) => make(i));
const logs = twelve((i) => talk(`I am guest ${i}`, "Welcome.", "Thanks", "Goodbye."));
const sentences = twelve((i) => ({ instruction: `Describe room ${i}.`, output: `Room ${i} faces the sea.` }));

function configOf(rows, changes) {
  const { grpo, rewards, ...config } = tinyRunConfig({ sft: { max_steps: 1 } });
  return { ...config, data: { train: rows }, ...changes };
}

test("only logs with no reward and no GRPO settings leave GRPO out", async () => {
  for (const [rows, changes, hasGrpo] of [
    [logs, {}, false],
    [sentences, {}, false],
    [logs, { rewards: [{ type: "f1" }] }, true],
    [logs, { grpo: { max_steps: 2 } }, true],
    [twelve((i) => talk(`Ticket ${i}`, i % 2 ? "billing" : "lost parcel")), {}, true],
    [sumRows(12), {}, true],
  ]) {
    const config = parseConfig(configOf(rows, changes));
    assert.equal(defaultStages(config, await dataOf(config, {})).includes("grpo"), hasGrpo, JSON.stringify(rows[0]));
  }
});

test("SFT on logs is evaluated and exported with no list of stages, and resumes as finished", async () => {
  const config = configOf(logs);
  const results = await train(config);
  assert.deepEqual(Object.keys(results.stages), ["prepare", "sft", "eval-sft", "export"]);
  assert.deepEqual([Object.keys(results.test), results.export.policy], [["base", "sft"], "sft"]);
  assert.ok(existsSync(join(config.output_dir, "export/model.safetensors")));
  assert.doesNotMatch(results.warnings.join(), /GRPO/);
  assert.deepEqual((await train(config, { resume: true })).stages, results.stages);
});

test("free replies go by token F1 in an evaluation, a run and a sweep, unless a metric is named", async () => {
  const metricOf = async (test, settings) =>
    (await evaluate({ predictions: twelve(() => "The sea.") }, { data: { test }, ...settings })).summary.metric;
  assert.equal(await metricOf(sentences), "f1");
  assert.equal(await metricOf(sentences, { eval: { metric: "accuracy" } }), "accuracy");
  assert.equal(await metricOf(sentences, { rewards: [{ type: "exact" }] }), "accuracy");
  assert.equal(await metricOf(twelve((i) => talk(`Ticket ${i}`, "lost parcel"))), "accuracy");

  const base = configOf(sentences);
  const searched = { base, space: { "lora.rank": [2, 4] }, stages: ["sft"], output_dir: base.output_dir };
  assert.equal((await dryRunSweep(searched)).metric, "f1");
  const results = await train(base);
  assert.deepEqual([results.metric, results.test.sft.metric], ["f1", "f1"]);
  assert.deepEqual((await train(base, { resume: true })).test, results.test);
});

test("a run that would train nothing is bad input, and makes no folder", async () => {
  const config = configOf(twelve((i) => ({ question: `${i} + 2?`, answer: i + 2 })));
  for (const start of [train, dryRun])
    await assert.rejects(start(config, { stages: ["sft", "export"] }), {
      name: "InputError",
      message: /train nothing/,
    });
  assert.ok(!existsSync(config.output_dir));
});
