/** The offline archive, and the logic of its check. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { before, describe, test } from "node:test";
import pLimit from "p-limit";
import { cpuBackends } from "#dist/engine/device/backends.js";
import { builtLibrary } from "#dist/engine/device/build.js";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { profilesIn } from "../../bench/offline/fast.js";
import { Processes } from "../../bench/offline/processes.js";
import { chosenSteps, runSteps } from "../../bench/offline/schedule.js";
import { against, met, sanitizerVerdict, speedVerdict, testsVerdict } from "../../bench/offline/verdicts.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";

const run = (program, args, options) =>
  new Promise((resolve) => {
    execFile(program, args, options, (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr }));
  });

const processesOf = (signal) => new Processes({ env: {}, slots: pLimit(2), signal, log: () => {} });

/** A folder with every program on the PATH but Node's and Python's. */
function barePath() {
  const dir = scratchFolder();
  for (const folder of process.env.PATH.split(delimiter).filter(existsSync)) {
    const names = new Set(readdirSync(dir));
    for (const name of readdirSync(folder)) {
      if (!/^(node|npm|npx|python|nvcc|nvidia)/.test(name) && !names.has(name))
        symlinkSync(join(folder, name), join(dir, name));
    }
  }
  return dir;
}

describe("the archive, on a host with no Node", () => {
  const host = scratchFolder();
  const root = join(host, "rl-train-offline");
  const env = { PATH: barePath(), HOME: host };
  let archive;

  before(async () => {
    const args = ["scripts/pack-offline.js", "--fast", "--no-wheels", "--out", join(host, "packed.tar.xz")];
    const { code, stdout, stderr } = await run(process.execPath, args, { cwd: PACKAGE_ROOT });
    assert.equal(code, 0, stderr);
    archive = stdout.trimEnd().split("\n").at(-1);
    assert.deepEqual(await run("tar", ["-xf", archive, "-C", host]), { code: 0, stdout: "", stderr: "" });
    // To save a build. A library is used only if the sources beside it are the ones that it was built from.
    const built = dirname(await builtLibrary((await cpuBackends())[0]));
    mkdirSync(join(root, "build"));
    cpSync(built, join(root, "build", "cpu"), { recursive: true });
  });

  test("holds Node's licence and the CUDA sources, and no development tools", () => {
    assert.ok(statSync(archive).size < 60 * 2 ** 20);
    assert.match(readFileSync(join(root, "runtime", "LICENSE"), "utf8"), /Node\.js is licensed/);
    const sources = (dir) => readdirSync(join(dir, "native"), { recursive: true }).sort();
    assert.deepEqual(sources(root), sources(PACKAGE_ROOT));
    assert.ok(!existsSync(join(root, "node_modules", "typescript")));
  });

  test("its rl-train command runs", async () => {
    assert.match((await run(join(root, "rl-train"), ["--help"], { env })).stdout, /--config/);
  });

  test("a rehearsal goes on past the lack of Python, and says that it used no GPU", async () => {
    const out = scratchFolder();
    const args = ["--device", "cpu", "--tiny", "--steps", "parity,runs,memcheck,budget,eval-ratio"];
    const { code, stdout, stderr } = await run(join(root, "check"), args, { env: { ...env, OUT: out } });
    const { gpu, rows } = readJson(out, "result.json");
    const statuses = Object.fromEntries(rows.map(({ step }) => [step, []]));
    for (const { step, status } of rows) statuses[step].push(status);
    const expected = {
      host: ["measured"],
      build: ["met"],
      open: ["met"],
      peers: ["failed", "failed"],
      models: ["met"],
      record: ["skipped"],
      runs: ["met", "met", "met", "met"],
      parity: ["skipped", "skipped"],
      memcheck: ["skipped", "skipped"],
      ceilings: ["measured"],
      eval: ["measured"],
      budget: ["measured"],
      generate: ["skipped"],
      "eval-ratio": ["skipped"],
    };
    assert.deepEqual(statuses, expected, stdout + stderr);
    assert.deepEqual([code, gpu], [1, null]);
    assert.match(stdout, /\nNO GPU WAS USED/);
    assert.ok(stdout.endsWith(readFileSync(join(out, "table.txt"), "utf8")));
    assert.match(readFileSync(join(out, "log.txt"), "utf8"), /killed: GRPO step 2\/4/);
  });

  test("an unknown step gets one line and exit code 2", async () => {
    const { code, stderr } = await run(join(root, "check"), ["--steps", "opps"], { env, cwd: host });
    assert.equal(code, 2);
    assert.match(stderr, /^There is no step "opps"\. Choose from .*\n$/);
  });
});

describe("the check's steps", () => {
  const step = (name, rest) => ({ name, checks: ["a check"], seconds: 60, run: () => [met("")], ...rest });
  async function outcomes(steps, seconds = 600) {
    const found = {};
    const onEnd = ({ name }, [{ status, detail }]) => {
      found[name] = `${status} ${detail}`.trim();
    };
    await runSteps(steps, { seconds, stop: new AbortController().signal, onEnd });
    return found;
  }

  test("a failure or a hang costs only the steps that need it", async () => {
    const hang = (signal) => processesOf(signal).run([process.execPath, "-e", "setInterval(() => {}, 1000)"]);
    const steps = [
      step("breaks", { run: (signal) => processesOf(signal).run([process.execPath, "-e", "throw new Error('no')"]) }),
      step("hangs", { seconds: 1, run: hang }),
      step("after", { needs: ["breaks"] }),
      step("timing", { wants: ["hangs"], isTiming: true }),
    ];
    const expected = { breaks: "failed Error: no", hangs: "failed not done in 1 s", after: "skipped needs breaks" };
    assert.deepEqual(await outcomes(steps), { ...expected, timing: "met" });
    assert.deepEqual(chosenSteps(steps, ["timing"]), [steps[1], steps[3]]);
  });

  test("checks overlap, and nothing overlaps a timing", async () => {
    const events = [];
    const traced = (name, isTiming) => {
      const trace = async () => {
        events.push(`+${name}`);
        await new Promise(setImmediate);
        events.push(`-${name}`);
        return [met("")];
      };
      return step(name, { isTiming, run: trace });
    };
    await outcomes([traced("x", true), traced("a"), traced("y", true), traced("b")]);
    assert.equal(events.join(" "), "+a +b -a -b +x -x +y -y");
  });

  test("when time is up, only steps that read earlier figures run", async () => {
    const steps = [step("late"), step("sum", { seconds: undefined })];
    assert.deepEqual(await outcomes(steps, 0), { late: "skipped no time left", sum: "met" });
  });
});

describe("the check's verdicts", () => {
  const passed = { tests: [{ name: "a" }], output: "" };

  test("a figure that is not a number fails", () => {
    const statuses = [0.009, 0.011, Number.NaN].map((gap) => against(gap, { most: 0.01 }, "").status);
    assert.deepEqual(statuses, ["met", "missed", "failed"]);
  });

  test("tests are met only if some ran, and their process ended well", async () => {
    assert.equal(testsVerdict([passed]).status, "met");
    assert.equal(testsVerdict([{ ...passed, failure: "ended by SIGSEGV" }]).status, "failed");
    const none = await processesOf(new AbortController().signal).tests(["test/train/schedule.test.js"], {
      pattern: "no such test",
    });
    assert.deepEqual(testsVerdict([passed, none]), { status: "failed", detail: "a process ran no test" });
  });

  test("the sanitizer is clean only by its own word", () => {
    const verdictOf = (...lines) =>
      sanitizerVerdict([
        { ...passed, output: ["COMPUTE-SANITIZER", ...lines].map((line) => `========= ${line}\n`).join("") },
      ]);
    assert.equal(verdictOf("ERROR SUMMARY: 0 errors").status, "met");
    assert.equal(verdictOf("RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)").status, "met");
    assert.equal(verdictOf().status, "failed");
    assert.equal(verdictOf("Error: Device not supported.", "ERROR SUMMARY: 1 error").status, "skipped");
    const bad = verdictOf(
      "Invalid __global__ read of size 16 bytes",
      "    at rl::gpu::embed",
      "ERROR SUMMARY: 3 errors",
    );
    assert.equal(bad.status, "failed");
    assert.match(bad.detail, /^Invalid __global__ read.*\s+at rl::gpu::embed$/);
  });

  test("a speed target is met only against the fastest mode, and only when every mode was tried", () => {
    const mode = (seconds, rest) => ({ title: `${seconds} s`, seconds, tokens: 100, ...rest });
    const statusOf = (modes) => speedVerdict(mode(1), modes, 10).status;
    assert.equal(statusOf({ a: mode(30), b: mode(12), c: { error: "out of memory" } }), "met");
    assert.equal(statusOf({ a: mode(30), b: mode(8) }), "missed");
    assert.equal(statusOf({ a: mode(30), b: undefined }), "measured");
    assert.equal(statusOf({ a: mode(8), b: undefined }), "missed");
    assert.equal(statusOf({ a: undefined }), "skipped");
    assert.deepEqual(speedVerdict(mode(1), { a: mode(8, { isStandIn: true }), b: undefined }, 10), {
      status: "measured",
      detail: "8.00× 8 s, in TRL's place; not timed: b",
    });
  });

  test("the CLI's profile is read by phase and op", async () => {
    const { cli, tinyProject } = await import("../helpers/runs.js");
    const { stderr } = await cli([
      "--config",
      join(tinyProject(), "job.json"),
      "--stages",
      "prepare,grpo",
      "--profile",
    ]);
    const [profile] = profilesIn(stderr);
    for (const name of ["score", "forward", "backward", "decode linear", "total"]) assert.ok(profile[name] >= 0, name);
  });
});
