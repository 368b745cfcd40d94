import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { dryRunText, resultsText } from "#dist/cli/tables.js";
import { dryRun, evaluate, sweep, train } from "#dist/index.js";
import { assertRefused } from "../helpers/refusals.js";
import { reportData, reportState } from "../helpers/reports.js";
import { sumPairs, sumRows, tinyModelFolder, tinyRunConfig } from "../helpers/runs.js";
import { readLines, scratchFolder } from "../helpers/scratch.js";

/** Three steps are an epoch. */
const DPO = { data: sumPairs(14), max_steps: 5, batch_size: 4, learning_rate: 3e-3, eval_steps: 2 };
const onlyPairs = (dpo, changes) => ({
  model: { base_model: tinyModelFolder },
  dpo: { ...DPO, ...dpo },
  lora: { rank: 4 },
  eval: { max_new_tokens: 4 },
  device: "cpu",
  threads: 1,
  output_dir: join(scratchFolder(), "run"),
  ...changes,
});
const adapterOf = ({ output_dir }, stage = "dpo") => readFileSync(join(output_dir, stage, "adapter_model.safetensors"));
const stepsOf = ({ output_dir }) => readLines(output_dir, "metrics.jsonl").map(({ seconds, ...line }) => line);

const config = onlyPairs();
const results = await train(config);

test("with only pairs, a run is DPO from the base, which learns the preference and is exported", async () => {
  assert.deepEqual(Object.keys(results.stages), ["prepare", "dpo", "eval-dpo", "export"]);
  assert.deepEqual(
    [results.dpo_start, results.export.policy, Object.keys(results.test)],
    ["base", "dpo", ["base", "dpo"]],
  );
  const [first] = stepsOf(config);
  assert.deepEqual([first.loss, first.margin], [Math.LN2, 0]);
  for (const { value, loss = value, preference_accuracy, margin } of [
    results.dpo.validation.at(-1),
    results.dpo.test_pairs,
  ])
    assert.ok(loss < 0.6 && preference_accuracy === 1 && margin > 0.2, JSON.stringify(results.dpo));
  assert.match(resultsText(results, ""), /DPO on 1 test pairs: loss 0\.\d+, preference accuracy 100%/);
  const { summary } = await evaluate({ model: tinyModelFolder }, config);
  assert.deepEqual([summary.total, summary.score], [1, results.test.base.score]);
});

test("the report has DPO's stages, and its validation beside its training", () => {
  const page = join(config.output_dir, "report.html");
  const [{ progress, stages }, { training, config: shown }] = [reportState(page), reportData(page)];
  assert.deepEqual([progress, stages.map(({ name }) => name)], ["Finished", Object.keys(results.stages)]);
  const labels = training[0].curves.slice(0, 4).map(({ series }) => series.map(({ label }) => label).join());
  assert.deepEqual(labels, [...Array(3).fill("training,validation"), "chosen,rejected"]);
  assert.match(shown, /14 rows given in code/);
});

test("a run that is stopped before and after an epoch's end resumes to the same bytes, and only on the same pairs", async () => {
  const again = onlyPairs({ logging_steps: 1 });
  for (const step of [2, 4]) {
    const stop = new AbortController();
    const info = (message) => message.startsWith(`DPO step ${step}/`) && stop.abort(new Error("stopped"));
    await assert.rejects(train(again, { resume: true, signal: stop.signal, observer: { info } }), /stopped/);
  }
  const changed = (dpo) => train({ ...again, dpo: { ...again.dpo, ...dpo } }, { resume: true });
  await assertRefused(() => changed({ beta: 0.2 }), /dpo\.beta was 0\.1 and is now 0\.2/);
  await assertRefused(() => changed({ data: DPO.data.map((row) => ({ ...row, rejected: "Eh" })) }), /data changed/);
  const { dpo } = await changed({});
  assert.deepEqual([adapterOf(again), stepsOf(again)], [adapterOf(config), stepsOf(config)]);
  assert.deepEqual([dpo.validation, dpo.test_pairs], [results.dpo.validation, results.dpo.test_pairs]);
});

test("a dry run shows a pair, counts those that are too long, and makes room for a whole one", async () => {
  const long = (size) => ({ prompt: `Of ${size}?`, chosen: "a".repeat(size), rejected: "b".repeat(size) });
  const dry = await dryRun(onlyPairs({ data: [...DPO.data, long(300), long(600)], max_length: 400 }));
  assert.deepEqual(dry.steps, { sft: 0, dpo: 5, grpo: 0 });
  assert.ok(dry.memory.passes.tokens > 600 && dry.seconds.dpo > 0);
  const text = dryRunText(dry);
  assert.match(text, /leaves out the pairs of over 400 tokens \(dpo\.max_length\): 1, such as dpo\.data row 16/);
  assert.match(text, /The chosen reply: ⟦.+<\|im_end\|>⟧\nThe rejected reply: ⟦.+<\|im_end\|>⟧/s);
  await assertRefused(
    () => dryRun(onlyPairs({ max_length: 5 })),
    /Every training pair has over 5 tokens.*Raise dpo\.max_length/,
  );
  await assertRefused(() => train(tinyRunConfig(), { stages: ["dpo"] }), /needs preference pairs\. Set dpo\.data/);
});

test("between SFT and GRPO, its reference is SFT, and nothing is built on a DPO that does damage", async () => {
  const pairs = sumPairs(12, 200).map(({ prompt, chosen }) => ({ prompt, chosen: "zzzzzz", rejected: chosen }));
  const mixed = tinyRunConfig({
    data: { train: sumRows(20), test: sumRows(2, 100), validation_samples: 8 },
    sft: { max_steps: 12, eval_steps: null },
    dpo: { data: pairs, max_steps: 8, learning_rate: 2e-2, beta: 0.01, eval_steps: 8 },
    grpo: { max_steps: 1, learning_rate: 1e-6 },
    rewards: [{ module: ({ completion }) => completion.replace(/[^\d +=#]/g, "").length }],
    threads: 1,
  });
  const { stages, dpo_start, grpo_start, warnings, validation } = await train(mixed);
  assert.deepEqual(Object.keys(stages), [
    "prepare",
    "sft",
    "eval-sft",
    "dpo",
    "eval-dpo",
    "grpo",
    "eval-grpo",
    "export",
  ]);
  assert.deepEqual([dpo_start, grpo_start], ["sft", "sft"], JSON.stringify(validation));
  assert.match(warnings.join("\n"), /GRPO starts from the SFT model .*, as DPO made it worse by more than noise/);
  assert.equal(stepsOf(mixed).find(({ stage }) => stage === "dpo").margin, 0);
  assert.deepEqual(adapterOf(mixed, "checkpoints/dpo/step-8/reference"), adapterOf(mixed, "sft"));
  assert.ok(existsSync(join(mixed.output_dir, "data/pairs-train.jsonl")));
  const others = { ...mixed, dpo: { ...mixed.dpo, data: sumPairs(12, 200) } };
  await assertRefused(() => train(others, { resume: true }), /ran before the pairs changed/);

  const { output_dir } = onlyPairs();
  const last = await train({ ...mixed, output_dir }, { stages: ["sft", "dpo", "export"] });
  assert.equal(last.export.policy, "sft");
  assert.match(last.warnings.join("\n"), /The SFT model is exported, as DPO lowered .* policy: "dpo"/);
});

test("a sweep searches DPO's settings, after one SFT", async () => {
  const { output_dir, ...base } = onlyPairs({ max_steps: 2 }, { sft: { max_steps: 1 } });
  const input = { base, method: "grid", space: { "dpo.beta": [0.1, 0.5] }, output_dir };
  const stages = [];
  const { trials, best } = await sweep(input, { onStage: (stage) => stages.push(stage) });
  assert.deepEqual(
    [stages, trials.map(({ status }) => status)],
    [
      ["sft", "dpo", "dpo"],
      ["finished", "finished"],
    ],
  );
  assert.deepEqual(
    [best.stages, best.needs_stages],
    [["prepare", "sft", "eval-sft", "dpo", "eval-dpo", "export"], false],
  );
  await assertRefused(() => sweep({ ...input, space: { "dpo.validation_samples": [1, 2] } }), /cannot be searched/);
});
