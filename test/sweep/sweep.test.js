import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { readDataFiles } from "#dist/data/formats/index.js";
import { dryRunSweep, loadConfig, sweep, train } from "#dist/index.js";
import { assertRefused } from "../helpers/refusals.js";
import { cli, EXECUTABLE, lengthReward, sumRows, tinyProject, tinyRunConfig } from "../helpers/runs.js";
import { jsonLines, readJson, readLines, scratchFolder } from "../helpers/scratch.js";

const SHORT = { sft: { max_steps: 2 }, grpo: { max_steps: 2, eval_steps: 1 }, threads: 1 };
const BY_REWARD = { ...SHORT, eval: { metric: "reward" } };

/** A sweep on the tiny model, with its rows and rewards given in code. */
function tinySweep(settings, changes = BY_REWARD) {
  return { base: tinyRunConfig(changes), output_dir: join(scratchFolder(), "sweep"), method: "grid", ...settings };
}

/** A folder with `sweep.json` and the files that it names. Built-in rewards start no processes. */
function sweepProject(settings) {
  const rewards = [{ type: "accuracy" }, { type: "length", max: 1, unit: "characters" }];
  const dir = tinyProject({ ...BY_REWARD, rewards });
  writeFileSync(join(dir, "sweep.json"), JSON.stringify({ base: "job.json", output_dir: "out", ...settings }));
  return { dir, file: join(dir, "sweep.json"), out: join(dir, "out") };
}

const rates = (...values) => ({ "grpo.learning_rate": values });
const adapterOf = (run, stage = "grpo") => readFileSync(join(run, stage, "adapter_model.safetensors"));
const timeless = ({ trials }) => trials.map(({ seconds, ...trial }) => trial);
const statuses = ({ trials }) => trials.toSorted((a, b) => a.trial - b.trial).map(({ status }) => status);

/** Options that note each stage as it starts. */
function watched(options) {
  const stages = [];
  return { stages, options: { ...options, onStage: (stage) => stages.push(stage) } };
}

test("a search of GRPO runs SFT once a seed, and its best config repeats the best trial", async () => {
  const { file, out } = sweepProject({ space: rates(1e-3, 3e-2), method: "grid", seeds: [5, 6] });
  const dry = await dryRunSweep(file);
  assert.deepEqual([dry.runs, dry.validation_problems, existsSync(out)], [{ sft: 2, grpo: 4 }, 4, false]);

  const { stages, options } = watched();
  const results = await sweep(file, options);
  assert.deepEqual(stages, ["sft", "grpo", "sft", "grpo", "grpo", "grpo"]);
  assert.deepEqual(readJson(out, "ranking.json"), results);
  const { best, trials } = results;
  assert.ok(trials[0].score > trials[1].score && trials[0].deviation > 0);
  for (const { trial, scores, score } of trials) {
    const runs = [5, 6].map((seed) => readJson(out, `runs/trial-${trial}-seed-${seed}/results.json`));
    assert.deepEqual(
      runs.map(({ validation, test }) => [validation.grpo, test]),
      scores.map((each) => [each, {}]),
    );
    assert.equal(score, (scores[0] + scores[1]) / 2);
  }

  const again = await loadConfig(best.config);
  const fresh = await train(again);
  assert.deepEqual(adapterOf(again.output_dir), adapterOf(best.run));
  const finishing = watched({ resume: true });
  const finished = await train({ ...again, output_dir: best.run }, finishing.options);
  assert.deepEqual(finishing.stages, ["prepare", "eval-sft", "eval-grpo", "export"]);
  assert.equal(finished.test.grpo.score, fresh.test.grpo.score);
  assert.deepEqual(
    finished.warnings.filter((each) => /memory plan/.test(each)),
    [],
  );

  await assertRefused(() => sweep(file), /has begun, and goes on with resume: true/);
  const changed = (setting, pattern) => assertRefused(() => sweep(file, { resume: true, set: [setting] }), pattern);
  await changed("grpo.max_steps=6", /other settings: grpo.max_steps was 2 and is now 6/);
  await changed("seeds=[6,5]", /seeds.0 was 5 and is now 6/);
  await changed("space.grpo.learning_rate=[0.001,0.5]", /space.grpo.learning_rate.1 was 0.03/);
  await changed(`output_dir=${best.run}`, /holds files that are not a sweep/);
  const more = watched({ resume: true, set: ["seeds=[5,6,7]", "grpo.logging_steps=9"] });
  assert.deepEqual((await sweep(file, more.options)).trials[0].scores.length, 3);
  assert.deepEqual(more.stages, ["sft", "grpo", "grpo"]);
  writeFileSync(join(out, "../train.jsonl"), jsonLines(sumRows(21)));
  await changed("seeds=[5,6,7]", /ran before its data changed/);
});

test("a reward's weight is searched by accuracy, and no trial meets a test problem", async () => {
  const asked = new Set();
  const spy = (input) => asked.add(input.row.question) && lengthReward(input);
  const changes = { ...SHORT, rewards: [{ type: "accuracy" }, { module: spy }] };
  const input = tinySweep({ space: { "rewards.1.weight": [1, -1] } }, changes);
  const { dir, best } = await sweep(input);
  const totals = [1, 2].map((trial) => readLines(dir, `runs/trial-${trial}-seed-42/metrics.jsonl`)[2].reward);
  assert.ok(totals[0] > 0 && totals[0] === -totals[1]);
  assert.ok(asked.size > 4 && !input.base.data.test.some(({ question }) => asked.has(question)));
  const written = readdirSync(dir, { recursive: true }).filter((name) => /\.jsonl$/.test(name));
  assert.ok(written.length > 0 && !written.some((name) => readFileSync(join(dir, name), "utf8").includes("100 + 2?")));
  assert.equal(readJson(best.config).rewards[1].module, "(given in code)");
});

test("a poor trial is stopped with its later seeds, and a diverged one is ranked last", async () => {
  // Each trial is told from the others by its system prompt, and its reward decides its score.
  const paid = ({ messages, prompt, completion }) =>
    Number(/pay (\d)/.exec(JSON.stringify([prompt, messages]))[1]) + completion.length / 1000;
  const changes = { ...BY_REWARD, rewards: [{ module: paid }] };
  const space = { "prompt.system": ["pay 5", "=pay 1", "pay 9"] };
  const settings = { space, stages: ["grpo"], seeds: [1, 2], early_stopping: { min_trials: 1 } };
  const results = await sweep(tinySweep(settings, changes));
  assert.deepEqual(
    results.trials.map(({ trial, rank, note }) => [trial, rank, note]),
    [
      [3, 1, null],
      [1, 2, null],
      [2, null, "at step 1 of 2"],
    ],
  );
  assert.equal(readLines(results.dir, "runs/trial-2-seed-1/metrics.jsonl").length, 1);
  assert.ok(!existsSync(join(results.dir, "runs/trial-2-seed-2")) && !results.best.stages.includes("sft"));
  const csv = join(results.dir, "ranking.csv");
  const rows = await readDataFiles([{ path: csv, name: csv, isColumnName: (name) => name === "rank" }], csv);
  assert.deepEqual(
    rows.map(({ row }) => row["prompt.system"]),
    ["pay 9", "pay 5", "'=pay 1"],
  );

  const diverged = await sweep(tinySweep({ space: rates(1e30, 1e-3), stages: ["grpo"] }));
  assert.deepEqual([statuses(diverged), diverged.best.trial], [["failed", "finished"], 2]);
  assert.match(diverged.trials[1].note, /has diverged/);
});

test("a shared SFT that fails is not repeated, until the failed trials are retried", async () => {
  const input = tinySweep({ space: rates(1e-3, 1e-2) });
  let attempts = 0;
  const onStage = () => assert.fail(`attempt ${++attempts} met a passing fault`);
  await assert.rejects(sweep(input, { onStage }), /Every trial failed. Trial 1: attempt 1 met/);
  await assert.rejects(sweep(input, { onStage, trial: 2 }), /Trial 2 failed: attempt 1 met/);
  assert.equal(attempts, 1);

  const { stages, options } = watched({ retry: true, trial: 2 });
  assert.deepEqual(statuses(await sweep(input, options)), ["failed", "finished"]);
  assert.deepEqual(stages, ["sft", "grpo"]);
});

test("a search of SFT alone is judged by the metric, and a trial that keeps killing its process is given up", async () => {
  const input = tinySweep({ space: { "sft.learning_rate": [1e-4, 5e-2] }, stages: ["sft"] }, { ...BY_REWARD, sft: {} });
  const stop = new AbortController();
  const onStage = () => stop.abort(new Error("enough"));
  await assert.rejects(sweep(input, { signal: stop.signal, onStage }), /enough/);
  const path = join(input.output_dir, "trials/trial-1.json");
  assert.deepEqual([readJson(path).deaths, readJson(path).error], [0, undefined]);
  writeFileSync(path, JSON.stringify({ ...readJson(path), deaths: 3 }));
  const partial = await sweep(input, { resume: true });
  assert.match(partial.trials[1].note, /died 3 times/);

  const results = await sweep(input, { retry: true });
  assert.deepEqual(statuses(results), ["finished", "finished"]);
  assert.deepEqual([results.trials[0].measure, results.best.stages.includes("grpo")], ["loss", false]);
  assert.equal(results.best.score, readJson(results.best.run, "validation/summary.json").mean_reward);
});

test("a trial that dies after each new checkpoint goes on, and a sweep whose trials all died fails", async () => {
  const input = tinySweep({ space: rates(1e-3), stages: ["grpo"] }, { grpo: { max_steps: 3, eval_steps: null } });
  const path = join(input.output_dir, "trials/trial-1.json");
  const killedAt = async (step) => {
    const stop = new AbortController();
    const progress = ({ label, done }) => label.endsWith("GRPO") && done === step && stop.abort(new Error("enough"));
    await assert.rejects(sweep(input, { resume: true, signal: stop.signal, observer: { progress } }), /enough/);
    writeFileSync(path, JSON.stringify({ ...readJson(path), deaths: 3 }));
  };
  await killedAt(1);
  await killedAt(2);
  await killedAt(2);
  await assert.rejects(sweep(input, { resume: true }), /Trial 1 failed: Its process died 3 times/);
});

test("the command exits with 1 if every trial failed, or failed or was stopped", async () => {
  const { file, out } = sweepProject({ space: rates(1e30, 1e31), stages: ["grpo"] });
  const ending = async (...options) => {
    const { code, stderr } = await cli(["sweep", "--config", file, ...options]);
    return [code, /^error: ([\w ]+)/m.exec(stderr)?.[1]];
  };
  assert.deepEqual(await ending(), [1, "Every trial failed"]);
  const path = join(out, "trials/trial-2.json");
  const stopped = {
    error: undefined,
    is_stopped: true,
    measure: { name: "reward" },
    checks: [{ step: 1, steps: 2, value: 0 }],
  };
  writeFileSync(path, JSON.stringify({ ...readJson(path), ...stopped }));
  assert.deepEqual(await ending("--resume"), [1, "No trial finished"]);
});

test("data that changes during a sweep ends it, and no trial is scored on other problems", async () => {
  const { dir, file, out } = sweepProject({
    space: rates(1e-3, 1e-2),
    stages: ["grpo"],
    set: { "data.max_samples": 4 },
  });
  const path = join(dir, "train.jsonl");
  const before = readFileSync(path, "utf8");
  const onStage = () => writeFileSync(path, jsonLines(sumRows(30)));
  await assertRefused(() => sweep(file, { onStage }), /ran before its data changed/);
  assert.deepEqual([readdirSync(join(out, "runs")).length, readJson(out, "trials/trial-1.json").results], [1, []]);

  writeFileSync(path, before);
  assert.deepEqual(statuses(await sweep(file, { resume: true })), ["finished", "finished"]);
});

test("a missing file in any choice is found before anything is written", async () => {
  const { base, ...rest } = tinySweep({});
  const space = { "model.base_model": [base.model.base_model, "./no-such-model"] };
  await assertRefused(() => sweep({ ...rest, base, space }), /no-such-model/);
  await assertRefused(() => sweep({ ...rest, base, space }, { trial: 3 }), /no trial 3. This sweep has trials 1 to 2/);
  assert.ok(!existsSync(rest.output_dir));
});

test("a TPE sweep that is killed resumes to the results of an uninterrupted one", async () => {
  const space = { "grpo.learning_rate": { log: [1e-3, 1e-1] }, "grpo.num_generations": { integer: [2, 4] } };
  const { file, out } = sweepProject({ space, trials: 4, startup_trials: 2, early_stopping: { min_trials: 1 } });
  const whole = await sweep(file, { set: [`output_dir=${scratchFolder()}`] });

  const child = spawn(process.execPath, [EXECUTABLE, "sweep", "--config", file, "--set", "grpo.save_steps=1"]);
  let said = "";
  child.stderr.on("data", (text) => {
    said += text;
    if (/Trial 2 of 4.*GRPO step 1: validation/s.test(said)) child.kill("SIGKILL");
  });
  assert.deepEqual(await once(child, "exit"), [null, "SIGKILL"], said);
  const { stages, options } = watched({ resume: true });
  const resumed = await sweep(file, options);
  assert.deepEqual(timeless(resumed), timeless(whole));
  assert.deepEqual(adapterOf(resumed.best.run), adapterOf(whole.best.run));
  assert.ok(!stages.includes("sft") && stages.length <= 3 && resumed.dir === out);
});

test("the jobs of an array share one folder and one SFT, and lose no result", async () => {
  const settings = { space: rates(1e-3, 1e-2, 3e-2), method: "grid", early_stopping: { enabled: false } };
  const { dir, out } = sweepProject(settings);
  const jobs = await Promise.all(
    ["1", "2", "3"].map((trial) => cli(["sweep", "--config", "sweep.json", "--trial", trial], { cwd: dir })),
  );
  for (const { code, stderr } of jobs) assert.equal(code, 0, stderr);
  assert.equal(jobs.filter(({ stderr }) => stderr.includes("Stage sft")).length, 1);
  const last = jobs.find(({ stdout }) => stdout.includes("3 trials: 3 finished."));
  assert.match(last.stdout, /^rank +trial +reward +grpo.learning_rate +time +status\n1 /);
  assert.match(last.stdout, /rl-train --config out\/best.json --resume --set output_dir=out\/runs\/trial-\d-seed-42/);
  assert.deepEqual(statuses(readJson(out, "ranking.json")), ["finished", "finished", "finished"]);
});

test("under mpirun with several ranks, the library refuses a sweep", () => {
  const code = `import { sweep } from "${import.meta.resolve("#dist/sweep/sweep.js")}"; await sweep("sweep.json");`;
  const env = { ...process.env, OMPI_COMM_WORLD_RANK: "0", OMPI_COMM_WORLD_SIZE: "2" };
  const { stderr } = spawnSync(process.execPath, ["--input-type=module", "--eval", code], { env, encoding: "utf8" });
  assert.match(stderr, /InputError: mpirun started 2 ranks, but a sweep's trial is one process/);
});

test("two whole sweeps at once share the trials out between them", async () => {
  const input = tinySweep({ space: rates(1e-3, 1e-2), stages: ["grpo"] });
  const { stages, options } = watched({ resume: true });
  const both = await Promise.all([sweep(input, options), sweep(input, options)]);
  assert.ok(both.some((results) => statuses(results).join() === "finished,finished"));
  assert.deepEqual(stages, ["grpo", "grpo"]);
});
