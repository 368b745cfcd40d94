import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, renameSync, watch } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { randomStream } from "#dist/support/random.js";
import { cli, EXECUTABLE, outcomeOf, tinyProject } from "../helpers/runs.js";
import { scratchFolder } from "../helpers/scratch.js";

const EVERY_STEP = { logging_steps: 1, save_steps: 1, eval_steps: 5 };
const projectOf = (steps) =>
  tinyProject({ sft: { ...EVERY_STEP, max_steps: steps }, grpo: { ...EVERY_STEP, max_steps: steps }, threads: 1 });
const argsFor = (dir) => ["--config", join(dir, "job.json"), "--resume"];

/** Starts a run, and calls `onLine` with the child and each line of its progress. Gives its exit code, or its signal. */
async function follow(dir, onLine, wrapper = []) {
  const [program, ...args] = [...wrapper, process.execPath, EXECUTABLE, ...argsFor(dir)];
  const child = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"] });
  let log = "";
  child.stderr.on("data", (text) => {
    log += text;
    for (const line of String(text).split("\n")) onLine(child, line);
  });
  const [code, signal] = await once(child, "close");
  return { end: code ?? signal, log };
}

const reference = projectOf(12);
assert.equal((await cli(argsFor(reference))).code, 0);
const expected = outcomeOf(join(reference, "run"));

async function assertResumes(dir) {
  const { code, stderr } = await cli(argsFor(dir));
  assert.equal(code, 0, stderr);
  assert.deepEqual(outcomeOf(join(dir, "run")), expected);
  return stderr;
}

describe("--resume", { concurrency: 2 }, () => {
  for (const seed of [1, 2]) {
    test(`after SIGKILL at 25 random moments (seed ${seed}), some while a checkpoint is written, the bytes are the same`, async () => {
      const random = randomStream([seed]);
      const counts = { kills: 0, torn: 0 };
      while (counts.kills < 25 || (counts.torn === 0 && counts.kills < 200)) {
        const dir = projectOf(12);
        for (let end; end !== 0; ) {
          const inCheckpoint = random() < 0.3;
          let linesLeft = 1 + Math.floor(12 * random());
          const delay = 20 * random();
          const watchers = [];
          const outcome = await follow(dir, (child, line) => {
            if (!/^(Stage|SFT|GRPO|The|test|validate)/.test(line) || --linesLeft !== 0) return;
            const folder = join(dir, "run", "checkpoints", line.startsWith("GRPO") ? "grpo" : "sft");
            if (inCheckpoint && / step /.test(line) && existsSync(folder))
              watchers.push(watch(folder, () => child.kill("SIGKILL")));
            else setTimeout(() => child.kill("SIGKILL"), delay);
          });
          for (const watcher of watchers) watcher.close();
          end = outcome.end;
          assert.ok(end === 0 || end === "SIGKILL", outcome.log);
          counts.kills += Number(end !== 0);
          const names = readdirSync(join(dir, "run"), { recursive: true });
          counts.torn += Number(names.some((name) => /\.step-\d+\..*partial/.test(name)));
          if (end === 0)
            assert.deepEqual(
              names.filter((name) => /(^|\/)\./.test(name)),
              [],
            );
        }
        assert.deepEqual(outcomeOf(join(dir, "run")), expected);
      }
      assert.ok(counts.torn > 0, "no kill fell in a checkpoint's write");
    });
  }

  for (const [signal, code] of [
    ["SIGHUP", 129],
    ["SIGINT", 130],
    ["SIGTERM", 143],
  ]) {
    test(`${signal} saves, and exits with ${code}`, async () => {
      const dir = tinyProject({ grpo: { max_steps: 1e6, save_steps: null, eval_steps: null } });
      const { end, log } = await follow(dir, (child, line) => line.startsWith("GRPO step 2/") && child.kill(signal));
      const last = [...log.matchAll(/GRPO step (\d+)\//g)].at(-1)[1];
      assert.equal(end, code);
      assert.deepEqual(readdirSync(join(dir, "run", "checkpoints", "grpo")), [`step-${last}`]);
    });
  }

  test("SIGUSR1 saves, and the run goes on", async () => {
    const dir = tinyProject({ grpo: { max_steps: 1e6, save_steps: null, eval_steps: null } });
    let isSaved = false;
    const { log } = await follow(dir, (child, line) => {
      if (line.startsWith("GRPO step 2/")) child.kill("SIGUSR1");
      if (isSaved && line.startsWith("GRPO step")) child.kill("SIGKILL");
      isSaved ||= line.startsWith("Saved a checkpoint");
    });
    const [, step] = /Saved a checkpoint of GRPO step (\d+)/.exec(log);
    assert.deepEqual(readdirSync(join(dir, "run", "checkpoints", "grpo")), [`step-${step}`]);
  });

  const canMount = spawnSync("unshare", ["-rm", "mount", "-t", "tmpfs", "none", scratchFolder()]).status === 0;
  for (const size of ["700k", "1300k"]) {
    test(`a disk that fills up at ${size} fails the run with the cause, and loses nothing saved`, {
      skip: !canMount,
    }, async () => {
      const dir = projectOf(12);
      // The run folder is a small file system that only this shell sees, and is copied out of it afterwards.
      const script = `cd "$0"; mkdir run; mount -t tmpfs -o size=${size} none run; "$@"; code=$?; cp -a run kept; exit $code`;
      const { end, log } = await follow(dir, () => {}, ["unshare", "-rm", "sh", "-c", script, dir]);
      assert.equal(end, 1, log);
      assert.match(log, /\nerror: The disk is full.*--resume\.\n$/);
      renameSync(join(dir, "kept"), join(dir, "run"));
      assert.doesNotMatch(await assertResumes(dir), /damaged|SFT step 1\//);
    });
  }

  test("fetch checks that the model and the data are here, and starts no run", async () => {
    const dir = projectOf(1);
    const { code, stdout } = await cli(["fetch", "--config", join(dir, "job.json")]);
    assert.deepEqual([code, existsSync(join(dir, "run"))], [0, false]);
    assert.ok(stdout.includes(JSON.parse(readFileSync(join(dir, "job.json"))).model.base_model));
  });
});
