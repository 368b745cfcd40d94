/** Suites on real models, servers and the executable. */
import assert from "node:assert/strict";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { runSuite } from "#dist/index.js";
import { assertRefused } from "../../helpers/refusals.js";
import { cli, tinyModelFolder } from "../../helpers/runs.js";
import { fileWith, jsonLines, scratchFolder } from "../../helpers/scratch.js";
import { tinyServer } from "../../helpers/serving.js";
import { answering, letterCases } from "../../helpers/suites.js";

const CPU = { device: "cpu", threads: 1 };
const TINY = { system: "Be brief.", max_new_tokens: 6, allow_cut_off: true, length: { max: 6, unit: "tokens" } };
const completions = ({ samples }) => samples.map(({ completion }) => completion);

test("a model gives the same answers in process, behind an endpoint and as servers", async (t) => {
  const { url } = await tinyServer(t);
  const suite = { ...TINY, cases: [{ prompt: "Hello" }, { prompt: "你好", system: "Other." }] };
  const local = await runSuite(suite, { subject: { model: tinyModelFolder }, ...CPU });
  assert.deepEqual([local.result.ok, local.samples[0].tokens], [true, 6]);
  for (const subject of [{ endpoint: url }, { servers: [url] }])
    assert.deepEqual(completions(await runSuite(suite, { subject })), completions(local));
});

test("a request that an endpoint refuses costs only its own case, and a wrong model costs all", async (t) => {
  const server = await tinyServer(t, { context: 128 });
  const cases = [
    { name: "long", prompt: "x ".repeat(200) },
    ...Array.from({ length: 30 }, (_, prompt) => ({ prompt })),
  ];
  const suite = { ...TINY, min_pass_rate: 0, cases, subject: { endpoint: server.url } };
  const { result } = await runSuite(suite);
  assert.deepEqual([result.ok, result.errors, result.cases[0].status], [false, 1, "error"]);
  const wrong = await runSuite(suite, { subject: { endpoint: server.url, model: "absent" } });
  assert.deepEqual([wrong.result.errors, wrong.result.passed], [31, 0]);
});

test("a prompt that a local model has no room for is refused, by its case", async () => {
  const suite = { ...TINY, cases: [{ name: "long", prompt: "x ".repeat(2000) }], subject: { model: tinyModelFolder } };
  await assertRefused(() => runSuite(suite, CPU), /cases\.0 \("long"\).*max_new_tokens/);
});

test("a local judge scores a local model", async () => {
  const judge = { model: tinyModelFolder, max_new_tokens: 4, max_prompt_tokens: 1024 };
  const cases = [1, 5].map((least) => ({ name: least, prompt: "Hello", min_judge_score: least }));
  const suite = { ...TINY, judge, criteria: ["coherence"], cases, subject: { model: tinyModelFolder } };
  const { result } = await runSuite(suite, CPU);
  assert.deepEqual([result.cases[0].status, result.cases[1].status], ["passed", "failed"]);
  assert.match(result.judge.warning, /its own answers/);
});

test("a stopped run rejects, and writes only the answers that it has", async () => {
  const [stop, out] = [new AbortController(), join(scratchFolder(), "out")];
  const chatModel = answering(() => stop.abort(new Error("Stopped.")) ?? "x");
  await assert.rejects(
    runSuite({ cases: letterCases("a"), subject: { chatModel } }, { out, signal: stop.signal }),
    /Stopped/,
  );
  assert.deepEqual(readdirSync(out), ["unfinished.jsonl"]);
});

test("the command saves a baseline beside the suite, and exits with 1 on a regression", async () => {
  const cwd = dirname(fileWith("s.json", JSON.stringify(letterCases("ab"))));
  const run = (answers, ...args) => {
    writeFileSync(join(cwd, "p.jsonl"), jsonLines(answers.map((completion) => ({ completion }))));
    return cli(["suite", "s.json", "--predictions", "p.jsonl", ...args], { cwd });
  };
  const saved = await run(["yes a", "yes"], "--save-baseline", "--json");
  assert.deepEqual([saved.code, JSON.parse(saved.stdout).saved_baseline], [0, "s.baseline.json"]);
  const worse = await run(["yes", "yes b"]);
  assert.equal(worse.code, 1);
  assert.match(
    worse.stdout,
    /^regressed: a\n {2}missing "a"\n.*\(all\) +2 +1 +1 +0 +50\.0%.*Failed: 1 case regressed\.\n$/s,
  );
  assert.ok(existsSync(join(cwd, "checkpoints/suites/s/junit.xml")));
  assert.equal((await run(["yes"])).code, 2);
});
