import assert from "node:assert/strict";
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { analyze, compare, evaluate, train } from "#dist/index.js";
import { assertRefused } from "../helpers/refusals.js";
import { cli, sumRows, tinyRunConfig } from "../helpers/runs.js";
import { fileWith, jsonLines, readJson, readLines, scratchFolder } from "../helpers/scratch.js";

const rows = sumRows(8, 100).map((row, i) => ({ ...row, topic: i < 4 ? "low" : "\u001b[31mhigh" }));
const data = fileWith("test.jsonl", jsonLines(rows));

/** An eval folder whose first `right` answers are right. The others have a false equation. */
async function evalFolder(right, out = scratchFolder()) {
  const sum = (i) => 102 + i + Number(i >= right);
  const predictions = rows.map((_, i) => `${100 + i} + 2 = ${sum(i)}\n#### ${sum(i)}`);
  await evaluate({ predictions }, { data: { test: data } }, { out });
  return out;
}

/** Rewrites an evaluation as it was written before samples kept their solution and columns. */
function makeOld(folder) {
  const samples = readLines(folder, "samples.jsonl").map(({ solution, columns, ...sample }) => sample);
  writeFileSync(join(folder, "samples.jsonl"), jsonLines(samples));
  return folder;
}

const config = tinyRunConfig({ data: { test: data } });
await train(config, { stages: ["prepare", "sft", "eval-sft", "grpo", "eval-grpo"] });
const run = config.output_dir;

function copyOfRun() {
  const copy = scratchFolder();
  cpSync(run, copy, { recursive: true });
  return copy;
}

test("analyze prints and saves errors and difficulty", async () => {
  const folder = await evalFolder(6);
  const [json, text] = [await cli(["analyze", folder, "--json"]), await cli(["analyze", folder, "--by", "topic"])];
  const { errors, difficulty } = JSON.parse(json.stdout);
  assert.deepEqual(errors, { format: 0, calculation: 2, comprehension: 0, reasoning: 0 });
  assert.deepEqual([difficulty.easy.total, difficulty.easy.accuracy], [8, 0.75]);
  assert.match(text.stdout, /calculation +false equation +2 +100\.0% +test-7: "106 \+ 2 = 109" is false/);
  assert.match(text.stdout, /high +4 +50\.0%/);
  assert.ok(!text.stdout.includes("\u001b"), "text from the data cannot steer the terminal");
  assert.deepEqual(readJson(folder, "analysis.json").errors, errors);
  assert.deepEqual(
    readLines(folder, "errors.jsonl").map(({ id }) => id),
    ["test-7", "test-8"],
  );
});

test("a run's stages are all analysed, and the latest leads", async () => {
  const { stage, stages, total } = JSON.parse((await cli(["analyze", run, "--json"])).stdout);
  assert.deepEqual([stage, Object.keys(stages), total], ["grpo", ["base", "sft", "grpo"], 8]);
  const stagesOf = async (...args) => (await analyze(...args)).map((each) => each.stage);
  assert.deepEqual(await stagesOf(run, { stage: "sft" }), ["sft"]);
  assert.deepEqual(await stagesOf(join(run, "eval/base/samples.jsonl")), ["base"]);
});

test("a run whose samples keep no columns finds them in its data", async () => {
  const old = copyOfRun();
  makeOld(join(old, "eval/grpo"));
  const options = { stage: "grpo", by: ["topic"] };
  assert.deepEqual((await analyze(old, options))[0].analysis, (await analyze(run, options))[0].analysis);
});

test("an older eval folder says what it lacks, and takes it from --data", async () => {
  const folder = makeOld(await evalFolder(6));
  const [{ analysis }] = await analyze(folder);
  assert.deepEqual([analysis.difficulty, analysis.errors.calculation], [null, 2]);
  assert.match(analysis.notes[0], /no reference solution on record.*the option data/);
  await assertRefused(() => analyze(folder, { by: ["topic"] }), /no column "topic".*the option data/);
  const reordered = fileWith("data.jsonl", jsonLines(rows.toReversed()));
  const [{ analysis: whole }] = await analyze(folder, { data: reordered, by: ["topic"] });
  assert.deepEqual(
    [whole.difficulty.easy.total, whole.by_column.topic.map(({ accuracy }) => accuracy).sort()],
    [8, [0.5, 1]],
  );
  await assertRefused(
    () => analyze(folder, { data: fileWith("data.jsonl", jsonLines(rows.slice(1))) }),
    /lacks 1 of the 8/,
  );
});

test("a user's file is never replaced, and an analysis does not outlive its samples", async () => {
  const folder = await evalFolder(8);
  await analyze(folder);
  await evalFolder(1, folder);
  assert.equal(existsSync(join(folder, "analysis.json")), false);

  writeFileSync(join(folder, "errors.jsonl"), "mine");
  const warnings = [];
  const [{ written, analysis }] = await analyze(folder, { observer: { warn: (text) => warnings.push(text) } });
  await evalFolder(2, folder);
  assert.deepEqual(
    [written, analysis.errors.calculation, readFileSync(join(folder, "errors.jsonl"), "utf8")],
    [false, 7, "mine"],
  );
  assert.match(warnings[0], /not saved.*errors\.jsonl/);
});

test("compare prints its verdict, with one or several folders a side", async () => {
  const [none, one, six, seven] = [await evalFolder(0), await evalFolder(1), await evalFolder(6), await evalFolder(7)];
  const { stdout } = await cli(["compare", none, seven, "--by", "topic"]);
  assert.match(stdout, /B is better than A: \+87\.5 points of accuracy.*p = 0\.016/);
  assert.match(stdout, /calculation +8 +1 +7 +0/);
  const listed = await cli(["compare", `${none},${one}`, `${six},${seven}`, "--json"]);
  assert.equal((await cli(["compare", none, one, "--vs", six, seven, "--json"])).stdout, listed.stdout);
  const { test: name, difference, evaluations } = JSON.parse(listed.stdout);
  assert.deepEqual([name, difference, evaluations.b.length], ["seeds", 0.75, 2]);
  const three = await cli(["compare", none, one, six]);
  assert.deepEqual([three.code, three.stderr], [2, "error: 3 folders are given. Put --vs between the two sides.\n"]);
});

test("runs are compared at their latest stages, and one run with its own base", async () => {
  const stagesOf = async (...args) => Object.values((await compare(...args)).evaluations).map(([{ stage }]) => stage);
  const other = copyOfRun();
  assert.deepEqual(await stagesOf(run), ["base", "grpo"]);
  assert.deepEqual(await stagesOf(run, other), ["grpo", "grpo"]);
  assert.deepEqual(await stagesOf(run, undefined, { stageA: "sft" }), ["sft", "grpo"]);
  assert.match((await compare([run, other])).notes[0], /The 2 evaluations of A count as 1/);
  rmSync(join(other, "eval/grpo"), { recursive: true });
  await assertRefused(() => compare(run, [run, other]), /Side B mixes the stages grpo and sft.*the option stageB/);
  await assertRefused(
    () => compare(run, other, { stageB: "grpo" }),
    /no evaluation of the stage grpo. Choose from: base, sft/,
  );
});

test("the test of a stage that has trained further since is not taken for the run's", async () => {
  const longer = { ...config, output_dir: copyOfRun(), grpo: { ...config.grpo, max_steps: config.grpo.max_steps + 1 } };
  await train(longer, { stages: ["grpo"], resume: true });
  assert.deepEqual(
    (await analyze(longer.output_dir)).map(({ stage }) => stage),
    ["base", "sft"],
  );
  await assertRefused(() => compare(longer.output_dir, run, { stageA: "grpo" }), /no evaluation of the stage grpo/);
});

test("--json escapes the control characters that JSON allows", async () => {
  const test = rows.map((row) => ({ ...row, topic: "\u009b2J" }));
  const out = scratchFolder();
  await evaluate({ predictions: rows.map(() => "#### 1") }, { data: { test } }, { out });
  for (const command of [
    ["analyze", out],
    ["compare", out, out],
  ]) {
    const { stdout } = await cli([...command, "--by", "topic", "--json"]);
    assert.equal(JSON.parse(stdout).by_column.topic[0].value, "\u009b2J");
    assert.ok(!stdout.includes("\u009b"));
  }
});

test("bad input is refused in one line", async () => {
  const folder = await evalFolder(4);
  const holding = (content) => join(fileWith("samples.jsonl", content), "..");
  const byReward = await evalFolder(5);
  writeFileSync(join(byReward, "summary.json"), JSON.stringify({ metric: "reward" }));
  const cases = [
    [() => analyze(join(folder, "nowhere")), /nowhere does not exist/],
    [() => analyze(scratchFolder()), /holds no evaluation/],
    [() => analyze(holding("")), /has no samples/],
    [() => analyze(holding('{"completion": "1"}\n')), /line 1: "id" is missing.*the option predictions/],
    [() => analyze(folder, { stage: "sft" }), /It is not a run/],
    [() => analyze(folder, { stages: "sft" }), /Did you mean "stage"/],
    [() => compare(folder), /nothing to compare/],
    [() => compare([folder, `${folder}/.`], run), /on side A twice/],
    [() => compare(folder, byReward), /different metrics: accuracy, reward.*the option metric/],
    [
      () => compare(folder, byReward, { metric: "f1" }),
      /No problem has its f1 on both sides\. Give the option metric one of these: accuracy, reward/,
    ],
    [() => compare([], folder), /compare: a/],
  ];
  for (const [action, pattern] of cases) await assertRefused(action, pattern);
});

test("compare refuses a side that was cut off at a length that the other goes beyond", async () => {
  /** An evaluation whose last reply is its longest. */
  const endingIn = async (tokens, finish_reason) => {
    const folder = await evalFolder(6);
    const samples = readLines(folder, "samples.jsonl").map((sample) => ({
      ...sample,
      tokens: 9,
      finish_reason: "stop",
    }));
    writeFileSync(
      join(folder, "samples.jsonl"),
      jsonLines(samples.with(-1, { ...samples.at(-1), tokens, finish_reason })),
    );
    return folder;
  };
  const cut = await endingIn(16, "length");
  const notesBeside = async (other) => (await compare(await other, cut)).notes.join("\n");
  for (const reason of ["stop", "length"]) {
    await assertRefused(
      () => notesBeside(endingIn(17, reason)),
      /limits differ.* is 16 in .* and (17|higher) in .* cut off 1 of/,
    );
    assert.doesNotMatch(await notesBeside(endingIn(16, reason)), /limits differ/);
  }
  assert.doesNotMatch(await notesBeside(evalFolder(5)), /limits differ/);
});
