import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { configJsonSchema, InputError, loadConfig } from "#dist/index.js";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { configReference } from "../../scripts/config-reference.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";

const MODEL = { model: { base_model: "Qwen/Qwen3-0.6B" } };

function fileOf(config) {
  const path = join(scratchFolder(), "my-run.json");
  writeFileSync(path, typeof config === "string" ? config : JSON.stringify(config));
  return path;
}

test("only the model is required, and the run folder takes the file's name", async () => {
  const config = await loadConfig(fileOf(MODEL));
  assert.deepEqual(
    [config.model.base_model, config.data.train, config.output_dir],
    [MODEL.model.base_model, "gsm8k", resolve("checkpoints/my-run")],
  );
});

test("a config in the form of the Hello-Agents book loads unchanged", async () => {
  const file = fileOf({
    ...MODEL,
    data: { max_samples: null },
    sft: { output_dir: "./models/sft_model", num_epochs: 3, batch_size: 8 },
    grpo: { output_dir: "./models/grpo_model", num_epochs: 3, batch_size: 4 },
    eval: { max_samples: 200, sft_accuracy_threshold: 0.4 },
    monitoring: { use_wandb: false, use_tensorboard: true, wandb_project: "agentic-rl-pipeline" },
  });
  assert.equal((await loadConfig(file)).grpo.output_dir, resolve(file, "../models/grpo_model"));
});

test("paths in the file start at the file, and paths in --set at the working directory", async () => {
  const file = fileOf({ model: { base_model: "local" }, data: { train: "a.jsonl" }, rewards: [{ module: "./r.ts" }] });
  mkdirSync(resolve(file, "../local"));
  const { model, data, rewards } = await loadConfig(file, ["data.test=b.jsonl"]);
  const beside = ["local", "a.jsonl", "r.ts"].map((name) => resolve(file, "..", name));
  assert.deepEqual([model.base_model, data.train, rewards[0].module, data.test], [...beside, resolve("b.jsonl")]);
});

test("--set takes JSON or text, at any depth", async () => {
  const settings = [
    "grpo.learning_rate=2e-4",
    "prompt.system=a=b",
    "eval.max_samples=null",
    "rewards.0.type=step",
    'lora.target_modules=["q_proj"]',
  ];
  const { grpo, prompt, eval: evaluation, rewards, lora } = await loadConfig(fileOf(MODEL), settings);
  assert.deepEqual(
    [grpo.learning_rate, prompt.system, evaluation.max_samples, rewards[0].type, lora.target_modules],
    [2e-4, "a=b", null, "step", ["q_proj"]],
  );
});

test("--set changes one item of a list that the file leaves at its default", async () => {
  const { rewards, output_dir } = await loadConfig(fileOf(MODEL), [
    "rewards.0.weight=2",
    "rewards.1.type=step",
    "output_dir=2024",
  ]);
  assert.deepEqual(
    [rewards.map(({ type, weight }) => `${type} ${weight}`), output_dir],
    [["accuracy 2", "step 1"], resolve("2024")],
  );
});

test("a BOM, CRLF, comments and a trailing comma change nothing", async () => {
  const saved = '\uFEFF// Mine\r\n{\r\n  "model": { "base_model": "Qwen/Qwen3-0.6B" }, /* the default */\r\n}\r\n';
  assert.deepEqual(await loadConfig(fileOf(saved)), await loadConfig(fileOf(MODEL)));
});

const FAULTS = [
  [{}, [], /model\.base_model is missing/],
  [{ modle: {} }, [], /unknown key "modle"\. Did you mean "model"\?/],
  [{ ...MODEL, grpo: { learning_rte: 1 } }, [], /Did you mean "grpo\.learning_rate"\?/],
  [{ ...MODEL, kl_coef: 0 }, [], /Did you mean "grpo\.kl_coef"\?/],
  [{ ...MODEL, sft: { epochs: 1 } }, [], /Did you mean "sft\.num_epochs"\?/],
  [{ ...MODEL, rewards: [{ type: "step", wieght: 1 }] }, [], /Did you mean "rewards\.0\.weight"\?/],
  [{ ...MODEL, grpo: { num_generations: 1 } }, [], /grpo\.num_generations is 1: .*2/],
  [{ ...MODEL, lora: { target_modules: [".*_proj"] } }, [], /lora\.target_modules\.0 .*q_proj/],
  [MODEL, ["sft.batch_size=many"], /sft\.batch_size is "many": expected number/],
  [MODEL, ["seed"], /not KEY=VALUE/],
  [MODEL, ["__proto__.x=1"], /not KEY=VALUE/],
  [MODEL, ["rewards.5.weight=1"], /rewards is a list/],
  ['{\n"model": {,}\n}', [], /my-run\.json, line 2/],
  ['{\n"model": {},\n"seed": False }', [], /line 3.*"False"/],
  [{ ...MODEL, rewards: [{ type: "Accuracy" }] }, [], /rewards\.0\.type is "Accuracy"/],
  ["[]", [], /must hold a JSON object/],
];
for (const [config, settings, pattern] of FAULTS) {
  test(`a bad config gets one line: ${pattern.source}`, async () => {
    const error = await loadConfig(fileOf(config), settings).then(assert.fail, (thrown) => thrown);
    assert.ok(error instanceof InputError && !error.message.includes("\n"));
    assert.match(error.message, pattern);
  });
}

test("a key that stands twice in one object is refused, at any depth", async () => {
  const twice = '{"model": {"base_model": "m"},\n"grpo": {"max_steps": 1},\n"sft": {"max_steps": 1},\n"grpo": {}}';
  await assert.rejects(loadConfig(fileOf(twice)), /line 4: "grpo" is there twice, also on line 2\. Merge/);
  const nested = '{"rewards": [{"weight": 1}, {"weight": 1, "\\u0077eight": 2}]}';
  await assert.rejects(loadConfig(fileOf(nested)), /"rewards.1.weight" is there twice/);
});

test("the shipped configs are valid, and the shipped schema is current", async () => {
  const dir = join(PACKAGE_ROOT, "configs");
  const recipes = readdirSync(dir).filter((name) => name !== "schema.json");
  assert.deepEqual(recipes, ["gsm8k-cpu-long.json", "gsm8k-cpu.json", "gsm8k-gpu.json", "quick-start.json"]);
  for (const name of recipes) await loadConfig(join(dir, name));
  assert.deepEqual(readJson(dir, "schema.json"), configJsonSchema(), "run `npm run schema`");
  assert.ok(
    readFileSync(join(PACKAGE_ROOT, "docs/config.md"), "utf8").endsWith(configReference()),
    "run `npm run schema`",
  );
});
