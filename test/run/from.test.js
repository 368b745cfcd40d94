import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { dryRun, loadConfig, train } from "#dist/index.js";
import { assertRefused } from "../helpers/refusals.js";
import { cli, outcomeOf, sumPairs, sumRows, tinyProject, tinyRunConfig } from "../helpers/runs.js";
import { jsonLines, readJson, scratchFolder } from "../helpers/scratch.js";

const newFolder = () => join(scratchFolder(), "run");
const contents = (dir) =>
  readdirSync(dir, { recursive: true })
    .filter((name) => statSync(join(dir, name)).isFile())
    .map((name) => [name, hash("sha256", readFileSync(join(dir, name)))]);

/** Trains, and gives the results with the labels of all the work that showed progress. */
async function watched(config, options) {
  const labels = new Set();
  const results = await train(config, { ...options, observer: { progress: ({ label }) => labels.add(label) } });
  return { results, labels: [...labels] };
}

const cwd = tinyProject({ eval: { k: 2 } });
const load = (...settings) => loadConfig(join(cwd, "job.json"), [`output_dir=${newFolder()}`, ...settings]);
const from = join(cwd, "run");
await train(await load(`output_dir=${from}`));
const untouched = contents(from);
writeFileSync(join(cwd, "size.ts"), "export default ({ completion }) => new Set(completion).size;\n");

test("the command that a changed reward's error names gives what a whole new run does, and leaves the first alone", async () => {
  const { code, stderr } = await cli(["--config", "job.json", "--resume"], { cwd });
  assert.equal(code, 2);
  const [, ...advice] = /the reward code changed .* SFT adapter with (.*) and (.*)\.\n/.exec(stderr);
  const again = await cli(["--config", "job.json", ...advice.join(" ").split(" ")], { cwd });
  assert.equal(again.code, 0, again.stderr);
  assert.doesNotMatch(again.stderr, /Stage sft/);
  assert.match(again.stdout, /^Time: [^(]+\(prepare [^,]+, eval-sft /m);
  const whole = await load();
  await train(whole);
  assert.deepEqual(outcomeOf(join(cwd, "DIR")), outcomeOf(whole.output_dir));
  assert.notDeepEqual(
    outcomeOf(from)["eval/base/samples.jsonl"],
    outcomeOf(whole.output_dir)["eval/base/samples.jsonl"],
  );
  const [taken, fresh] = [join(cwd, "DIR"), whole.output_dir].map((dir) => readJson(dir, "results.json"));
  assert.deepEqual({ ...taken.test.sft, seconds: 0 }, { ...fresh.test.sft, seconds: 0 });
  assert.deepEqual([taken.warnings, taken.from], [fresh.warnings, { run: from, stages: ["sft"] }]);
  assert.deepEqual(contents(from), untouched);
});

test("only the work that no longer holds is done again", async () => {
  const early = async (...settings) => {
    const stages = ["sft", "eval-sft", "grpo"];
    const { labels } = await watched(await load("grpo.max_steps=1", ...settings), { from, stages });
    return labels.filter((label) => /SFT|base/.test(label));
  };
  const [scored, validated] = [
    ["score base", "score SFT"],
    ["validate base", "validate SFT"],
  ];
  assert.deepEqual(await early(), scored);
  assert.deepEqual(await early("eval.metric=reward"), [...scored, ...validated]);
  assert.deepEqual(await early("eval.max_new_tokens=5"), ["test base", "test SFT", ...validated]);
});

test("a run that was stopped goes on, before it has taken the work and after, when the earlier run may be gone", async () => {
  const [config, copy, stop] = [await load(), newFolder(), new AbortController()];
  cpSync(from, copy, { recursive: true });
  rmSync(join(copy, "sft"), { recursive: true });
  const progress = ({ label }) => label === "score SFT" && stop.abort(new Error("Stopped"));
  await assert.rejects(train(config, { from: copy, signal: stop.signal, observer: { progress } }), /Stopped/);
  await train(config, { from: copy, resume: true, stages: ["sft"] });
  rmSync(copy, { recursive: true });
  await train(config, { from: copy, resume: true });
  assert.deepEqual(outcomeOf(config.output_dir), outcomeOf(join(cwd, "DIR")));
});

test("an SFT that the config does not describe is refused, and a dry run counts no step of one that it does", async () => {
  writeFileSync(join(cwd, "other.jsonl"), jsonLines(sumRows(6, 200)));
  for (const [setting, reason] of [
    ["sft.learning_rate=0.5", /sft\.learning_rate was 0\.01/],
    ["sft.max_steps=5", /took 4 steps of sft, not 5/],
    [`data.test=${join(cwd, "other.jsonl")}`, /the data changed/],
  ]) {
    const config = await load(setting);
    await assertRefused(() => train(config, { from }), reason);
    assert.ok(!existsSync(config.output_dir));
  }
  const config = await load();
  await assertRefused(() => train(config, { from: cwd }), /has no results\.json/);
  await assertRefused(() => train({ ...config, output_dir: from, seed: 1 }, { resume: true }), /seed was .*Undo that/);
  assert.deepEqual((await dryRun(config, { from })).steps, { sft: 0, dpo: 0, grpo: 3 });
});

test("an SFT on replies that the earlier rewards chose is taken with a warning, and so are episodes", async () => {
  const config = tinyRunConfig({
    data: { train: sumRows(12) },
    tools: ["calculator"],
    sft: { source: "self", max_steps: 1, self: { num_generations: 2, max_new_tokens: 12, min_reward: -1 } },
  });
  const stages = ["sft", "eval-sft"];
  const before = await train(config, { stages });
  const changed = { ...config, rewards: [{ module: () => 7 }], output_dir: newFolder() };
  const { results, labels } = await watched(changed, { from: config.output_dir, stages });
  assert.deepEqual(labels, ["score base", "score SFT"]);
  assert.deepEqual([results.sft.sha256, results.sampling], [before.sft.sha256, before.sampling]);
  assert.deepEqual([results.test.sft.mean_reward, results.test.sft.episodes], [7, before.test.sft.episodes]);
  assert.match(results.warnings.join(), /SFT is not trained again, though .* rewards\./);
});

test("DPO is taken too, unless its settings have changed", async () => {
  const dpo = { data: sumPairs(8, 200), max_steps: 1 };
  const config = tinyRunConfig({ sft: { max_steps: 1 }, dpo, threads: 1 });
  const stages = ["sft", "dpo"];
  const before = await train(config, { stages });
  const again = (changes) =>
    train({ ...config, ...changes, output_dir: newFolder() }, { from: config.output_dir, stages });
  const same = await again({ rewards: [{ module: () => 7 }] });
  assert.deepEqual([same.from.stages, same.dpo.sha256, same.dpo_start], [stages, before.dpo.sha256, before.dpo_start]);
  const other = await again({ dpo: { ...dpo, learning_rate: 0.01 } });
  assert.deepEqual([other.from.stages, other.sft.sha256], [["sft"], before.sft.sha256]);
  assert.notEqual(other.dpo.sha256, before.dpo.sha256);
});
