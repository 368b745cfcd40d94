/** The logic of the offline archive's check. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import pLimit from "p-limit";
import { profilesIn } from "../../bench/offline/fast.js";
import { Processes } from "../../bench/offline/processes.js";
import { chosenSteps, runSteps } from "../../bench/offline/schedule.js";
import { against, met, sanitizerVerdict, speedVerdict, testsVerdict } from "../../bench/offline/verdicts.js";

const processesOf = (signal) => new Processes({ env: {}, slots: pLimit(2), signal, log: () => {} });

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
