import assert from "node:assert/strict";
import { test } from "node:test";
import { train } from "#dist/index.js";
import { parseConfig } from "#dist/run/config/file.js";
import { withJob } from "#dist/run/job.js";
import { disagreement } from "#dist/run/ranks/team.js";
import { sumRows, tinyRunConfig } from "../helpers/runs.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";
import { writeTinyChatModel } from "../helpers/tiny-chat-model.js";

const talk = (i, reply) => ({
  messages: [
    { role: "user", content: `Q${i}` },
    { role: "assistant", content: "Fine.", ...reply },
  ],
});
const twelve = (make) => Array.from({ length: 12 }, (_, i) => make(i));
const configOf = (rows, changes) =>
  tinyRunConfig({ data: { train: rows, test: null, validation_samples: 1 }, sft: { max_steps: 1 }, ...changes });
const jobOf = (config, stages = ["sft"]) => withJob(parseConfig(config), stages, {}, async (job) => job);

test("a model that is trained on replies that think is asked and exported with thinking on", async () => {
  const config = configOf(twelve((i) => talk(i, { reasoning_content: "Hm." })));
  assert.equal((await jobOf(config, ["grpo"])).prompts.thinking, false);
  await train(config, { stages: ["sft"] });
  await train(config, { stages: ["export"], resume: true });
  assert.equal(readJson(config.output_dir, "config.json").prompt.thinking, true);
  assert.equal(readJson(config.output_dir, "export/tokenizer_config.json").rl_train.thinking, true);
  const few = await jobOf(configOf(twelve((i) => talk(i, i < 4 && { reasoning_content: "Hm." }))));
  assert.equal(few.prompts.thinking, false);
});

test("a greeting that is not trained is named", async () => {
  const rows = twelve((i) => ({ messages: [{ role: "assistant", content: "Hello." }, ...talk(i).messages] }));
  assert.match((await jobOf(configOf(rows))).data.report.notes.join(" "), /greeting before the first user message/);
});

test("the memory limits an example, and a run keeps that limit once it has trained with it", async () => {
  const model = { base_model: await writeTinyChatModel(scratchFolder(), { maxPositions: 16384 }) };
  const long = (i) => ({ question: `Long ${i}?`, answer: `${"x".repeat(15000)}\n#### 1` });
  const ample = configOf([...sumRows(12), ...[1, 2, 3].map(long)], { model });
  const tight = { ...ample, memory_budget: 0.03 };
  const longestOf = async (config) => (await jobOf(config)).sft.longest;
  const { data } = await train(tight, { stages: ["prepare"] }).then(() => jobOf(tight));
  assert.ok([1024, 2048, 4096, 8192].includes(data.report.sft_max_length));
  assert.match(data.report.notes.join(" "), /the most that the memory holds/);
  const whole = await longestOf(ample);
  assert.ok(whole > 15000);
  await train(tight, { stages: ["sft"], resume: true });
  const kept = await longestOf(ample);
  assert.ok(kept < 100);

  const rank = (sft) => ({ settings: {}, stages: [], fingerprints: {}, kind: "cpu", longest: { sft, dpo: 0 } });
  assert.match(disagreement(rank(whole), { identity: rank(kept) }), /less memory.*Set sft.max_length to \d+$/);
  assert.equal(disagreement(rank(kept), { identity: rank(whole) }), undefined);
});
