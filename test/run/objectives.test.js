/** The objectives in whole runs: their settings, modules and resuming. */
import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { dryRun, loadConfig, train } from "#dist/index.js";
import { parseConfig } from "#dist/run/config/file.js";
import { assertRefused } from "../helpers/refusals.js";
import { cli, tinyProject, tinyRunConfig } from "../helpers/runs.js";
import { readJson, readLines } from "../helpers/scratch.js";

const stages = ["grpo"];
const settingsOf = (grpo) => parseConfig({ model: { base_model: "m" }, grpo }).grpo;

function outcomeOf({ output_dir: dir }) {
  const steps = readLines(dir, "metrics.jsonl").map(({ seconds, ...line }) => line);
  return { steps, adapter: readFileSync(join(dir, "grpo", "adapter_model.safetensors")) };
}

async function run(config) {
  await train(config, { stages, resume: true });
  return outcomeOf(config);
}

async function stopAfter(step, config) {
  const stop = new AbortController();
  const info = (message) => message.startsWith(`GRPO step ${step}/`) && stop.abort(new Error("stopped"));
  await assert.rejects(train(config, { stages, signal: stop.signal, observer: { info } }), /stopped/);
}

test("a loss sets defaults, a written key wins, and filled-in settings read back the same", () => {
  const keys = ["kl_coef", "clip_range", "updates_per_batch", "scale_rewards", "mask_cut_off", "max_resamples"];
  const cases = [
    [{}, [0.05, 0.2, 1, "none", false, 0]],
    [{ loss: "dapo" }, [0, 0.2, 2, "group", true, 3]],
    [{ loss: "dapo", kl_coef: 0.1, mask_cut_off: false, updates_per_batch: 1 }, [0.1, 0.2, 1, "group", false, 3]],
    [{ loss: "gspo", advantage: "./own.ts" }, [0, 3e-4, 2, "none", false, 0]],
    [{ loss: "./own.ts" }, [0, 0.2, 1, "none", false, 0]],
  ];
  for (const [written, expected] of cases) {
    const settings = settingsOf(written);
    assert.deepEqual(
      keys.map((key) => settings[key]),
      expected,
    );
    assert.deepEqual(settingsOf(JSON.parse(JSON.stringify(settings))), settings);
  }
});

for (const [written, pattern] of [
  [{ loss: "dappo" }, /grpo\.loss is "dappo": must be grpo, grpo_paper, dapo, dr_grpo, gspo, the path/],
  [{ advantage: 3 }, /grpo\.advantage is 3: must be group_mean, the path/],
  [{ loss: { module: "a.ts", option: {} } }, /unknown key "grpo\.loss\.option".*"grpo\.loss\.options"/],
  [{ loss: { module: "a.ts", timeout_seconds: 0 } }, /grpo\.loss\.timeout_seconds is 0/],
  [{ clip_range_high: 0.3 }, /grpo\.clip_range_high: has no effect with one update/],
  [{ advantage: "a.ts", scale_rewards: "group" }, /grpo\.scale_rewards: has no effect/],
  [{ loss: "dapo", max_steps: 5 }, /grpo\.max_steps: must be a multiple of updates_per_batch, which is 2/],
]) {
  test(`refused: ${JSON.stringify(written)}`, () => assertRefused(() => settingsOf(written), pattern));
}

/** Seldom earned, and never learnt, so that many groups stay tied. */
const rare = ({ completion }) => Number(hash("sha1", completion, "buffer")[0] < 24);

for (const prompt_choice of ["shuffled", "adaptive"]) {
  test(`dapo with ${prompt_choice} prompts resamples, clips, and resumes to the same bytes`, async () => {
    const grpo = { loss: "dapo", mask_cut_off: false, max_steps: 8, eval_steps: null, prompt_choice };
    const [whole, stopped] = [0, 1].map(() => tinyRunConfig({ grpo, rewards: [{ module: rare }] }));
    const expected = await run(whole);
    for (const half of [expected.steps.slice(0, 4), expected.steps.slice(4)])
      assert.ok(half.some(({ resampled_groups }) => resampled_groups > 0));
    assert.ok(expected.steps.some(({ clipped_share }) => clipped_share > 0));
    await stopAfter(5, stopped);
    assert.deepEqual(await run(stopped), expected);
  });
}

test("a batch whose completions are all masked trains nothing, and gives no NaN", async () => {
  const grpo = { loss: "gspo", mask_cut_off: true, max_new_tokens: 1, max_steps: 2, eval_steps: null };
  const [{ cut_off_share, tokens, loss, grad_norm }] = (await run(tinyRunConfig({ grpo }))).steps;
  assert.deepEqual([cut_off_share, tokens, loss, grad_norm], [1, 0, 0, 0]);
});

test("a run whose config has none of the objective's keys resumes to the same bytes", async () => {
  const [whole, older] = [tinyRunConfig(), tinyRunConfig()];
  await stopAfter(1, older);
  const stored = readJson(older.output_dir, "config.json");
  for (const key of ["loss", "advantage", "clip_range_high", "mask_cut_off", "max_resamples"]) delete stored.grpo[key];
  writeFileSync(join(older.output_dir, "config.json"), JSON.stringify(stored));
  assert.deepEqual(await run(older), await run(whole));
});

/** A project with the modules that the manual shows. */
function documentedProject(grpo) {
  const dir = tinyProject({ grpo });
  const manual = readFileSync(new URL("../../docs/training.md", import.meta.url), "utf8");
  for (const [, name, source] of manual.matchAll(/```ts\n\/\/ (\S+\.ts)\n(.*?)```/gs))
    writeFileSync(join(dir, name), source);
  return dir;
}

test("the manual's modules train, resume to the same bytes, and may not change in between", async () => {
  const loss = { module: "./cispo.ts", options: { cap: 1.5, note: "private" } };
  const dir = documentedProject({ advantage: "./leave-one-out.ts", loss, updates_per_batch: 2, max_steps: 4 });
  const config = await loadConfig(join(dir, "job.json"));
  const expected = await run({ ...config, output_dir: join(dir, "whole") });
  assert.ok(expected.steps.every(({ grad_norm, clipped_share }) => grad_norm > 0 && clipped_share === null));
  const [{ samples }] = readLines(join(dir, "whole"), "rollouts.jsonl");
  const [first, ...rest] = samples.map(({ reward }) => reward);
  // Sums of doubles, in another order.
  assert.ok(Math.abs(samples[0].advantage - (first - (rest[0] + rest[1] + rest[2]) / 3)) < 1e-12);
  assert.doesNotMatch(readFileSync(join(dir, "whole", "report.html"), "utf8"), /private/);

  await stopAfter(2, config);
  const source = readFileSync(join(dir, "cispo.ts"));
  appendFileSync(join(dir, "cispo.ts"), "// Edited.\n");
  await assertRefused(() => run(config), /before the objective code changed/);
  writeFileSync(join(dir, "cispo.ts"), source);
  assert.deepEqual(await run(config), expected);
});

test("a dry run refuses a wrong gradient, with exit code 2", async () => {
  const cwd = tinyProject();
  writeFileSync(join(cwd, "wrong.ts"), "export default ({ logProbs }) => ({ loss: logProbs[0], gradient: [-1] });");
  const { code, stderr } = await cli(["--config", "job.json", "--dry-run", "--set", "grpo.loss=wrong.ts"], { cwd });
  assert.equal(code, 2);
  assert.match(stderr, /wrong\.ts\) has a wrong gradient: at token 0 .* gives -1, and .* give 1\./);
});

test("a loss that fails in training stops the run, which goes on once it works", async () => {
  let isBroken = true;
  const loss = ({ logProbs, step }) => ({
    loss: -logProbs[0],
    gradient: logProbs.map((_, i) => (isBroken && step === 2 ? Number.NaN : -Number(i === 0))),
  });
  const [config, whole] = [0, 1].map(() => tinyRunConfig({ grpo: { loss } }));
  assert.equal((await dryRun(config)).steps.grpo, 3);
  await assert.rejects(run(config), /grpo\.loss returned NaN at index 0 of the gradient/);
  isBroken = false;
  assert.deepEqual(await run(config), await run(whole));
});

test("a loss of the user's own is given tied groups too", async () => {
  const loss = ({ logProbs }) => ({ loss: logProbs[0], gradient: logProbs.map((_, i) => Number(i === 0)) });
  const config = tinyRunConfig({ grpo: { loss, max_steps: 1, eval_steps: null }, rewards: [{ module: () => 1 }] });
  const [{ tied_share, grad_norm }] = (await run(config)).steps;
  assert.ok(tied_share === 1 && grad_norm > 0);
});
