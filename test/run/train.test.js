import assert from "node:assert/strict";
import { appendFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { dryRun, evaluate, generate, loadConfig, train } from "#dist/index.js";
import { assertAtMost, largestError } from "../helpers/compare.js";
import { inputError } from "../helpers/refusals.js";
import { outcomeOf, sumRows, tinyModelFolder, tinyProject, tinyRunConfig } from "../helpers/runs.js";
import { fileWith, jsonLines, readJson, readLines, scratchFolder } from "../helpers/scratch.js";
import { writeTinyChatModel } from "../helpers/tiny-chat-model.js";

const config = tinyRunConfig({ sft: { save_steps: 2 }, precision: "fp32", threads: 2 });
const results = await train(config);
const refused = (promise, pattern) => assert.rejects(promise, inputError(pattern));

test("a run leaves every stage's outcome in its folder", () => {
  const dir = config.output_dir;
  assert.deepEqual(Object.keys(results.stages), ["prepare", "sft", "eval-sft", "grpo", "eval-grpo", "export"]);
  assert.deepEqual(readJson(dir, "results.json"), JSON.parse(JSON.stringify(results)));
  assert.equal(readJson(dir, "config.json").grpo.kl_coef, 0.05);
  assert.deepEqual(
    readLines(dir, "metrics.jsonl").map(({ stage, step }) => stage + step),
    "sft1 sft2 sft3 sft4 grpo1 grpo2 grpo3".split(" "),
  );
  assert.deepEqual(readdirSync(join(dir, "checkpoints", "sft")), ["step-2", "step-4"]);
  for (const policy of ["base", "sft", "grpo"]) {
    assert.deepEqual(readJson(dir, "eval", policy, "summary.json"), results.test[policy]);
    assert.equal(readLines(dir, "eval", policy, "samples.jsonl").length, 6);
  }
  assert.equal(readJson(dir, "grpo", "training.json").step, results.grpo.chosen_step);
  assert.ok(readLines(dir, "log.jsonl").some(({ msg }) => msg === "Stage export"));
});

test("an SFT model below the threshold is reported, and the run goes on", () => {
  assert.equal(results.sft_below_threshold, true);
  assert.match(results.warnings.join(), /below eval\.sft_accuracy_threshold \(40\.0%\)/);
});

test("ties go to the later policy, and to the later step", () => {
  assert.deepEqual(results.validation, { base: 0, sft: 0, grpo: 0 });
  assert.deepEqual([results.export.policy, results.export.step], ["grpo", 3]);
});

test("the export is the chosen adapter, with the run's system prompt", async () => {
  const settings = { prompt: "7 + 2?", max_new_tokens: 10, precision: "fp32" };
  const adapted = await generate({
    ...settings,
    model: tinyModelFolder,
    adapter: results.grpo.adapter,
    system: "Add.",
  });
  const exported = await generate({ ...settings, model: results.export.path });
  assert.deepEqual([exported.prompt_token_ids, exported.token_ids], [adapted.prompt_token_ids, adapted.token_ids]);
  // At most, the merged weights were rounded to bf16.
  assertAtMost(largestError(exported.logprobs, adapted.logprobs), 0.03, "the gap");
});

test("evaluating a saved adapter gives the run's own samples", async () => {
  const { samples } = await evaluate({ model: tinyModelFolder, adapter: results.sft.adapter }, config);
  assert.deepEqual(samples, readLines(config.output_dir, "eval", "sft", "samples.jsonl"));
});

test("stages run one at a time, on another thread count, give the same bytes", async () => {
  const again = { ...config, threads: 1, output_dir: scratchFolder() };
  for (const stage of Object.keys(results.stages)) await train(again, { stages: [stage] });
  assert.deepEqual(outcomeOf(again.output_dir), outcomeOf(config.output_dir));
});

test("validation alone chooses the export, which gets a test score whatever the stages", async () => {
  // The reward prefers the base model's replies on validation problems, and any others on test problems.
  const plain = tinyRunConfig();
  const base = await evaluate(
    { model: tinyModelFolder },
    { ...plain, data: { test: [...plain.data.train, ...plain.data.test] } },
  );
  const replies = new Map(base.samples.map(({ question, completion }) => [question, completion]));
  const likeBase = ({ prompt, completion }) =>
    Number((replies.get(prompt) === completion) === Number.parseInt(prompt, 10) < 100);
  const outcome = await train(
    tinyRunConfig({ rewards: [{ module: likeBase }], eval: { metric: "reward" }, data: { validation_samples: 8 } }),
    {
      stages: ["sft", "export"],
    },
  );
  assert.ok(outcome.validation.base === 1 && outcome.validation.sft < 1);
  assert.deepEqual([outcome.export.policy, Object.keys(outcome.test), outcome.test.base.score], ["base", ["base"], 0]);
});

test("a stage keeps its best step, not its last", async () => {
  let calls = 0;
  // Each step scores 8 samples, and each validation 4: the first validation is the best.
  const fading = () => -Math.floor(calls++ / 4);
  const changes = { rewards: [{ module: fading }], eval: { metric: "reward" }, grpo: { eval_steps: 1, save_steps: 1 } };
  const run = tinyRunConfig(changes);
  const { grpo } = await train(run, { stages: ["grpo"] });
  assert.deepEqual([grpo.chosen_step, grpo.validation.length], [1, 3]);
  const bytes = (dir) => readFileSync(join(dir, "adapter_model.safetensors"));
  assert.ok(bytes(grpo.adapter).equals(bytes(join(run.output_dir, "checkpoints", "grpo", "step-1"))));
});

test("with no worked solutions, SFT is skipped and GRPO starts from the base", async () => {
  const outcome = await train(
    tinyRunConfig({ data: { train: sumRows(20).map(({ question }, i) => ({ question, answer: i + 2 })) } }),
  );
  assert.deepEqual([outcome.sft, Object.keys(outcome.test)], [null, ["base", "grpo"]]);
  assert.match(outcome.warnings[0], /no SFT/);
});

test("an example over sft.max_length is left out and counted, never cut", async () => {
  const long = { question: "x".repeat(300), answer: "So\n#### 1" };
  const run = tinyRunConfig({ data: { train: [...sumRows(20), long] }, sft: { max_length: 200 } });
  assert.match(
    (await train(run, { stages: ["sft"] })).data.notes.join(),
    /over 200 tokens.*: 1, such as data\.train row 21/,
  );
});

test("a finished stage, a stranger's folder and another run's settings are all refused", async () => {
  await refused(train(config), /has finished, and takes more steps only with/);
  const foreign = scratchFolder();
  writeFileSync(join(foreign, "notes.txt"), "mine");
  await refused(train(tinyRunConfig({ output_dir: foreign })), /not a run/);
  await refused(train(tinyRunConfig({ sft: { output_dir: foreign } })), /not empty/);
  assert.deepEqual(readdirSync(foreign), ["notes.txt"]);

  const shared = scratchFolder();
  await refused(train(tinyRunConfig({ sft: { output_dir: shared }, grpo: { output_dir: shared } })), /overlaps/);
  const begun = tinyRunConfig();
  await refused(train(begun, { stages: ["eval-grpo"] }), /no GRPO adapter/);
  assert.ok(!existsSync(begun.output_dir));
  await train(begun, { stages: ["sft"] });
  await refused(train({ ...begun, lora: { rank: 8 } }, { stages: ["grpo"] }), /lora\.rank was 4 and is now 8/);
});

test("a later stage is refused if the data, the weights or a reward's code have changed", async () => {
  const changes = {
    data: (dir) => appendFileSync(join(dir, "test.jsonl"), jsonLines(sumRows(3))),
    "base model": (dir) => writeTinyChatModel(join(dir, "model"), { seed: 1 }),
    "reward code": (dir) => writeFileSync(join(dir, "size.ts"), "export default () => 1;"),
  };
  for (const [what, change] of Object.entries(changes)) {
    const dir = tinyProject({ model: { base_model: "./model" } });
    await writeTinyChatModel(join(dir, "model"));
    const run = await loadConfig(join(dir, "job.json"));
    await train(run, { stages: ["grpo"] });
    await change(dir);
    await refused(train(run, { stages: ["export"] }), new RegExp(`before the ${what} changed`));
  }
});

test("nor once a file that a reward imports, a function in code or a server's script has changed", async () => {
  const helper = fileWith("size.js", "export const size = (text) => text.length;");
  const module = fileWith(
    "reward.js",
    `import { size } from ${JSON.stringify(helper)}; export default (x) => size(x.completion);`,
  );
  const script = fileWith("server.mjs", "// A server that is not started.");
  const server = fileURLToPath(new URL("../agents/mcp-2026-server.js", import.meta.url));
  const mcpServers = { s: { command: process.execPath, args: [server, script], tools: [] } };
  const rewardsWith = (inline) => [
    { module, concurrency: 1 },
    { name: "own", module: inline },
  ];
  const run = tinyRunConfig({ rewards: rewardsWith(() => 1), mcpServers, grpo: { max_steps: 1 } });
  await train(run, { stages: ["grpo"] });
  const later = (more) => train({ ...run, ...more }, { stages: ["export"] });
  await refused(later({ rewards: rewardsWith(() => 2) }), /a function or an imported file of the rewards changed/);
  appendFileSync(helper, "// Changed.");
  await refused(later(), /a function or an imported file of the rewards changed/);
  appendFileSync(script, "// Changed.");
  await refused(later(), /the code of an MCP server changed/);
});

test("of two runs started on one folder, one is refused", async () => {
  const run = tinyRunConfig();
  const outcomes = await Promise.allSettled([1, 2].map((seed) => train({ ...run, seed }, { stages: ["sft"] })));
  assert.deepEqual(outcomes.map(({ status }) => status).sort(), ["fulfilled", "rejected"]);
  inputError(/another process|has finished sft/)(outcomes.find(({ reason }) => reason).reason);
  assert.equal(readLines(run.output_dir, "metrics.jsonl").length, 4);
});

test("an adapter folder that cannot be written is found before any training", async () => {
  const run = tinyRunConfig({ grpo: { output_dir: join(fileWith("file", ""), "below", "grpo") } });
  await refused(train(run), /Cannot write.*grpo\.output_dir/);
  assert.ok(!existsSync(run.output_dir));
});

test("a stage that diverges keeps no adapter, and says what to lower", async () => {
  for (const stage of ["sft", "grpo"]) {
    const run = tinyRunConfig({ [stage]: { learning_rate: 1e30 } });
    await assert.rejects(train(run, { stages: [stage] }), new RegExp(`diverged.*Lower ${stage}.learning_rate`));
    assert.ok(!existsSync(join(run.output_dir, stage)));
  }
});

test("rewards that fail in an evaluation are reported", async () => {
  const picky = ({ prompt }) => (prompt.startsWith("100") ? 1 : Number.NaN);
  const { warnings } = await train(tinyRunConfig({ rewards: [{ module: picky }] }), { stages: ["eval-sft"] });
  assert.match(warnings.join(), /"test base", 5 of 6 completions got no reward.*picky/);
});

test("evaluate refuses a misspelt subject, and a run's own evaluation as its destination", async () => {
  await refused(evaluate({ model: tinyModelFolder, adaptor: "x" }), /Did you mean "adapter"/);
  await refused(evaluate({}), /model is missing/);
  await refused(
    evaluate({ model: tinyModelFolder }, config, { out: join(config.output_dir, "eval", "grpo") }),
    /run's own/,
  );
});

test("the Hello-Agents settings have their effect: adapter folders of their own, and TensorBoard files", async () => {
  const models = scratchFolder();
  const monitoring = { use_wandb: false, use_tensorboard: true, wandb_project: "agentic-rl-pipeline" };
  const stage = (name) => ({ output_dir: join(models, name), num_epochs: 1, max_steps: null, batch_size: 8 });
  const run = tinyRunConfig({ sft: stage("sft_model"), grpo: stage("grpo_model"), monitoring });
  const { sft, grpo } = await train(run);
  assert.deepEqual([sft.steps, grpo.steps, readdirSync(models)], [2, 2, ["grpo_model", "sft_model"]]);
  assert.equal(readdirSync(join(run.output_dir, "tensorboard")).length, 1);
});

test("a dry run names a reward that fails on some reference answers, and is refused if it fails on all", async () => {
  const failingOn = (fails) => {
    const module = ({ row }) => (fails(row.question) ? row.absent.length : 1);
    return tinyRunConfig({ rewards: [{ module }] });
  };
  const { referenceRewards } = await dryRun(failingOn((question) => question.startsWith("1")));
  assert.deepEqual(new Set(referenceRewards.map(({ error }) => Boolean(error))), new Set([true, false]));
  await refused(dryRun(failingOn(() => true)), /failed on each of the \d+ reference answers.*reading 'length'/);
});
