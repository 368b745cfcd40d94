import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Sampler } from "#dist/engine/sampling/sampler.js";
import { dryRun, Fault, openModel, train } from "#dist/index.js";
import { barrier, questions, TOOL_LESSON, toolWith } from "../helpers/episodes.js";
import { assertRefused } from "../helpers/refusals.js";
import { reportData } from "../helpers/reports.js";
import { T, toolLoop, user, withSubAgents } from "../helpers/rollouts.js";
import { tinyModelFolder, tinyRunConfig } from "../helpers/runs.js";
import { fileWith, readJson, readLines } from "../helpers/scratch.js";

const taught = await train(tinyRunConfig({ ...TOOL_LESSON, tools: [toolWith(() => "")] }), { stages: ["sft"] });

/** A run that starts from the taught model, and whose rewards differ within a group. */
const configWith = (run, { grpo, ...changes } = {}) =>
  tinyRunConfig({
    ...TOOL_LESSON,
    model: { adapter: taught.sft.adapter },
    tools: [toolWith(run)],
    grpo: { ...TOOL_LESSON.grpo, max_steps: 2, ...grpo },
    rewards: [{ type: "exact" }, { module: { scoreGroup: (inputs) => inputs.map((_, i) => i / 10) } }],
    ...changes,
  });
const pageData = (dir) => reportData(join(dir, "report.html"));

test("SFT teaches a tool, and GRPO trains on exactly the tokens that were sampled", async () => {
  const config = configWith(() => "ok");
  const results = await train(config, { stages: ["grpo", "eval-grpo"] });
  assert.deepEqual([results.test.grpo.accuracy, results.test.grpo.episodes.mean_turns], [1, 2]);

  const [first] = readLines(config.output_dir, "metrics.jsonl");
  const samples = readLines(config.output_dir, "rollouts.jsonl").flatMap((line) =>
    line.step === 1 ? line.samples : [],
  );
  assert.equal(
    first.tokens,
    samples.reduce((total, { tokens }) => total + tokens, 0),
  );
  // On the CPU, decoding gives the same bytes as the training pass. A shifted mask or a stale cache would not.
  assert.deepEqual([first.sampler_gap, first.kl, first.faults], [0, 0, 0]);
  assert.ok(first.grad_norm > 0 && first.mean_turns > 1.5, JSON.stringify(first));
  assert.ok(samples.some(({ episode }) => episode.messages[1]?.content === "ok"));

  const { groups, tests, training } = pageData(config.output_dir);
  const speakers = ({ turns }) => turns.map(({ speaker }) => speaker).join();
  assert.equal(speakers(tests.problems[0].replies[0]), "model,t,model");
  assert.ok(groups[0].samples.map(speakers).includes("model,t,model"));
  assert.ok(training[0].curves.some(({ title }) => title === "Turns"));
});

test("a step's 64 three-turn episodes all wait for their tool at once", async () => {
  const together = barrier(64);
  const grpo = { max_steps: 1, batch_size: 8, num_generations: 8, temperature: 0.01, kl_coef: 0 };
  const config = configWith(() => together().then(() => "more"), { grpo, rewards: [{ type: "exact" }] });
  await train(config, { stages: ["grpo"] });
  const [{ mean_turns, faults }] = readLines(config.output_dir, "metrics.jsonl");
  assert.deepEqual([mean_turns, faults], [3, 0]);
});

test("episodes with a fault add nothing to a step, even if they are all of it", async () => {
  let calls = 0;
  const config = configWith(() => (++calls <= 9 ? Promise.reject(new Fault("down")) : "ok"), {
    grpo: { temperature: 0.01 },
  });
  const { warnings } = await train(config, { stages: ["grpo"] });
  const [lost, partly] = readLines(config.output_dir, "metrics.jsonl");
  assert.deepEqual([lost.faults, lost.reward_failures, lost.tokens, lost.grad_norm, lost.reward], [8, 0, 0, 0, null]);
  assert.deepEqual([partly.faults, partly.accuracy, partly.format_rate], [1, 1, 1]);
  assert.match(warnings.join(), /Episodes that meet a fault are left out of training. The first: .*down/);
});

test("a run stops when a tool's back end goes down, and goes on once it is back", async () => {
  let [calls, isDown] = [0, true];
  const config = configWith(() => (++calls > 8 && isDown ? Promise.reject(new Error("fetch failed")) : "ok"), {
    grpo: { temperature: 0.01 },
    episode: { ...TOOL_LESSON.episode, max_tool_errors: 4 },
  });
  await assert.rejects(train(config, { stages: ["grpo"] }), /The tool t gave nothing but errors.*fetch failed/);
  isDown = false;
  await train(config, { stages: ["grpo"], resume: true });
  assert.deepEqual(
    readLines(config.output_dir, "metrics.jsonl").map(({ tool_error_share }) => tool_error_share),
    [0, 0],
  );
});

test("a run that is stopped while its tools wait resumes to the same bytes", async () => {
  const outcomeOf = ({ output_dir: dir }) =>
    ["rollouts.jsonl", "grpo/adapter_model.safetensors"].map((name) => readFileSync(join(dir, name), "base64"));
  const whole = configWith(() => "ok");
  await train(whole, { stages: ["grpo"] });

  const stop = new AbortController();
  let stepsDone = 0;
  const config = configWith(() => (stepsDone === 1 && !stop.signal.aborted ? new Promise(() => stop.abort()) : "ok"));
  const observer = {
    progress({ done }) {
      stepsDone = done;
    },
  };
  await assert.rejects(train(config, { stages: ["grpo"], observer, signal: stop.signal }), { name: "AbortError" });
  const resumed = (changes) => train({ ...config, ...changes }, { stages: ["grpo"], resume: true });
  await assertRefused(() => resumed({ episode: { ...config.episode, max_turns: 4 } }), /episode.max_turns was 3/);
  await assertRefused(
    () => resumed({ tools: [{ ...config.tools[0], description: "New." }] }),
    /the tools, the environment or the rollout changed/,
  );
  await resumed({ episode: { ...config.episode, timeout_seconds: 99 } });
  assert.deepEqual(outcomeOf(config), outcomeOf(whole));
});

test("a changed environment module is not resumed, and no key of a server or an environment is in the report", async () => {
  const source = (reward) =>
    `export default { start: () => ({ state: 0 }), step: () => ({ reward: ${reward}, done: true }) };`;
  const module = fileWith("env.js", source(1));
  const headers = { a: "hush", "x-api-key": "sk-0123456789" };
  const mcpServers = { s: { url: "http://localhost/hush", headers, disabled: true } };
  const config = tinyRunConfig({ environment: { module, options: { a: "hush" } }, mcpServers, grpo: { max_steps: 1 } });
  await train(config, { stages: ["grpo"] });
  assert.doesNotMatch(pageData(config.output_dir).config, /hush/);
  const stored = readJson(config.output_dir, "config.json").mcpServers.s.headers;
  // biome-ignore lint/suspicious/noTemplateCurlyInString: the config's own syntax.
  assert.deepEqual(stored, { a: "hush", "x-api-key": "${RL_TRAIN_S_X_API_KEY}" });
  writeFileSync(module, source(2));
  await assertRefused(
    () => train(config, { resume: true, stages: ["grpo", "eval-grpo"] }),
    /the tools, the environment or the rollout changed/,
  );
});

test("SFT on the model's own episodes keeps their masks", async () => {
  const self = { num_generations: 2, temperature: 0.01, max_new_tokens: 64 };
  const config = configWith(() => "ok", {
    sft: { source: "self", self, max_samples: 2, max_steps: 1, batch_size: 2, eval_steps: null },
  });
  await train(config, { stages: ["sft"] });
  const kept = readLines(config.output_dir, "data/sft-samples.jsonl");
  assert.deepEqual(readJson(config.output_dir, "results.json").sampling.replies.duplicate, 2);
  const trained = kept.flatMap(({ mask }) => mask).filter(Boolean).length;
  assert.ok(trained < kept.flatMap(({ token_ids }) => token_ids).length);
  assert.equal(readLines(config.output_dir, "metrics.jsonl")[0].tokens, trained);
});

test("tool descriptions that leave an episode no room are refused", async () => {
  const config = configWith(() => "", { episode: { max_tokens: 100 } });
  await assertRefused(
    () => train(config, { stages: ["grpo"] }),
    /room for 100 tokens in all. Raise episode.max_tokens/,
  );
});

const rolloutConfig = (module, changes) =>
  configWith(() => "", { tools: [], rollout: { module }, rewards: [{ type: "rollout" }], ...changes });
const bytesOf = ({ output_dir: dir }, name) => readFileSync(join(dir, name), "base64");

test("a rollout's episodes give the update that the built-in loop's give", async (t) => {
  // The two loops name their random numbers differently.
  const { sample } = Sampler.prototype;
  t.mock.method(Sampler.prototype, "sample", function (request) {
    return sample.call(this, { ...request, key: [...request.key.slice(0, 5), request.prompt.length] });
  });
  const grpo = { max_steps: 1, temperature: 0.2, advantage: { module: ({ rewards }) => rewards.map((_, i) => i) } };
  // With an environment, rows are split as they are with a rollout.
  const environment = { module: { start: () => ({}), step: () => ({ done: true }) } };
  const configs = [
    configWith(() => "ok", { grpo, environment, rewards: [{ type: "environment" }] }),
    rolloutConfig(async ({ llm, messages }) => ({ answer: await toolLoop(llm, messages), reward: 0 }), { grpo }),
  ];
  for (const config of configs) await train(config, { stages: ["grpo"] });
  const [builtIn, own] = configs.map(({ output_dir }) => readLines(output_dir, "metrics.jsonl")[0]);
  assert.ok(own.grad_norm > 0 && own.mean_turns >= 2, JSON.stringify(own));
  assert.deepEqual([own.tokens, own.loss, own.grad_norm], [builtIn.tokens, builtIn.loss, builtIn.grad_norm]);
  assert.equal(...configs.map((config) => bytesOf(config, "grpo/adapter_model.safetensors")));
});

test("a rollout with sub-agents trains each sampled token once, and resumes to the same bytes", async () => {
  const stop = new AbortController();
  let stopsNow = false;
  const rollout = (input) => (stopsNow ? new Promise(() => stop.abort()) : withSubAgents(input));
  const [whole, config] = [0, 1].map(() => rolloutConfig(rollout));
  await train(whole, { stages: ["grpo"] });
  const [first] = readLines(whole.output_dir, "metrics.jsonl");
  const samples = readLines(whole.output_dir, "rollouts.jsonl").flatMap((line) =>
    line.step === 1 ? line.samples : [],
  );
  assert.equal(
    first.tokens,
    samples.reduce((total, { tokens }) => total + tokens, 0),
  );
  assert.deepEqual([first.sampler_gap, first.kl, first.faults], [0, 0, 0]);
  assert.ok(first.grad_norm > 0 && first.mean_turns > 3, JSON.stringify(first));
  const speakers = pageData(whole.output_dir).groups[0].samples.map(({ turns }) =>
    turns.map(({ speaker }) => speaker).join(),
  );
  assert.ok(speakers.includes("prompt 1 of 3,model,prompt 2 of 3,model,prompt 3 of 3,model,t,model"), speakers[0]);

  const observer = {
    progress({ done }) {
      stopsNow = done === 1;
    },
  };
  await assert.rejects(train(config, { stages: ["grpo"], observer, signal: stop.signal }), { name: "AbortError" });
  stopsNow = false;
  const resumed = (changes) => train({ ...config, ...changes }, { stages: ["grpo"], resume: true });
  await assertRefused(() => resumed({ rollout: { module: withSubAgents } }), /or the rollout changed/);
  await resumed();
  for (const name of ["rollouts.jsonl", "grpo/adapter_model.safetensors"])
    assert.equal(bytesOf(config, name), bytesOf(whole, name));
});

test("SFT trains on every sequence of a rollout's own episodes, and its export is served as it was trained", async () => {
  const self = { num_generations: 2, temperature: 0.2, max_new_tokens: 64, min_reward: 0 };
  const sft = { source: "self", self, max_samples: 2, max_steps: 1, batch_size: 4 };
  const data = { train: Array.from({ length: 8 }, (_, order) => ({ order })), test: null, validation_samples: 1 };
  const rollout = ({ row, ...input }) => withSubAgents({ ...input, messages: [user(`${row.order}?`)] });
  const config = rolloutConfig(rollout, { sft, data, export: { formats: ["hf"] } });
  const answered = { ...data, train: questions(8) };
  await assert.rejects(train(rolloutConfig(rollout, { data: answered }), { stages: ["sft"] }), /train nothing/);
  const { example, tools } = await dryRun(config);
  assert.match(example.prompt, /"name": "t".*\d\?/s);
  assert.deepEqual(tools.offered, [T[0].function]);

  const results = await train(config, { stages: ["sft", "export"] });
  const kept = readLines(config.output_dir, "data/sft-samples.jsonl");
  const trained = kept.flatMap((sample) => [sample, ...sample.more]).flatMap(({ mask }) => mask.filter(Boolean));
  // Equal replies to a problem are kept once.
  assert.equal(new Set(kept.map(({ id }) => id)).size, 2);
  assert.equal(readLines(config.output_dir, "metrics.jsonl")[0].tokens, trained.length);
  for (const spec of [
    { model: join(config.output_dir, "export") },
    { model: tinyModelFolder, adapter: results.sft.adapter },
  ]) {
    const { continues, prompt, close } = await openModel(spec);
    await close();
    assert.deepEqual([continues, prompt.system], [true, null]);
  }
});
