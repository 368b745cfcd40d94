import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { dryRun, report, train } from "#dist/index.js";
import { reportData, reportStatus, writtenRun } from "../helpers/reports.js";
import { cli, lengthReward, outcomeOf, tinyRunConfig } from "../helpers/runs.js";
import { fileWith, readJson, readLines, scratchFolder } from "../helpers/scratch.js";

const dataOf = async (dir) => reportData((await report(dir)).path);
const pageOf = ({ output_dir }) => join(output_dir, "report.html");

async function trainWithLog(config, options) {
  const lines = [];
  const note = (message) => lines.push(message);
  const results = await train(config, { observer: { info: note, warn: note }, ...options });
  return { results, lines };
}

function usePython(t, path) {
  const { env } = process;
  process.env = { ...env, RL_TRAIN_PYTHON: path };
  t.after(() => {
    process.env = env;
  });
}

const config = tinyRunConfig();
const { results, lines } = await trainWithLog(config);

test("a run analyses each test, and leaves a report of what it logged", () => {
  const { tests, training, groups } = reportData(pageOf(config));
  assert.deepEqual(reportStatus(pageOf(config)), { text: "Finished", tone: "good" });
  for (const [i, policy] of ["base", "sft", "grpo"].entries()) {
    assert.deepEqual(tests.policies[i].analysis, readJson(config.output_dir, "eval", policy, "analysis.json"));
    assert.deepEqual(
      tests.problems.map(({ replies }) => replies[i].completion),
      readLines(config.output_dir, "eval", policy, "samples.jsonl").map(({ completion }) => completion),
    );
  }
  const steps = readLines(config.output_dir, "metrics.jsonl").filter(({ stage }) => stage === "grpo");
  const drawn = (title) => training[0].curves.find((curve) => curve.title === title).series[0].points;
  const figures = {
    Reward: "reward",
    Accuracy: "accuracy",
    KL: "kl",
    Length: "mean_length",
    "Gradient norm": "grad_norm",
  };
  for (const [title, key] of Object.entries(figures))
    assert.deepEqual(
      drawn(title),
      steps.map((line) => ({ x: line.step, y: line[key] })),
    );
  assert.equal(drawn("Speed")[0].y, steps[0].tokens / steps[0].seconds);
  const bestFirst = ({ step, id, samples }) => [
    step,
    id,
    samples.toSorted((a, b) => b.reward - a.reward).map(({ completion, advantage }) => [completion, advantage]),
  ];
  assert.deepEqual(groups.map(bestFirst), readLines(config.output_dir, "rollouts.jsonl").map(bestFirst));
  assert.ok(groups.some(({ why }) => /earned \S+, against \S+ for the next best: \+\S+ from lengthReward\./.test(why)));
  const cutOff = groups.flatMap(({ samples }) => samples).find(({ tokens }) => tokens === 12);
  assert.deepEqual(cutOff.notes, ["Cut off by a limit, so it gets no credit from accuracy."]);
});

test("each finding shows once in the progress, the results and the report", () => {
  assert.deepEqual(
    results.health.map(({ check }) => check),
    ["below_threshold", "test_cut_off"],
  );
  const messages = results.health.map(({ message }) => message);
  assert.deepEqual(
    lines.filter((line) => messages.includes(line)),
    messages,
  );
  const others = results.warnings.filter((warning) => warning.startsWith('In "'));
  assert.deepEqual(results.warnings, [...messages, ...others]);
  assert.deepEqual(
    reportData(pageOf(config)).warnings.map(({ message }) => message),
    results.warnings,
  );
});

test("report() gives the page that the run wrote", async () => {
  const out = join(scratchFolder(), "new", "page.html");
  assert.deepEqual(await report(config.output_dir, { out }), { path: out });
  assert.deepEqual({ ...reportData(out), writtenAt: 0 }, { ...reportData(pageOf(config)), writtenAt: 0 });
});

test("the report appears while a run trains, and says where the run stopped", async () => {
  const endless = tinyRunConfig({ grpo: { max_steps: 1e6, eval_steps: 1, save_steps: null } });
  const stop = new AbortController();
  let live;
  const info = () => {
    if (!(reportData(pageOf(endless)).training[0]?.curves[1].series.length > 1)) return;
    live ??= reportStatus(pageOf(endless));
    stop.abort(new Error("stopped"));
  };
  const observer = { info: (message) => message.startsWith("GRPO") && info() };
  await assert.rejects(train(endless, { stages: ["grpo"], signal: stop.signal, observer }), /stopped/);
  assert.match(live.text, /^Running: grpo, step \d+$/);
  const { text, reason, resume } = reportStatus(pageOf(endless));
  const last = readLines(endless.output_dir, "metrics.jsonl").length;
  assert.deepEqual([text, reason], [`Stopped: grpo, step ${last}`, "stopped"]);
  assert.match(resume.text, /with resume: true/);
});

test("a resumed run finds what an uninterrupted one does, at the same step", async () => {
  const long = () => tinyRunConfig({ grpo: { max_steps: 11, eval_steps: null, max_new_tokens: 3 } });
  const [whole, parted] = [long(), long()];
  const stop = new AbortController();
  const info = (message) => message.startsWith("GRPO step 7/") && stop.abort(new Error("stopped"));
  await assert.rejects(train(parted, { stages: ["grpo"], signal: stop.signal, observer: { info } }), /stopped/);
  const { health } = await train(whole, { stages: ["grpo"] });
  assert.equal(health.find(({ check }) => check === "cut_off").step, 10);
  assert.deepEqual((await train(parted, { stages: ["grpo"], resume: true })).health, health);
});

test("training for longer drops the findings of the test that it replaces", async () => {
  const short = tinyRunConfig();
  assert.equal((await train(short, { stages: ["sft", "eval-sft"] })).health.length, 2);
  const longer = { ...short, sft: { ...short.sft, max_steps: 5 } };
  const { health, warnings } = await train(longer, { stages: ["sft"], resume: true });
  assert.deepEqual([health, warnings, reportData(pageOf(short)).tests.policies.length], [[], [], 1]);
});

test("when the report, TensorBoard and W&B all fail, the run says so and gives the same bytes", async (t) => {
  const broken = tinyRunConfig({ monitoring: { use_tensorboard: true, use_wandb: true } });
  await train({ ...broken, monitoring: {} }, { stages: ["prepare"] });
  writeFileSync(pageOf(broken), "my own notes");
  writeFileSync(join(broken.output_dir, "tensorboard"), "not a folder");
  usePython(t, join(scratchFolder(), "python"));
  const log = (await trainWithLog(broken)).lines.join("\n");
  assert.match(
    log,
    /Nothing is logged to TensorBoard.*\nNothing is logged to Weights.*pip install wandb.*\nStage prepare/,
  );
  assert.equal(log.match(/The report failed.*not from an rl-train report/g).length, 1);
  assert.equal(readFileSync(pageOf(broken), "utf8"), "my own notes");
  assert.deepEqual(outcomeOf(broken.output_dir), outcomeOf(config.output_dir));
});

test("a dry run warns of a missing W&B client, if one is asked for", async (t) => {
  usePython(t, join(scratchFolder(), "python"));
  const warnings = [];
  const observer = { warn: (message) => warnings.push(message) };
  for (const use_wandb of [false, true]) await dryRun(tinyRunConfig({ monitoring: { use_wandb } }), { observer });
  assert.match(warnings.join("\n"), /^Nothing would be logged to Weights & Biases: .*pip install wandb.*$/);
});

test("a W&B client that dies in the run is reported once, and the run goes on", async (t) => {
  const python = fileWith("python", "#!/bin/sh\necho rl-train address here\nread settings\nread row\nexit 9\n");
  chmodSync(python, 0o755);
  usePython(t, python);
  const { lines, results } = await trainWithLog(tinyRunConfig({ monitoring: { use_wandb: true } }), {
    stages: ["sft"],
  });
  assert.equal(lines.filter((line) => /Weights & Biases.*ended with exit code 9/.test(line)).length, 1);
  assert.equal(results.sft.steps, 4);
});

test("a task that is not maths, with some stages, has a report without its keys or rows", async () => {
  const rows = Array.from({ length: 12 }, (_, i) => ({ question: `Name ${i}`, answer: `name-${"abcdefghijkl"[i]}` }));
  const text = tinyRunConfig({
    data: { train: rows.slice(3), test: rows.slice(0, 3) },
    rewards: [{ type: "exact" }, { module: lengthReward, options: { judge: { api_key: "k-123" }, max_tokens: 5 } }],
  });
  await train(text, { stages: ["eval-sft"] });
  const { tests, training, config: shown } = reportData(pageOf(text));
  assert.deepEqual([reportStatus(pageOf(text)).text, training, tests.policies.length], ["1 of 6 stages run", [], 1]);
  assert.deepEqual(Object.keys(tests.policies[0].analysis.errors), ["format"]);
  assert.equal(JSON.parse(shown).data.train, "(9 rows given in code)");
  assert.deepEqual(JSON.parse(shown).rewards[1].options, { judge: { api_key: "(hidden)" }, max_tokens: 5 });
});

test("a key in a reward's options stays out of the report, whatever it is called", async () => {
  const dir = await writtenRun();
  const options = {
    url: "https://me:k-123@judge.test/v1",
    auth: "k-123",
    api_keys: ["k-123"],
    headers: { Cookie: "k-123" },
  };
  const rewards = [{ module: "own.ts", options }];
  writeFileSync(join(dir, "config.json"), JSON.stringify({ ...readJson(dir, "config.json"), rewards }));
  const { path } = await report(dir);
  assert.ok(!readFileSync(path, "utf8").includes("k-123"));
  assert.equal(JSON.parse(reportData(path).config).rewards[0].module, "own.ts");
});

test("a run whose samples were deleted keeps its curves, and says what is missing", async () => {
  const dir = await writtenRun();
  rmSync(join(dir, "eval"), { recursive: true });
  const { tests, training, warnings } = await dataOf(dir);
  assert.deepEqual([tests, training.length], [undefined, 2]);
  assert.match(warnings[0].message, /^The tests are left out/);
});

test("a long run gives a small page", async () => {
  const { path } = await report(await writtenRun({ steps: 5000 }));
  const html = readFileSync(path, "utf8");
  const { training, groups } = reportData(path);
  assert.ok(html.length < 1e6, `${html.length} characters`);
  assert.deepEqual([groups.length, groups[0].step, groups.at(-1).step], [60, 1, 5000]);
  assert.equal(training[0].curves[0].series[0].points.length, Math.ceil(5000 / 16));
});

test("rl-train report prints the page's path, and exits with 2 for what is no run", async () => {
  const cwd = await writtenRun();
  assert.deepEqual(await cli(["report", "."], { cwd }), { code: 0, stdout: "report.html\n", stderr: "" });
  assert.equal(reportData(join(cwd, "report.html")).name, "run");
  assert.equal((await cli(["report", "eval"], { cwd })).code, 2);
});

test("what is no run, and a file of the user's, are refused in one line", async () => {
  const dir = await writtenRun();
  const refused = (work, message) => assert.rejects(work, { name: "InputError", message });
  await refused(report(join(dir, "eval")), /^\S+ has no results\.json\. Give a run folder.*$/);
  await refused(report(dir, { out: join(dir, "config.json") }), /^\S+ exists and is not from an rl-train report.*$/);
  await refused(report(dir, { out: join(dir, "eval") }), /is a folder/);
  await refused(report(dir, { out: join(dir, "config.json", "page.html") }), /^Cannot write/);
  const pipe = join(scratchFolder(), "pipe");
  spawnSync("mkfifo", [pipe]);
  await refused(report(dir, { out: pipe }), /is a device or a pipe/);
  await refused(report(dir, { output: "page.html" }), /unknown key "output"/);
  for (const content of ["null", "{}", '{"format_version":1,"stages":{}}']) {
    writeFileSync(join(dir, "results.json"), content);
    await refused(report(dir), /^\S+results\.json: .*$/);
  }
  assert.ok(!readdirSync(dir).includes("report.html"));
});
