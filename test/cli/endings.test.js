/** What the page of a run or a sweep says after each way in which its process can end. */
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { report } from "#dist/index.js";
import { statusIn } from "#dist/run/monitoring/run-state.js";
import { isSuspended } from "#dist/support/processes.js";
import { reportStatus } from "../helpers/reports.js";
import { cli, EXECUTABLE, tinyProject } from "../helpers/runs.js";

const rewards = [{ type: "length", max: 1, unit: "characters" }];
const endless = () =>
  tinyProject({
    grpo: { max_steps: 1e6, save_steps: null, eval_steps: null },
    sft: { max_steps: 1 },
    rewards,
    threads: 1,
  });
const TRAIN = ["--config", "job.json", "--stages", "grpo"];
const reported = async (dir) => reportStatus((await report(join(dir, "run"))).path);

/** Starts the executable with its log in a file. `logged` waits for a text there. */
function start(t, dir, args, { wrapper = [], env } = {}) {
  const path = join(dir, "log.txt");
  const [log, [program, ...words]] = [openSync(path, "w"), [...wrapper, process.execPath, ...args]];
  const child = spawn(program, words, {
    cwd: dir,
    stdio: ["ignore", log, log],
    env: { ...process.env, _: "", ...env },
  });
  t.after(() => child.kill("SIGKILL"));
  const logged = async (pattern) => {
    while (!pattern.test(readFileSync(path, "utf8"))) {
      assert.equal(child.exitCode ?? child.signalCode, null, readFileSync(path, "utf8"));
      await sleep(20);
    }
  };
  return { child, logged, ended: once(child, "exit").then(([code, signal]) => code ?? signal) };
}

test("a live run is running, a suspended one is stopped, and a killed one was killed", async (t) => {
  const dir = endless();
  const { child, logged, ended } = start(t, dir, [EXECUTABLE, ...TRAIN]);
  await logged(/GRPO step 2\//);
  assert.match((await reported(dir)).text, /^Running: grpo, step \d+$/);
  child.kill("SIGSTOP");
  while (!isSuspended(child.pid)) await sleep(20);
  assert.match((await reported(dir)).reason, /is suspended/);
  child.kill("SIGKILL");
  // Until the event loop turns, nothing collects the process.
  while (!/^State:\s*Z/m.test(readFileSync(`/proc/${child.pid}/status`, "utf8")));
  assert.equal(statusIn(join(dir, "run")).state, "lost");
  await ended;
  const { text, resume } = await reported(dir);
  assert.match(text, /^Killed: grpo, step \d+$/);
  assert.equal(resume.command, `cd ${dir} && node ${EXECUTABLE} ${TRAIN.join(" ")} --resume`);
});

test("a failed run shows its error with no key, and a command that finishes it", async () => {
  const dir = tinyProject({ rewards: [{ module: "./shop's.mjs", max_failures: 1 }], threads: 1 });
  writeFileSync(
    join(dir, "shop's.mjs"),
    `import { existsSync } from "node:fs";
    export default ({ completion }) => {
      if (existsSync(${JSON.stringify(join(dir, "down"))})) throw new Error("401 for " + process.env.SHOP_API_KEY);
      return completion.length;
    };`,
  );
  writeFileSync(join(dir, "down"), "");
  const env = { ...process.env, SHOP_API_KEY: "sk-4f9a7c2e81b3d650" };
  const settings = ["--set", "rewards.0.options.pin=tiny-7", "--set", "prompt.system=Add $HOME's; <b>"];
  assert.equal((await cli([...TRAIN, ...settings], { cwd: dir, env })).code, 1);
  const page = join(dir, "run", "report.html");
  const status = reportStatus(page);
  assert.match(`${status.text} ${status.reason}`, /^Failed: grpo .*401 for \[key\]/s);
  for (const file of [page, join(dir, "run", "status.json")])
    assert.doesNotMatch(readFileSync(file, "utf8"), /4f9a7c2e|tiny-7/);
  assert.deepEqual(await reported(dir), status);

  rmSync(join(dir, "down"));
  execFileSync("sh", ["-c", status.resume.command], { env: { ...env, VALUE_1: "tiny-7" }, stdio: "pipe" });
  assert.deepEqual(reportStatus(page), { text: "1 of 6 stages run", tone: "good" });
});

test("an uncaught error reaches the page as the process exits", async (t) => {
  const dir = endless();
  const crash = `data:text/javascript,process.on("SIGUSR2", () => { throw new Error("Out of the blue."); })`;
  const { child, logged, ended } = start(t, dir, ["--import", crash, EXECUTABLE, ...TRAIN]);
  await logged(/GRPO step 2\//);
  child.kill("SIGUSR2");
  assert.equal(await ended, 1);
  for (const { text, reason } of [reportStatus(join(dir, "run", "report.html")), await reported(dir)])
    assert.match(`${text} ${reason}`, /^Failed: grpo, step \d+ Out of the blue\.$/);
});

test("under nohup, SIGHUP saves and the run goes on", async (t) => {
  const dir = endless();
  const { child, logged, ended } = start(t, dir, [EXECUTABLE, ...TRAIN], {
    wrapper: ["nohup"],
    env: { _: "/usr/bin/nohup" },
  });
  await logged(/GRPO step 2\//);
  child.kill("SIGHUP");
  await logged(/Saved a checkpoint.*GRPO step.*GRPO step.*GRPO step/s);
  child.kill("SIGTERM");
  assert.equal(await ended, 143);
});

test("a sweep's page says which trial runs, and after SIGHUP how to go on", async (t) => {
  const dir = endless();
  const space = { "grpo.learning_rate": [1e-3, 1e-2] };
  writeFileSync(
    join(dir, "sweep.json"),
    JSON.stringify({ base: "job.json", output_dir: "out", method: "grid", space }),
  );
  const { child, logged, ended } = start(t, dir, [EXECUTABLE, "sweep", "--config", "sweep.json"]);
  await logged(/GRPO step 2\//);
  const page = join(dir, "out", "report.html");
  assert.equal(reportStatus(page).text, "Running: trial 1");
  child.kill("SIGHUP");
  assert.equal(await ended, 129);
  const { text, reason, resume } = reportStatus(page);
  assert.deepEqual([text, reason], ["Stopped: 0 of 2 trials done", "Interrupted by SIGHUP."]);
  assert.match(resume.command, / sweep --config sweep\.json --resume$/);
  const run = join(dir, "out", "runs", "trial-1-seed-42");
  assert.ok(existsSync(join(run, "checkpoints", "grpo")));
  assert.match(reportStatus(join(run, "report.html")).text, /^Stopped: grpo, step \d+$/);
});
