/** The one evaluation, as `evaluate` and `compare` give it: samples, stored answers, going on, and its folder. */
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { RequestFailed } from "#dist/chat/chat-model.js";
import { compare, evaluate, judgeAnswers, judgePairs, runSuite } from "#dist/index.js";
import { parseEvalConfig } from "#dist/run/config/file.js";
import { shuffled } from "#dist/support/random.js";
import { fixedSample } from "#dist/tasks/selection.js";
import { assertRefused } from "../helpers/refusals.js";
import { reportData } from "../helpers/reports.js";
import { fileWith, jsonLines, readJson, readLines, scratchFolder } from "../helpers/scratch.js";
import { answering, letterCases } from "../helpers/suites.js";

const rowsOf = (count, more = () => ({})) =>
  Array.from({ length: count }, (_, n) => ({ question: `Say word${n}.`, answer: `word${n}`, ...more(n) }));
const on = (rows, settings) => ({ data: { test: rows }, ...settings });
const echo = (prompt) => /word\d+/.exec(prompt)[0];
const stored = (lines) => ({ predictions: fileWith("p.jsonl", jsonLines(lines)) });

test("a limit takes a sample of the whole of a sorted file, and says so", async () => {
  const rows = rowsOf(500, (n) => ({ answer: n < 250 ? "yes" : "no" }));
  const [subject, out] = [{ chatModel: answering(() => "yes") }, scratchFolder()];
  const { summary, samples } = await evaluate(subject, on(rows), { out });
  assert.deepEqual([summary.total, summary.sampled_from], [200, 500]);
  assert.ok(summary.accuracy_interval[0] < 0.5 && 0.5 < summary.accuracy_interval[1]);
  assert.match(JSON.stringify(reportData(join(out, "report.html")).tests), /200 of 500/);
  const reversed = await evaluate(subject, on(rows.toReversed(), { seed: 7 }));
  const questions = (all) => all.map(({ question }) => question);
  assert.deepEqual(questions(reversed.samples).toReversed(), questions(samples));
  const again = await evaluate({ predictions: join(out, "samples.jsonl") }, on(rows));
  assert.deepEqual([again.samples, again.summary.sampled_from], [samples, 500]);
});

test("a smaller sample is part of a larger one, and has its share of each stratum and of repeated questions", () => {
  const problems = rowsOf(120, (n) => ({ stratum: n < 80 ? "a" : "b" }));
  for (let most = 3; most <= 120; most += 3) {
    const sample = fixedSample(problems, most);
    assert.equal(sample.filter(({ stratum }) => stratum === "b").length, most / 3);
    assert.ok(fixedSample(problems, most - 3).every((each) => sample.includes(each)));
  }
  const alike = rowsOf(400, (n) => ({ question: "Play.", isLate: n >= 200 }));
  // Three standard deviations of the hypergeometric count are 13.
  assert.ok(Math.abs(fixedSample(alike, 100).filter(({ isLate }) => isLate).length - 50) <= 13);
});

test("stored answers in any order find their problems, by any id or by question", async () => {
  const cases = [
    [(n) => ({ id: `q${n}` }), (n) => ({ id: `q${n}` })],
    [(n) => ({ ID: 100 - n }), (n) => ({ id: `${100 - n}` })],
    [(n) => ({ id: `test-${9 - n}` }), (n) => ({ id: `test-${9 - n}` })],
    [(n) => ({ question_id: n * 7 }), (n) => ({ question_id: n * 7, run_id: "r" })],
    [(n) => ({ unique_id: `u/${n}`, topic_id: 1 }), (n) => ({ id: `u/${n}` })],
    [() => ({}), (n) => ({ id: `test-${n + 1}` })],
    [() => ({}), (n) => ({ id: n })],
    [(n) => ({ id: `q${n}` }), (n) => ({ question_id: `q${n}`, run_id: "r" })],
    [(n) => ({ problemID: 9 - n }), (n) => ({ custom_id: 9 - n })],
    [(n) => ({ id: 9 - n }), (n) => ({ index: n + 1 })],
    [(n) => ({ sku: `s${n}` }), (n) => ({ SKU: `s${n}` })],
    [(n) => ({ id: n % 3 }), (n) => ({ id: n % 3, question: `Say word${n}.` })],
    [() => ({}), (n) => ({ Question: ` Say  word${n}.\r\n` })],
    [() => ({}), (n) => ({ id: `test-${9 - n}`, question: `Say word${n}.` })],
    [(n) => ({ id: n }), (n) => ({ id: n, prompt: `Q: Say word${n}.\nA:` })],
  ];
  for (const [i, [ofRow, ofLine]] of cases.entries()) {
    const lines = rowsOf(9).map(({ answer }, n) => ({ ...ofLine(n), completion: answer }));
    const { summary } = await evaluate(stored(shuffled(lines, [i])), on(rowsOf(9, ofRow)));
    assert.equal(summary.correct, 9, String(ofLine));
  }
  const echoed = [
    ({ question, answer }) => ({ problem: question, answer }),
    ({ question, answer }) => ({ instruction: "Do as told.", input: question, output: answer }),
    ({ question, answer }) => ({ messages: [{ role: "user", content: question }], answer }),
  ];
  for (const rowOf of echoed) {
    const lines = rowsOf(9).map((row) => ({ ...rowOf(row), completion: row.answer }));
    assert.equal(
      (await evaluate(stored(lines.toReversed()), on(rowsOf(9).map(rowOf)))).summary.correct,
      9,
      String(rowOf),
    );
  }
  const twins = ["a", "b", "c"].map((answer) => ({ question: "Pick.", answer }));
  const lines = twins.map((row, n) => ({ id: `test-${n + 1}`, ...row, completion: row.answer }));
  assert.equal((await evaluate(stored(lines), on(twins.toReversed()))).summary.correct, 3);
});

test("what does not name a problem leaves stored answers in their order", async () => {
  const cases = [
    [() => ({}), (n) => ({ request_id: `r${8 - n}`, index: 0 })],
    [() => ({}), (n) => ({ answer: `word${8 - n}` })],
    [(n) => ({ id: n % 3 }), (n) => ({ id: n % 3 })],
  ];
  for (const [ofRow, ofLine] of cases) {
    const lines = rowsOf(9).map(({ answer }, n) => ({ ...ofLine(n), completion: answer }));
    assert.equal((await evaluate(stored(lines), on(rowsOf(9, ofRow)))).summary.correct, 9, String(ofLine));
  }
});

test("lines in another order are refused where different questions share an id", async () => {
  const rows = rowsOf(6, (n) => ({ id: n % 3 }));
  const lines = rows.map(({ id, answer }) => ({ id, completion: answer })).toReversed();
  await assertRefused(() => evaluate(stored(lines), on(rows)), /line 1: several problems have the id "2".*"question"/);
});

test("stored answers that do not match are refused", async () => {
  const rows = rowsOf(2, (n) => ({ id: `q${n}` }));
  const line = (more) => ({ completion: "x", ...more });
  for (const [lines, cause] of [
    [[line()], /predictions is 1, and of problems 2/],
    [[line({ id: "q0" })], /no answer to 1 of the 2 problems, such as data.test row 2/],
    [[line({ id: "q0" }), line({ id: "q7" })], /line 2: no problem has the id "q7"/],
    [[line({ id: 0 }), line({ id: 1 })], /line 1: no problem has the id "0"/],
    [[line({ id: "q0" }), line({ id: "q0" })], /line 2: "q0" is also in an earlier line/],
    [[line({ qid: "q1" }), line({ qid: "q7" })], /line 2: no problem has its id/],
    [[line({ id: "q0" }), line()], /line 2 lacks the id/],
    [[line({ id: "q0" }), line({ id: "q1", question: "Other?" })], /line 2: .* the question "Other\?"/],
    [[line({ prompt: "Q: Say word1." }), line({ prompt: "Q: Say word0." })], /line 1: no problem has the question/],
    [[{ text: "a" }], /line 1: no "completion" field/],
    [[{ completion: null }], /line 1: "completion" is not text/],
  ])
    await assertRefused(() => evaluate(stored(lines), on(rows)), cause);
});

test("stored answers are all scored, and what they do not tell stays unknown", async () => {
  const subject = stored(["word0", "no"].map((Completion) => ({ Completion })));
  const rewards = [{ type: "length_penalty" }];
  const { summary } = await evaluate(subject, on(rowsOf(2), { rewards, eval: { max_samples: 1, k: 4 } }));
  const { total, accuracy, k, mean_tokens, cut_off_share, seconds, mean_reward, reward_terms } = summary;
  assert.deepEqual(
    [total, accuracy, k, mean_tokens, cut_off_share, seconds, mean_reward],
    [2, 0.5, 1, null, null, null, null],
  );
  assert.deepEqual(reward_terms, { accuracy: 0.5, length_penalty: null });
  await assertRefused(
    () => evaluate(subject, on(rowsOf(2), { rewards, eval: { metric: "reward" } })),
    /needs a token count/,
  );
});

test("a stored token count may be text, and a finish reason in any letter case", async () => {
  const lines = [
    { completion: "a", tokens: "7", finish_reason: " LENGTH" },
    { completion: "b", tokens: [7], finish_reason: "Stop" },
  ];
  const { samples } = await evaluate(stored(lines), on(rowsOf(2)));
  assert.deepEqual(
    samples.flatMap(({ tokens, finish_reason }) => [tokens, finish_reason]),
    [7, "length", null, "stop"],
  );
});

/** A model that refuses `word3` until `state.isMended`. */
function flaky(error = new RequestFailed("400 filtered", false)) {
  const state = { isMended: false };
  const chatModel = answering((prompt) =>
    echo(prompt) === "word3" && !state.isMended ? Promise.reject(error) : echo(prompt),
  );
  return { chatModel, state };
}

test("a refused request is named and counted apart, and the same call asks only for it", async () => {
  const [{ chatModel, state }, out, warnings] = [flaky(), scratchFolder(), []];
  const run = () => evaluate({ chatModel }, on(rowsOf(6)), { out, observer: { warn: (text) => warnings.push(text) } });
  const { summary, samples } = await run();
  assert.deepEqual([summary.total, summary.failed_requests, summary.accuracy, summary.reward_failures], [6, 1, 1, 0]);
  assert.deepEqual([samples[3].correct, samples[3].request_error], [null, "400 filtered"]);
  assert.match(warnings.join("\n"), /1 of 6 problems got no reply \(test-4\).*400 filtered\n.*The same command/);
  state.isMended = true;
  const second = await run();
  assert.deepEqual([chatModel.asked.length, second.summary.correct, second.summary.failed_requests], [7, 6, undefined]);
  assert.equal(existsSync(join(out, "unfinished.jsonl")), false);
});

test("answers outlast an error that ends the evaluation, and serve only the settings that got them", async () => {
  const [{ chatModel, state }, out] = [flaky(new Error("Gone.")), scratchFolder()];
  const askedBy = async (settings, subject = { chatModel }) => {
    const before = chatModel.asked.length;
    await assert.rejects(evaluate(subject, on(rowsOf(4), settings), { out }), /Gone/);
    return chatModel.asked.length - before;
  };
  assert.deepEqual([await askedBy(), await askedBy()], [4, 1]);
  const others = [
    { prompt: { system: "Other." } },
    { prompt: { thinking: true } },
    { eval: { max_new_tokens: 9 } },
    { seed: 1 },
  ];
  for (const settings of others) assert.equal(await askedBy(settings), 4);
  assert.equal(await askedBy({}, { chatModel: { ...chatModel } }), 4);
  assert.equal(await askedBy({ rewards: [{ type: "f1" }] }), 1);
  await evaluate({ chatModel }, on(rowsOf(2), { prompt: { system: "A quick try." } }), { out });
  state.isMended = true;
  const before = chatModel.asked.length;
  const { summary } = await evaluate({ chatModel }, on(rowsOf(4)), { out });
  assert.deepEqual([summary.correct, chatModel.asked.length - before], [4, 1]);
});

test("an episode whose request fails is played again, and no other", async () => {
  const [{ chatModel, state }, out] = [flaky(), scratchFolder()];
  const run = async () => (await evaluate({ chatModel }, on(rowsOf(5), { tools: ["calculator"] }), { out })).summary;
  assert.equal((await run()).failed_requests, 1);
  state.isMended = true;
  assert.deepEqual([(await run()).correct, chatModel.asked.length], [5, 6]);
});

test("a judge is not paid twice either", async () => {
  const answers = (prefix) => rowsOf(3).map(({ question, answer }) => ({ question, completion: prefix + answer }));
  const runs = [
    [{ score: 4 }, 1, (settings, out) => judgeAnswers(answers(""), settings, { out })],
    [{ winner: "A" }, 2, (settings, out) => judgePairs(answers(""), answers("a "), settings, { out })],
  ];
  for (const [verdict, calls, run] of runs) {
    let isDown = true;
    const chatModel = answering((prompt) =>
      isDown && prompt.includes("word1")
        ? Promise.reject(new RequestFailed("500", false))
        : JSON.stringify({ reason: "So.", ...verdict }),
    );
    const [settings, out] = [{ judge: { chatModel, retries: 0 }, criteria: ["coherence"] }, scratchFolder()];
    await run(settings, out);
    isDown = false;
    chatModel.asked.length = 0;
    await run(settings, out);
    assert.deepEqual([chatModel.asked.length, existsSync(join(out, "unfinished.jsonl"))], [calls, false]);
  }
});

test("samples that are scored again in place lose nothing, and the report follows", async () => {
  const out = scratchFolder();
  const chatModel = { ...answering((prompt) => echo(prompt).toUpperCase()), meter: () => () => ({ calls: 6 }) };
  const first = await evaluate({ chatModel }, on(rowsOf(2), { eval: { k: 3 } }), { out });
  const score = () => reportData(join(out, "report.html")).tests.policies[0].score;
  assert.equal(score(), "0.0%");
  const subject = { predictions: join(out, "samples.jsonl") };
  await evaluate(subject, on(rowsOf(2), { rewards: [{ type: "exact", case_sensitive: false }] }), { out });
  const { k, accuracy_at_k, usage, seconds } = readJson(out, "summary.json");
  assert.deepEqual([k, accuracy_at_k, usage, seconds, score()], [3, 1, { calls: 6 }, first.summary.seconds, "100.0%"]);

  const judged = readLines(out, "samples.jsonl").map((sample) => ({ ...sample, judgements: { judge: {} } }));
  writeFileSync(subject.predictions, jsonLines(judged));
  await assertRefused(() => evaluate(subject, on(rowsOf(2)), { out }), /would be replaced/);
  assert.equal(readFileSync(subject.predictions, "utf8"), jsonLines(judged));
});

test("the metric is the reward where no reward checks the answer, unless one is named", () => {
  const own = { module: () => 1 };
  const metricOf = (rewards, settings) => parseEvalConfig({ rewards, eval: settings }).eval.metric;
  assert.deepEqual(
    [[own], [{ type: "judge", judge: { model: "m" } }], [own, { type: "length", max: 9 }]].map((each) =>
      metricOf(each),
    ),
    Array(3).fill("reward"),
  );
  assert.deepEqual(
    [metricOf(undefined), metricOf([own, { type: "exact" }]), metricOf([own], { metric: "accuracy" })],
    [null, null, "accuracy"],
  );
});

async function folderOf(answer, settings) {
  const out = scratchFolder();
  await evaluate({ chatModel: answering(answer) }, on(rowsOf(8), settings), { out });
  return out;
}

test("rewards are compared only where they are the same", async () => {
  const withOwn = (entry) =>
    folderOf(echo, { rewards: [{ type: "accuracy" }, { name: "own", module: () => 1, ...entry }] });
  const a = await withOwn();
  for (const [b, cause] of [
    [await folderOf(echo), /accuracy \+ own and another accuracy\. Use metric: "accuracy"/],
    [await withOwn({ weight: 2 }), /"own" has the weight 1 in one and 2 in another/],
    [await withOwn({ options: { level: 2 } }), /"own" has other settings/],
    [await withOwn({ module: () => 2 }), /the code of the reward "own" differs/],
  ])
    await assertRefused(() => compare(a, b, { metric: "reward" }), cause);
  const unrecorded = await withOwn({ weight: 2 });
  const { conditions, ...summary } = readJson(unrecorded, "summary.json");
  writeFileSync(join(unrecorded, "summary.json"), JSON.stringify(summary));
  await assertRefused(() => compare(a, unrecorded, { metric: "reward" }), /other weights/);
  assert.equal((await compare(a, await withOwn({ timeout_seconds: 5 }), { metric: "reward" })).difference, 0);
  const { other_metrics, notes } = await compare(a, await withOwn({ module: () => 2 }));
  assert.deepEqual([other_metrics.own, /"own" is not compared/.test(notes[0])], [undefined, true]);
});

test("evaluations with different token limits are compared only if the lower cut nothing off", async () => {
  const isLong = (prompt) => echo(prompt) < "word6";
  const shortOf = (answer) => folderOf(answer, { eval: { max_new_tokens: 8 } });
  const cut = await shortOf((prompt) =>
    isLong(prompt) ? { text: "", tokenCount: 8, finishReason: "length" } : echo(prompt),
  );
  const long = await folderOf((prompt) => ({ text: echo(prompt), tokenCount: isLong(prompt) ? 20 : 5 }));
  await assertRefused(() => compare(long, cut), /max_new_tokens is 8 in .* and 512 in .* cut off 6 of 8 replies/);
  const { total, fixed, notes } = await compare(
    await shortOf((prompt) => (isLong(prompt) ? "No." : echo(prompt))),
    long,
  );
  assert.deepEqual([total, fixed], [8, 6]);
  assert.match(notes[0], /max_new_tokens is 8 in .* and 512 in .* cut off no reply/);
});

test("suites are compared only if the cases that they share have the same checks", async () => {
  const folderWith = async (cases, more) => {
    const out = scratchFolder();
    await runSuite({ cases, subject: { chatModel: answering(() => "yes a") }, ...more }, { out });
    return out;
  };
  const a = await folderWith(letterCases("ab"));
  assert.equal((await compare(a, await folderWith(letterCases("cba"), { system: "Other." }))).total, 2);
  const looser = await folderWith(letterCases("ab").map((each) => ({ ...each, keywords: ["yes", "a"] })));
  await assertRefused(() => compare(a, looser), /the case "b" has other checks/);
  const stricter = await folderWith(letterCases("ab"), { forbidden_keywords: ["yes"] });
  await assertRefused(() => compare(a, stricter), /the case "a" has other checks/);
});
