/**
 * Faults that other trainers have had, checked on whole runs. Those of the gradient itself are in test/train, of
 * stopping in test/engine/sampling, and of the start token in test/engine/text.
 */
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { dryRun, generate, train } from "#dist/index.js";
import { sumRows, tinyRunConfig } from "../helpers/runs.js";
import { readLines, scratchFolder } from "../helpers/scratch.js";
import { writeTinyChatModel } from "../helpers/tiny-chat-model.js";

async function run(changes, stages = ["grpo"]) {
  const config = tinyRunConfig({ ...changes, grpo: { eval_steps: null, ...changes.grpo } });
  const messages = [];
  const results = await train(config, { stages, observer: { info: (text) => messages.push(text) } });
  const steps = readLines(config.output_dir, "metrics.jsonl").filter(({ stage }) => stage === "grpo");
  return {
    results,
    messages,
    steps,
    samples: readLines(config.output_dir, "rollouts.jsonl").map((group) => group.samples),
  };
}

/** Enough SFT on one answer that the tiny model gives it. */
const TAUGHT = {
  data: { train: sumRows(12).map(({ question }) => ({ question, answer: "So\n#### 7" })) },
  lora: { rank: 16 },
  sft: { max_steps: 120, eval_steps: null, learning_rate: 2e-2 },
  rewards: [{ type: "accuracy" }],
};
const TAUGHT_REPLY = "Step 1: So\nFinal Answer: 7";

test("progress leads with reward, accuracy and KL, and not with the loss", async () => {
  const lines = (await run({})).messages.filter((text) => /^GRPO step \d+\//.test(text));
  assert.equal(lines.length, 3);
  for (const line of lines) assert.match(line, /^GRPO step \d\/3: reward [\d.]+, accuracy \d+%, KL [\d.]+, (?!.*loss)/);
});

test("when every group is tied, the run says so and says what to change", async () => {
  const { steps, results } = await run({ rewards: [{ module: () => 1 }], grpo: { max_steps: 6 } });
  assert.deepEqual(new Set(steps.map(({ tied_share }) => tied_share)), new Set([1]));
  assert.equal(results.warnings.length, 1);
  assert.match(results.warnings[0], /equal rewards.*raise grpo\./i);
  assert.deepEqual((await run({ grpo: { max_steps: 6, learning_rate: 1e-3 } })).results.warnings, []);
});

test("after SFT the reference is the SFT policy, and it stays frozen", async () => {
  const { steps } = await run({}, ["sft", "grpo"]);
  assert.equal(steps[0].kl, 0);
  assert.ok(steps[1].kl > 1e-5 && steps[2].kl > 1e-5);
});

test("sampler, reference and policy use one temperature", async () => {
  const [[cold], [hot]] = [
    (await run({ grpo: { temperature: 0.3 } })).steps,
    (await run({ grpo: { temperature: 3 } })).steps,
  ];
  assert.deepEqual([cold.sampler_gap, cold.kl, hot.sampler_gap, hot.kl], [0, 0, 0, 0]);
  assert.ok(hot.entropy > cold.entropy + 1);
});

test("top-k and top-p in the model's generation config do not narrow sampling", async () => {
  const base_model = await writeTinyChatModel(scratchFolder());
  const narrow = {
    eos_token_id: [266, 264],
    do_sample: true,
    top_k: 1,
    top_p: 0.01,
    temperature: 0.01,
    repetition_penalty: 2,
  };
  writeFileSync(join(base_model, "generation_config.json"), JSON.stringify(narrow));
  assert.deepEqual((await run({ model: { base_model } })).samples, (await run({})).samples);
});

test("SFT trains the end-of-turn token, so the model learns to stop", async () => {
  const config = tinyRunConfig(TAUGHT);
  assert.equal((await dryRun(config)).example.completion, `${TAUGHT_REPLY}<|im_end|>`);
  const { sft } = await train(config, { stages: ["sft"] });
  const reply = await generate({
    model: config.model.base_model,
    adapter: sft.adapter,
    system: "Add.",
    prompt: "50 + 2?",
  });
  assert.deepEqual([reply.text, reply.finish_reason], [TAUGHT_REPLY, "stop"]);
});

test("a right answer that is cut off before its end token earns nothing in training", async () => {
  const { example } = await dryRun(tinyRunConfig(TAUGHT));
  const firstStep = async (max_new_tokens) =>
    (await run({ ...TAUGHT, grpo: { max_steps: 1, temperature: 0.05, max_new_tokens } }, ["sft", "grpo"])).steps[0];
  const [whole, cut] = [await firstStep(example.completionTokens), await firstStep(example.completionTokens - 1)];
  assert.deepEqual([whole.accuracy, whole.cut_off_share, whole.reward], [1, 0, 1]);
  assert.deepEqual([cut.accuracy, cut.cut_off_share, cut.reward], [1, 1, 0]);
});

test("a sample whose reward fails is left out of the baseline and the update, and counted", async () => {
  let calls = 0;
  const flaky = () => {
    if (calls++ % 4 === 0) throw new Error("no verdict");
    return 5;
  };
  const { steps, samples, results } = await run({
    rewards: [{ module: flaky, concurrency: 1 }],
    grpo: { max_steps: 1 },
  });
  const scored = samples.flat().filter(({ reward }) => reward !== null);
  assert.deepEqual([steps[0].reward, steps[0].reward_failures, steps[0].grad_norm], [5, 2, 0]);
  assert.equal(
    steps[0].tokens,
    scored.reduce((total, { tokens }) => total + tokens, 0),
  );
  assert.match(results.warnings[0], /flaky.*no verdict/);
});

test("a reward that keeps failing stops the run", async () => {
  await assert.rejects(
    run({ rewards: [{ module: () => undefined, name: "silent" }], grpo: { max_steps: 20 } }),
    /silent/,
  );
});

test("clipping acts from a batch's second update", async () => {
  const { steps } = await run({ grpo: { max_steps: 4, updates_per_batch: 2, clip_range: 0.01 } });
  assert.deepEqual(
    steps.map(({ clipped_share }) => clipped_share > 0),
    [false, true, false, true],
  );
  assert.equal(steps[0].reward, steps[1].reward);
});

test("passing over tied groups when there is no KL term changes neither the gradient nor its denominator", async () => {
  const someTied = ({ prompt, completion }) => (Number.parseInt(prompt, 10) % 2 === 0 ? 1 : completion.length);
  const firstStep = async (kl_coef) =>
    (await run({ rewards: [{ module: someTied }], grpo: { kl_coef, batch_size: 8, max_steps: 1 } })).steps[0];
  // At the first step the policy is the reference, so a KL term adds nothing but the passes.
  const [skipping, whole] = [await firstStep(0), await firstStep(0.05)];
  assert.ok(whole.tied_share > 0 && whole.tied_share < 1 && skipping.entropy !== whole.entropy);
  assert.deepEqual([skipping.tokens, skipping.loss], [whole.tokens, whole.loss]);
  // fp32 sums taken in another order.
  assert.ok(Math.abs(skipping.grad_norm / whole.grad_norm - 1) < 1e-5);
});
