/** What format version 1 stored opens, and resumes to the outcome that its own release reaches, within rounding. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { analyze, compare, exportRun, loadConfig, report, sweep, train } from "#dist/index.js";
import { assertAtMost, largestError, relativeError } from "../helpers/compare.js";
import { reportData, reportStatus } from "../helpers/reports.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";
import { storedOutcome } from "./version-1-outcome.js";

const FIXTURE = join(import.meta.dirname, "../fixtures/version-1");
const expected = readJson(FIXTURE, "expected.json");
/** The runs are in fp32. A step of SFT takes 0.1 off the loss, and a step of either stage moves the adapter by about a tenth. */
const [LOSS_ERROR, ADAPTER_ERROR] = [1e-4, 1e-3];

/** A copy of the fixture, as a function from names to paths. */
function unpacked() {
  const dir = scratchFolder();
  execFileSync("tar", ["-xzf", join(FIXTURE, "stored.tar.gz"), "-C", dir]);
  return (...names) => join(dir, ...names);
}

function assertAsRecorded(at, run) {
  const { anywhere, withinRounding } = storedOutcome(at(run));
  assert.deepEqual(anywhere, expected.runs[run].anywhere);
  for (const stage of ["sft", "grpo"]) {
    const [actual, recorded] = [withinRounding[stage], expected.runs[run].withinRounding[stage]];
    for (const name of ["steps", "choice"])
      assertAtMost(largestError(actual[name], recorded[name]), LOSS_ERROR, `the error of ${stage}'s ${name}`);
    assertAtMost(relativeError(actual.adapter, recorded.adapter), ADAPTER_ERROR, `the error of ${stage}'s adapter`);
  }
}

const resume = async (at, run, options, settings) =>
  train(await loadConfig(at(`${run}.json`), settings), { resume: true, ...options });

test("stopped runs and an evaluation open", async () => {
  const at = unpacked();
  for (const name of ["in-sft", "in-grpo", "evaluation"])
    assert.match(readFileSync((await report(at(name))).path, "utf8"), new RegExp(name));
  const { text, resume } = reportStatus(at("in-grpo/report.html"));
  assert.match(`${text}. ${resume.text}`, /^Unfinished: grpo, step \d+\. .* with resume: true/);
  assert.match(reportData(at("in-grpo/report.html")).groups[0].why, /earned .* from /);
  assert.equal((await analyze(at("in-grpo"))).length, 2);
  assert.equal((await analyze(at("evaluation"))).length, 1);
  assert.equal((await compare(at("in-grpo/eval/base"), at("evaluation"))).total, 4);
  const exported = await exportRun(at("in-grpo"), { format: "hf", out: at("out"), model: at("model") });
  assert.equal(exported.policy, "sft");
  assert.equal(readJson(at("out/tokenizer_config.json")).rl_train.system, expected.runs["in-grpo"].anywhere.system);
});

for (const run of ["in-sft", "in-grpo"]) {
  test(`a run that stopped ${run} resumes as it began, in two goes`, async () => {
    const at = unpacked();
    await resume(at, run, { stages: ["prepare", "sft", "eval-sft", "grpo"] });
    await resume(at, run);
    assertAsRecorded(at, run);
    assert.ok(existsSync(at(run, "export/model.safetensors")));
  });
}

test("a run that stored no splits is split as it was", async () => {
  const at = unpacked();
  rmSync(at("in-sft/data"), { recursive: true });
  await resume(at, "in-sft");
  assertAsRecorded(at, "in-sft");
});

test("other data, other settings and other code are refused", async () => {
  const refused = async (change, message, settings) => {
    const at = unpacked();
    change(at);
    await assert.rejects(resume(at, "in-grpo", {}, settings), { name: "InputError", message });
  };
  await refused((at) => appendFileSync(at("train.jsonl"), '{"question": "1 + 1?", "answer": "2"}\n'), /data changed/);
  await refused((at) => appendFileSync(at("variety.mjs"), "// Changed.\n"), /reward code changed/);
  await refused(() => {}, /sft.max_length was 1024 and is now 900/, ["sft.max_length=900"]);
});

test("a stopped sweep resumes as it began", async () => {
  const at = unpacked();
  const { trials } = await sweep(at("sweep.json"), { resume: true });
  assert.deepEqual(
    trials.map(({ trial, score }) => [trial, score]),
    expected.scores,
  );
  assert.equal(reportStatus(at("sweep/report.html")).text, "Finished");
  assertAsRecorded(at, "sweep/runs/trial-2-seed-42");
});
