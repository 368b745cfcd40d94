/** Weights & Biases, offline: its own client takes a run's metrics, and its own reader finds them. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { cli, tinyProject } from "../helpers/runs.js";
import { readJson, readLines, scratchFolder } from "../helpers/scratch.js";
import { pythonPath } from "./setup.js";

/** The client gets an environment of its own: TRL imports it wherever it is installed, which would slow the benchmark's peer. */
function installClient() {
  const python = join(scratchFolder(), "bin", "python");
  const requirements = fileURLToPath(new URL("requirements-wandb.txt", import.meta.url));
  execFileSync(pythonPath(), ["-m", "venv", "--without-pip", dirname(dirname(python))]);
  execFileSync(pythonPath(), [
    "-m",
    "pip",
    "--python",
    python,
    "install",
    "--quiet",
    "--no-compile",
    "-r",
    requirements,
  ]);
  return python;
}

const python = installClient();
const KEY = "0123456789abcdef0123456789abcdef01234567";
const home = scratchFolder();
const offline = {
  RL_TRAIN_PYTHON: python,
  WANDB_MODE: "offline",
  WANDB_ERROR_REPORTING: "false",
  WANDB_API_KEY: KEY,
  WANDB_CONFIG_DIR: home,
  WANDB_CACHE_DIR: home,
  WANDB_DATA_DIR: home,
};

const projectWith = (wandb_project) => tinyProject({ monitoring: { use_wandb: true, wandb_project } });
const run = (cwd, args, env) => cli(["--config", "job.json", ...args], { cwd, env: { ...offline, ...env } });

function read(...args) {
  return JSON.parse(execFileSync(python, ["-m", "wandb", "leet", ...args], { env: { ...process.env, ...offline } }));
}

test("the client records every step and the config, under one id across processes, and no key or Git remote is kept", async () => {
  const project = projectWith("my-project");
  // Python would import this in place of the client, if it looked in the working folder.
  writeFileSync(join(project, "wandb.py"), "raise SystemExit(3)\n");
  const remote = "https://git.test/private-project.git";
  const commit = ["-c", "user.name=A", "-c", "user.email=a@git.test", "commit", "--allow-empty", "-m", "Start"];
  for (const args of [["init"], ["remote", "add", "origin", remote], commit])
    execFileSync("git", args, { cwd: project, stdio: "ignore" });
  const outputs = [await run(project, ["--stages", "sft"]), await run(project, ["--stages", "grpo,eval-grpo"])];
  const [first, second] = outputs.map(({ stderr }) => /Logging to Weights & Biases: (.*)/.exec(stderr)[1]);
  const dir = join(project, "run");
  const lines = readLines(dir, "metrics.jsonl");
  for (const [folder, stage, key] of [
    [first, "sft", "loss"],
    [second, "grpo", "reward"],
    [second, "grpo", "kl"],
  ]) {
    const { rows, axes, run_id, exit_code } = read("history", folder, "--keys", `${stage}/${key}`);
    assert.deepEqual(
      rows.map((row) => [row[`${stage}/step`], row[`${stage}/${key}`]]),
      lines.filter((line) => line.stage === stage).map((line) => [line.step, line[key]]),
    );
    assert.deepEqual(
      [axes[`${stage}/${key}`], run_id, exit_code],
      [`${stage}/step`, readJson(dir, "results.json").wandb_id, 0],
    );
  }
  const summary = read("summary", second);
  assert.equal(summary.config.grpo.max_steps, 3);
  assert.match(JSON.stringify(summary), /"my-project".*"test\/grpo\/accuracy"|"test\/grpo\/accuracy".*"my-project"/);
  const files = readdirSync(dir, { recursive: true }).filter((name) =>
    statSync(join(dir, name), { throwIfNoEntry: false })?.isFile(),
  );
  assert.deepEqual(
    files.filter((name) => [KEY, remote].some((text) => readFileSync(join(dir, name)).includes(text))),
    [],
  );
  assert.ok(!JSON.stringify(outputs).includes(KEY));
});

test("a missing client is reported before training, and the run goes on", async () => {
  const { code, stderr } = await run(projectWith(null), ["--stages", "sft"], { RL_TRAIN_PYTHON: pythonPath() });
  assert.equal(code, 0);
  assert.match(stderr, /warning: Nothing is logged to Weights & Biases: .* has no wandb client.*\nStage sft/);
});

test("the client's own complaint is passed on, without the key", async () => {
  const { code, stderr } = await run(projectWith(null), ["--stages", "prepare"], { WANDB_PROJECT: `${KEY}/#` });
  assert.equal(code, 0);
  assert.match(stderr, /the wandb client says: .*\[key\]\/#/);
  assert.ok(!stderr.includes(KEY));
});

test("a dry run finds the client, and starts no run", async () => {
  const project = projectWith(null);
  const before = readdirSync(project);
  const { stdout, stderr } = await run(project, ["--dry-run"]);
  assert.match(stdout, /trainable/i);
  assert.doesNotMatch(stderr, /Weights & Biases/);
  assert.deepEqual(readdirSync(project), before);
});
