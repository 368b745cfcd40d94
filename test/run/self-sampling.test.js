import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Sampler } from "#dist/engine/sampling/sampler.js";
import { dryRun, train } from "#dist/index.js";
import { inputError } from "../helpers/refusals.js";
import { cli, EXECUTABLE, lengthReward, outcomeOf, tinyRunConfig } from "../helpers/runs.js";
import { readJson, readLines, scratchFolder } from "../helpers/scratch.js";

/** A weak base: whatever it is asked, it gives one of these, so it is often right and seldom marks its answer. */
const HABITS = ["1+1=2", "1+1=2", "1+1=2", "0+2=2", "1+2=3", "1+2=3", "3+3=2", "1+1=2\n#### 2"];
const rowsOf = (count, answerOf, name = "Q") =>
  Array.from({ length: count }, (_, i) => ({ question: `${name}${i}?`, answer: answerOf(i) }));
const { sft: habits } = await train(
  tinyRunConfig({
    task: "text",
    data: { train: rowsOf(900, (i) => HABITS[i % HABITS.length]), test: null },
    lora: { rank: 16 },
    sft: { max_steps: 100, batch_size: 8, eval_steps: null },
    rewards: [{ type: "exact" }],
    threads: 1,
  }),
  { stages: ["sft"] },
);

/** The answers have no worked solutions, and a third of them are out of the model's reach. */
const configOf = ({ self, ...changes } = {}) =>
  tinyRunConfig({
    model: { adapter: habits.adapter },
    data: { train: rowsOf(40, (i) => (i % 3 ? 2 : 9)), test: rowsOf(6, () => 2, "T") },
    rewards: [{ type: "accuracy" }],
    eval: { max_new_tokens: 32 },
    threads: 1,
    ...changes,
    sft: {
      source: "self",
      self: { max_new_tokens: 32, temperature: 0.7, ...self },
      max_steps: null,
      num_epochs: 1,
      ...changes.sft,
    },
    grpo: {
      prompt_choice: "adaptive",
      max_steps: 6,
      max_new_tokens: 32,
      temperature: 1,
      learning_rate: 1e-3,
      ...changes.grpo,
    },
  });
const JOURNAL = "checkpoints/sft-replies.jsonl";
const SAMPLES = "data/sft-samples.jsonl";
const wholeOutcome = (dir) => ({
  ...outcomeOf(dir),
  samples: readFileSync(join(dir, SAMPLES), "utf8"),
  sampling: readJson(dir, "results.json").sampling,
});

async function interrupt(config, pattern) {
  const stop = new AbortController();
  const info = (message) => pattern.test(message) && stop.abort(new Error("stopped"));
  await assert.rejects(train(config, { resume: true, signal: stop.signal, observer: { info } }), /stopped/);
}

/** Counts the replies that are sampled for SFT from now on. */
function countSampled(t) {
  const { mock } = t.mock.method(Sampler.prototype, "sample");
  return () => mock.calls.filter((call) => call.arguments[0].key[1] === "sft").length;
}

const reference = configOf();
const results = await train(reference);
const expected = wholeOutcome(reference.output_dir);

test("SFT trains on the right replies to training problems, all of them marked", () => {
  const samples = readLines(reference.output_dir, SAMPLES);
  const trainIds = readLines(reference.output_dir, "data/train.jsonl").map(({ id }) => id);
  for (const { id, completion } of samples) {
    assert.ok(trainIds.includes(id) && samples.filter((other) => other.id === id).length <= 2);
    assert.match(completion, /\n(Final Answer:|####) 2$/);
    assert.doesNotMatch(completion, /3\+3=2/);
  }
  const { problems, replies, answers_added } = results.sampling;
  assert.deepEqual([problems, replies.kept], [36, samples.length]);
  assert.ok(answers_added > 0 && replies.guess > 0 && replies.duplicate > 0, JSON.stringify(results.sampling));
  const steps = expected.metrics.filter(({ stage }) => stage === "sft");
  assert.equal(steps.length, Math.ceil(samples.length / 4));
  const total = (counts) => counts.reduce((a, b) => a + b);
  assert.equal(total(steps.map(({ tokens }) => tokens)), total(samples.map(({ token_ids }) => token_ids.length)));
  assert.doesNotMatch([...results.data.notes, ...results.warnings].join("\n"), /worked solution|validation loss/);
});

test("a base that leaves its answers unmarked learns to mark them, and its step is chosen by accuracy", async () => {
  const {
    test: scores,
    sft,
    validation,
    warnings,
  } = await train(configOf({ sft: { max_steps: 30, eval_steps: 1 } }), { stages: ["sft", "eval-sft"] });
  assert.deepEqual([scores.base.accuracy, scores.base.lenient_accuracy, scores.sft.accuracy], [0, 1, 1]);
  assert.ok(sft.validation[0].value < validation.sft);
  assert.doesNotMatch(warnings.join(), /validation loss/);
  assert.equal(validation.sft, Math.max(...sft.validation.map(({ value }) => value)));
  assert.equal(sft.chosen_step, sft.validation.findLast(({ value }) => value === validation.sft).step);
});

test("GRPO starts from the problems that SFT's sampling solved", () => {
  const outcomes = readLines(reference.output_dir, "checkpoints/grpo/step-6/outcomes.jsonl");
  assert.equal(outcomes.length, 36 + 6 * 2);
  const rightAtFirst = (id) => outcomes.find((outcome) => outcome.id === id).right;
  const drawn = outcomes.filter(({ step }) => step > 0);
  assert.ok(drawn.filter(({ id }) => rightAtFirst(id) > 0).length >= 11, JSON.stringify(drawn));
});

test("a run killed while it samples asks only for the missing replies, and ends with the same bytes", async (t) => {
  const config = configOf();
  const file = join(scratchFolder(), "job.json");
  const reward = join(scratchFolder(), "kill.mjs");
  writeFileSync(reward, "export default () => new Promise(() => process.kill(process.ppid, 'SIGKILL'));\n");
  writeFileSync(file, JSON.stringify({ ...config, rewards: [{ module: reward }] }));
  const [, signal] = await once(spawn(process.execPath, [EXECUTABLE, "--config", file], { stdio: "ignore" }), "close");
  assert.equal(signal, "SIGKILL");
  const journal = join(config.output_dir, JOURNAL);
  const lines = readFileSync(journal, "utf8").split("\n").slice(0, -1).slice(0, 100);
  writeFileSync(journal, `${lines.join("\n")}\n{"name": "torn`);
  assert.ok(lines.length > 4);
  const sampled = countSampled(t);
  await train({ ...config, threads: 2 }, { resume: true });
  assert.equal(sampled(), 36 * 4 - (lines.length - 1));
  assert.deepEqual(wholeOutcome(config.output_dir), expected);
});

test("stops in SFT and in GRPO, and a stage at a time, give the same bytes with no more sampling", async (t) => {
  const config = configOf({ sft: { logging_steps: 1 } });
  await interrupt(config, /^SFT step 3\//);
  rmSync(join(config.output_dir, JOURNAL));
  const sampled = countSampled(t);
  await train(config, { resume: true, stages: ["sft"] });
  await interrupt(config, /^GRPO step 3\//);
  await train(config, { resume: true });
  assert.equal(sampled(), 0);
  assert.deepEqual(wholeOutcome(config.output_dir), expected);
});

test("a stop between a batch's updates forgets that batch's outcomes", async () => {
  const changes = {
    sft: { source: "data" },
    grpo: { updates_per_batch: 3, max_steps: 12 },
    rewards: [{ module: lengthReward }],
  };
  const [whole, stopped] = [configOf(changes), configOf(changes)];
  await train(whole);
  await interrupt(stopped, /^GRPO step 5\//);
  await train(stopped, { resume: true });
  const last = ({ output_dir }) => readJson(output_dir, "checkpoints/grpo/step-12/checkpoint.json");
  assert.ok(last(whole).sha256.outcomes);
  assert.deepEqual(last(stopped), last(whole));
});

test("damaged samples are made again, and damaged outcomes are passed over", async () => {
  const config = configOf({ sft: { logging_steps: 1 }, grpo: { save_steps: 1 } });
  await interrupt(config, /^SFT step 3\//);
  writeFileSync(join(config.output_dir, SAMPLES), "{}\n");
  await interrupt(config, /^GRPO step 3\//);
  appendFileSync(join(config.output_dir, "checkpoints/grpo/step-3/outcomes.jsonl"), "{}\n");
  const { warnings } = await train(config, { resume: true });
  assert.match(warnings.join("\n"), /step-3 is damaged.*outcomes/);
  assert.deepEqual(wholeOutcome(config.output_dir), expected);
});

test("more epochs train on for longer, and other rewards or sampling settings are refused", async () => {
  const config = configOf({ sft: { lr_schedule: "constant", eval_steps: null } });
  const again = (changes) => train({ ...config, ...changes }, { resume: true, stages: ["sft"] });
  const { sft } = await again();
  assert.equal((await again({ sft: { ...config.sft, max_steps: sft.steps + 1 } })).sft.steps, sft.steps + 1);
  await assert.rejects(again(), inputError(/cannot take only/));
  assert.equal((await again({ sft: { ...config.sft, num_epochs: 2 } })).sft.steps, 2 * sft.steps);
  await assert.rejects(again({ rewards: [{ type: "accuracy", weight: 2 }] }), inputError(/rewards\.0\.weight was 1/));
  await assert.rejects(again({ sft: { ...config.sft, self: {} } }), inputError(/sft\.self\.temperature was 0\.7/));
});

test("a copied journal serves another run, as far as it applies", async (t) => {
  const sampled = countSampled(t);
  const counts = [];
  for (const changes of [
    { self: { num_generations: 5, keep_per_problem: 1 } },
    { prompt: { system: "Add!" } },
    { precision: "fp32" },
  ]) {
    const config = configOf({ ...changes, sft: { max_steps: 1 } });
    await train(config, { stages: ["prepare"] });
    cpSync(join(reference.output_dir, JOURNAL), join(config.output_dir, JOURNAL));
    await train(config, { stages: ["sft"] });
    counts.push(sampled());
  }
  assert.deepEqual(counts, [36, 36 + 144, 36 + 144 + 144]);
});

test("with no answers the rewards decide, and progress is shown", async () => {
  const questions = (count, name) => rowsOf(count, () => undefined, name).map(({ question }) => ({ question }));
  const changes = {
    data: { train: questions(14), test: questions(2, "T") },
    rewards: [{ module: ({ completion }) => Number(completion.endsWith("3")), name: "three" }],
    eval: { metric: "reward", max_new_tokens: 32 },
  };
  const config = configOf(changes);
  const counts = [];
  const progress = ({ label, done, total }) => label === "sample for SFT" && counts.push(`${done}/${total}`);
  await train(config, { stages: ["sft"], observer: { progress } });
  assert.deepEqual(
    new Set(readLines(config.output_dir, SAMPLES).map(({ completion }) => completion.at(-1))),
    new Set("3"),
  );
  assert.deepEqual(
    counts,
    Array.from({ length: 11 }, (_, done) => `${done}/10`),
  );
  await assert.rejects(
    train(configOf({ ...changes, self: { num_generations: 1 } })),
    inputError(/one reply cannot be judged.*min_reward/),
  );
});

test("with no right reply, the run fails and says what to change", async () => {
  const file = join(scratchFolder(), "job.json");
  writeFileSync(file, JSON.stringify(configOf({ self: { max_new_tokens: 2 }, sft: { max_samples: 5 } })));
  const { code, stderr } = await cli(["--config", file]);
  assert.equal(code, 2);
  assert.match(
    stderr,
    /nothing to train on among 20 replies to 5 problems \(cut off 20\)\. .*raise sft\.self\.max_new_tokens/,
  );
});

test("a dry run plans for the sampling, and refuses what a run would", async () => {
  const options = { stages: ["sft"] };
  const { memory, steps, data, example } = await dryRun(
    configOf({ self: { max_new_tokens: 900 }, sft: { max_length: 800 } }),
    options,
  );
  assert.ok(memory.shape.positions > 900 && memory.decode.rows > 4 && memory.passes.tokens >= 800);
  assert.deepEqual([steps.sft, example.completion], [(36 * 2) / 4, null]);
  assert.match(data.notes.join(), /SFT samples 144 replies of up to 900 tokens to 36 problems/);
  await assert.rejects(
    dryRun(configOf({ self: { max_new_tokens: 2048 } }), options),
    inputError(/Lower sft\.self\.max_new_tokens/),
  );
  await assert.rejects(dryRun(configOf({ self: { temperature: 0 } })), inputError(/sft\.self\.temperature/));
});
