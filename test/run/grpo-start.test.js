import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Sampler } from "#dist/engine/sampling/sampler.js";
import { train } from "#dist/index.js";
import { sumRows, tinyRunConfig } from "../helpers/runs.js";
import { readLines } from "../helpers/scratch.js";

/** SFT teaches the model to write sums, and this charges for them, so SFT does damage. */
const noSums = ({ completion }) => -completion.replace(/[^\d +=#]/g, "").length;
const configOf = (reward, changes) =>
  tinyRunConfig({
    data: { train: sumRows(30), validation_samples: 12 },
    sft: { max_steps: 12, eval_steps: null },
    grpo: { max_steps: 2, save_steps: 1 },
    rewards: [{ module: reward }],
    threads: 1,
    ...changes,
  });
const BOTH = { stages: ["sft", "grpo"] };
const adapterOf = ({ output_dir }) => readFileSync(join(output_dir, "grpo/adapter_model.safetensors"));

test("after an SFT that does damage, GRPO is what it would be without SFT, and a resumed one too", async () => {
  const [config, alone] = [configOf(noSums), configOf(noSums)];
  const stop = new AbortController();
  const info = (message) => message.startsWith("GRPO step 1/") && stop.abort(new Error("stopped"));
  await assert.rejects(train(config, { ...BOTH, signal: stop.signal, observer: { info } }), /stopped/);
  const { grpo_start, warnings } = await train(config, { ...BOTH, resume: true });
  assert.equal(grpo_start, "base");
  assert.match(warnings.join("\n"), /GRPO starts from the base model, as SFT made it worse.*Validation reward: base/);
  assert.match(readFileSync(join(config.output_dir, "report.html"), "utf8"), /started from the base model/);
  await train(alone, { stages: ["grpo"] });
  assert.deepEqual(adapterOf(config), adapterOf(alone));
});

test("a lead of the base that is within noise leaves the start, and the reference, with SFT", async () => {
  let only;
  const onOneProblem = (input) => {
    only ??= input.row.question;
    return only === input.row.question ? noSums(input) : 0;
  };
  const config = configOf(onOneProblem);
  const said = [];
  const { grpo_start, validation } = await train(config, { ...BOTH, observer: { info: (line) => said.push(line) } });
  assert.ok(validation.base > validation.sft, JSON.stringify(validation));
  assert.equal(grpo_start, "sft");
  assert.match(said.join("\n"), /GRPO starts from the SFT model \(step 12\), as the base's lead is within noise/);
  assert.equal(readLines(config.output_dir, "metrics.jsonl").find(({ stage }) => stage === "grpo").kl, 0);
  assert.ok(existsSync(join(config.output_dir, "checkpoints/grpo/step-2/reference")));
});

test("a run of version 1, or one that does not validate GRPO, starts from SFT unseen", async () => {
  for (const changes of [{ format_version: 1 }, { grpo: { max_steps: 1, eval_steps: null } }]) {
    const { grpo_start, validation } = await train(configOf(noSums, changes), BOTH);
    assert.deepEqual([grpo_start, validation.base], ["sft", undefined]);
  }
});

test("the export reuses the scores that the start was chosen by", async (t) => {
  const config = configOf(noSums, { eval: { max_new_tokens: 12, max_samples: 1 } });
  const { validation } = await train(config, BOTH);
  const { mock } = t.mock.method(Sampler.prototype, "sample");
  await train(config, { stages: ["export"] });
  const isGrpoBehind = validation.grpo < validation.base;
  assert.equal(mock.callCount(), 1 + (isGrpoBehind ? 12 : 0));
});
