import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { InputError, openReview, RequestFailed, synth } from "#dist/index.js";
import { cli, EXECUTABLE, tinyModelFolder } from "../helpers/runs.js";
import { fileWith, jsonLines, readJson, readLines, scratchFolder } from "../helpers/scratch.js";
import { never, scriptedServer, tinyServer, until } from "../helpers/serving.js";
import {
  judgeOf,
  judgeSum,
  REFERENCES,
  scripted,
  solveSum,
  sumDraft,
  synthSettings,
  writerOf,
} from "../helpers/synth.js";

const textOf = (...path) => readFileSync(join(...path), "utf8");
const idsOf = (file) => readLines(file).map(({ id }) => id);
const refusal = (pattern) => (error) => error instanceof InputError && pattern.test(error.message);

test("each bad attempt is dropped for its cause, until enough are kept", async () => {
  const avoided = sumDraft(900).problem;
  const writer = writerOf([
    sumDraft(1),
    "Here is a nice problem.",
    { text: '{"problem": "A', finishReason: "length" },
    { ...sumDraft(4), answer: 6.5 },
    { ...sumDraft(5), solution: "5 + 3 = 7" },
    { ...sumDraft(6), problem: REFERENCES[0].question.replace("Mia", "Zoe").replace("12", "30") },
    { ...sumDraft(7), problem: sumDraft(1).problem.replace("add 1", "add 7") },
    { ...sumDraft(8), solution: "8 + 3 = 11", answer: 11 },
    sumDraft(900),
  ]);
  const settings = synthSettings({ writer: writer.subject, count: 3, avoid: [[{ question: avoided }]] });
  const summary = await synth(settings);
  assert.deepEqual(idsOf(summary.file), ["synth-1", "synth-10", "synth-11"]);
  assert.deepEqual(
    readLines(settings.out, "dropped.jsonl").map(({ reason, copy, solved }) => [reason, copy?.of ?? solved].join()),
    [
      ...["unreadable,", "cut_off,", "bad_answer,", "inconsistent,", "copy_of_reference,reference row 1"],
      ...["copy_of_generated,synth-1", "unconfirmed,10,10", "copy_of_reference,avoid row 1"],
    ],
  );
  assert.deepEqual([summary.attempts, summary.dropped.copy_of_reference], [11, 2]);
  assert.deepEqual(readJson(settings.out, "summary.json"), summary);
});

test("the solver sees only the question, and a majority of finished solutions must agree", async () => {
  const wrong = "Final Answer: 0";
  const scripts = [
    [null, wrong, null],
    [null, wrong, wrong],
    [{ text: "Final Answer: 5", finishReason: "length" }, "Final Answer: 5 or 6"],
    [null, null],
  ];
  const solver = scripted((messages, { key: [, , n, i] }) => scripts[n - 1][i] ?? solveSum(messages[1].content));
  const { file, dropped } = await synth(synthSettings({ solver: solver.subject, max_attempts: 4 }));
  assert.deepEqual(
    readLines(file).map(({ solved }) => solved),
    [
      [3, 0, 3],
      [6, 6],
    ],
  );
  assert.equal(dropped.unconfirmed, 2);
  assert.equal(solver.calls.length, scripts.flat().length);
  for (const { messages, options } of solver.calls) {
    assert.deepEqual(messages.slice(1), [{ role: "user", content: sumDraft(options.key[2]).problem }]);
    assert.ok(options.temperature > 0);
  }
});

test("AIME references give problems with LaTeX intact and answers from 0 to 999", async () => {
  const reference = fileWith(
    "aime.csv",
    '\uFEFFID,Problem,Answer\r\n1,"Find the least $n$ with $\\binom{n}{2} > 500$.",033\r\n' +
      '2,"Let $x = \\sqrt{49}$. What is $x^2$?",49\r\n3,"Either $a$ or $b$.",080 or 081\r\n',
  );
  const problem = String.raw`Let $x \neq 0$ and $\frac{x}{3} \times 2 = 28$. Find $x$.`;
  const solution = String.raw`So $x = \frac{84}{2} = \boxed{42}$.`;
  const raw = `{"problem": "${problem}", "solution": "${solution}", "answer": 042, "topic": "Algebra"}`;
  const [writer, warnings] = [writerOf([sumDraft(998), raw]), []];
  const judge = scripted(() => '{"reason": "Fine.", "score": 4, "winner": "tie"}');
  const subjects = { writer: writer.subject, solver: scripted(() => "\\boxed{042}").subject, judge: judge.subject };
  const observer = { warn: (message) => warnings.push(message) };
  const { file, style, dropped } = await synth(synthSettings({ ...subjects, reference, count: 1 }), { observer });
  assert.deepEqual([style, dropped.bad_answer], ["aime", 1]);
  const [row] = readLines(file);
  assert.deepEqual([row.question, row.solution, row.answer, row.topic], [problem, solution, 42, "algebra"]);
  assert.match(warnings.join(), /1 references are left out \(such as .*aime.csv line 4/);
  assert.match(JSON.stringify(writer.calls[0].messages), /0 to 999.*Its answer: 33/);
  const contests = judge.calls.map(({ messages }) => messages[1].content).filter((text) => text.includes("answer_A"));
  assert.equal(contests.length, 2);
  for (const text of contests) assert.doesNotMatch(text, /Solution/, "the references have none");
});

test("scores, rates, topics and gates are those worked out by hand", async () => {
  const scores = { 1: [5, 5, 4, 4], 2: [4, 4, 3, 3], 3: [3, 3, 3, 4], 4: [5, 5, 5, 5], 5: [5, 5, "high", 5] };
  const order = ["correctness", "clarity", "difficulty match", "completeness"];
  const judge = judgeOf(
    (n, criterion) => scores[n][order.indexOf(criterion)],
    (n) => [true, false, null, true, true][n - 1],
  );
  const settings = synthSettings({ count: 5, topics: ["odd", "even"], judge: judge.subject });
  const summary = await synth(settings);
  const { win_interval, ...rates } = summary.judge;
  assert.deepEqual(rates, {
    ...{ scored: 4, errors: { scores: 1, comparisons: 0 }, mean_score: 4.0625, pass_rate: 0.75, excellent_rate: 0.5 },
    dimensions: { correctness: 4.25, clarity: 4.25, difficulty_match: 3.75, completeness: 4 },
    ...{ compared: 5, win_rate: 0.6, loss_rate: 0.2, tie_rate: 0.2 },
  });
  assert.deepEqual(summary.topics, [
    { topic: "odd", problems: 3, mean_score: 3.875, approved: 0 },
    { topic: "even", problems: 2, mean_score: 4.25, approved: 0 },
  ]);
  assert.deepEqual(
    summary.gates.map(({ name, least, passed }) => `${name} ${least} ${passed}`),
    ["mean_score 4 true", "pass_rate 0.8 false", "win_rate 0.45 true", "human_approval 0.9 null"],
  );
  const sides = judge.calls.flatMap(({ messages }) => [...messages[1].content.matchAll(/<answer_.>\n([^<]*)\n</g)]);
  assert.equal(sides.length, 20);
  for (const [, side] of sides) assert.match(side, /^Problem: .+\n\nSolution:\n(?!Step)[^#&]+\n\nAnswer: \d+$/);

  scores[5][2] = 5;
  judge.calls.length = 0;
  assert.equal((await synth(settings)).judge.scored, 5);
  assert.equal(judge.calls.length, order.length, "only the scores that failed are asked for again");
});

test("a run that fails at any call goes on to the same file, and pays for no reply twice", async () => {
  const replies = [sumDraft(1), "No.", sumDraft(1), { ...sumDraft(4), solution: "4 + 3 = 7", answer: 7 }];
  async function run(out, failAt) {
    const answered = [];
    const writer = writerOf(replies).subject.chatModel;
    const { subject } = scripted(async (messages, options) => {
      // Later attempts answer first.
      for (let i = options.key[2]; i < 8; i++) await setImmediate();
      if (answered.length === failAt) throw new Error("The line went dead.");
      answered.push(options.key.join());
      return options.key[1] === "write" ? writer.reply(messages, options) : solveSum(messages[1].content);
    });
    const result = synth(synthSettings({ writer: subject, solver: undefined, out, count: 3 }));
    await (failAt === undefined ? result : assert.rejects(result, /went dead/));
    return answered;
  }
  const whole = scratchFolder();
  await run(whole);
  for (const failAt of [0, 2, 5, 9]) {
    const out = scratchFolder();
    const before = await run(out, failAt);
    appendFileSync(join(out, "journal.jsonl"), '{"key": "write 9", "val');
    const all = [...before, ...(await run(out))];
    assert.equal(new Set(all).size, all.length);
    for (const name of ["problems.jsonl", "dropped.jsonl"]) assert.equal(textOf(out, name), textOf(whole, name));
  }
});

test("a larger count adds problems and keeps the verdicts, and nothing of the user's is written over", async () => {
  const settings = synthSettings({ count: 2 });
  const { file } = await synth(settings);
  const opened = await openReview(file);
  await opened.save((await opened.problems())[1].key, { status: "approved" });
  assert.equal((await synth({ ...settings, count: 3 })).review.approved, 1);
  assert.equal((await synth({ ...settings, count: 1, max_attempts: 1 })).problems, 3);

  await assert.rejects(synth({ ...settings, seed: 1 }), refusal(/another "seed" \(42\)/));
  await assert.rejects(synth({ ...settings, reference: REFERENCES.slice(1) }), refusal(/another "reference"/));
  const edited = textOf(file).replace("add 1", "sum 1");
  writeFileSync(file, edited);
  await assert.rejects(synth(settings), refusal(/has been edited/));
  assert.equal(textOf(file), edited);
  const own = fileWith("summary.json", "{}");
  await assert.rejects(synth({ ...settings, out: join(own, "..") }), refusal(/not from a run of synth/));
  await assert.rejects(synth({ ...settings, out: own }), refusal(/Cannot write to the folder/));
});

test("a problem that is written anew is solved and judged anew", async () => {
  const settings = synthSettings({ count: 1, judge: judgeOf((n) => (n === 1 ? 5 : 2)).subject });
  await synth(settings);
  const others = readLines(settings.out, "journal.jsonl").filter(({ key }) => key !== "write 1");
  writeFileSync(join(settings.out, "journal.jsonl"), jsonLines(others));
  const { file, judge } = await synth({ ...settings, writer: writerOf([sumDraft(50)]).subject });
  assert.deepEqual([readLines(file)[0].solved, judge.mean_score], [[52, 52], 2]);
});

test("another model at one address is neither the writer nor the judge that was there", async (t) => {
  const start = (name, port, score) => {
    const script = (prompt) =>
      /You (grade|compare)/.test(prompt) ? judgeSum(prompt, () => score) : JSON.stringify(sumDraft(1));
    return scriptedServer(t, script, { name, port, context: 8192 });
  };
  const first = await start("small", 0, 5);
  const settings = synthSettings({ writer: { endpoint: first.url }, judge: { endpoint: first.url }, count: 1 });
  await synth(settings);
  await first.close();
  await start("large", Number(new URL(first.url).port), 2);
  assert.equal((await synth(settings)).judge.mean_score, 2);
  await assert.rejects(synth({ ...settings, count: 2 }), refusal(/another "writer" \("small"\)/));
});

test("what is to be avoided may have the reference's columns, or the usual ones", async () => {
  const renamed = (rows) => rows.map(({ question, answer }) => ({ task: question, answer }));
  const [one, two] = [1, 2].map((n) => [{ question: sumDraft(n).problem, answer: 1 }]);
  const changes = { reference: renamed(REFERENCES), columns: { question: "task" }, avoid: [renamed(one), two] };
  assert.deepEqual(idsOf((await synth(synthSettings({ ...changes, count: 1 }))).file), ["synth-3"]);
});

test("a signal stops a run, whose folder no second run can take meanwhile", async () => {
  const stop = new AbortController();
  const writer = scripted(async () => once(stop.signal, "abort").then(() => JSON.stringify(sumDraft(1))));
  const settings = synthSettings({ writer: writer.subject });
  const running = synth(settings, { signal: stop.signal });
  await until(() => writer.calls.length > 0);
  await assert.rejects(synth(settings), refusal(/Another process/));
  stop.abort(new Error("Enough."));
  await assert.rejects(running, /Enough/);
  assert.ok(!existsSync(join(settings.out, "problems.jsonl")));
});

test("bad input is refused before any model is asked", async () => {
  const writer = writerOf();
  for (const [changes, pattern] of [
    [{ cuont: 3 }, /Did you mean "count"/],
    [{ count: 0 }, /count/],
    [{ solver: { endpont: "x" } }, /The solver/],
    [{ judge: { endpoint: "nowhere" } }, /must be a URL/],
    [{ reference: [{ question: "The capital of Norway?", answer: "Oslo" }] }, /reference row 1: a reference needs/],
    [{ reference: [{ task: "1 + 1?", answer: 2 }] }, /Set columns.question/],
    [{ reference: "missing.jsonl" }, /does not exist/],
  ]) {
    const settings = synthSettings({ writer: writer.subject, ...changes });
    await assert.rejects(synth(settings), refusal(pattern));
    assert.ok(!existsSync(settings.out));
  }
  assert.equal(writer.calls.length, 0);
});

test("a real model writes, locally or served, and judges from its probabilities", async (t) => {
  const reference = [{ question: "1 + 2?", answer: "1 + 2 = 3\n#### 3" }];
  const small = { reference, count: 1, max_attempts: 2, max_new_tokens: 8, device: "cpu", threads: 1 };
  const { url } = await tinyServer(t);
  for (const writer of [{ model: tinyModelFolder }, { endpoint: url }]) {
    const { problems, dropped } = await synth(synthSettings({ ...small, writer, solver: { model: tinyModelFolder } }));
    assert.deepEqual([problems, dropped.cut_off + dropped.unreadable], [0, 2]);
  }
  const begun = synthSettings({ ...small, writer: { model: tinyModelFolder } });
  await synth(begun);
  await assert.rejects(synth({ ...begun, precision: "fp32" }), refusal(/another "precision"/));
  const long = synthSettings({ ...small, writer: { model: tinyModelFolder }, max_new_tokens: 10 ** 6 });
  await assert.rejects(synth(long), refusal(/Lower max_new_tokens/));
  const { judge } = await synth(synthSettings({ ...small, judge: { model: tinyModelFolder, max_new_tokens: 2 } }));
  assert.deepEqual([judge.scored, judge.compared], [1, 1]);
});

test("the command, killed against rl-train serve, goes on, judges and reports", async (t) => {
  let [written, hangsFrom] = [0, 3];
  const script = (prompt) => {
    if (/You (grade|compare)/.test(prompt)) return judgeSum(prompt);
    if (!prompt.includes("Write a new")) return solveSum(prompt);
    return ++written >= hangsFrom ? never() : JSON.stringify(sumDraft(written));
  };
  const { url } = await scriptedServer(t, script, { context: 8192 });
  const out = join(scratchFolder(), "new");
  const reference = fileWith("reference.jsonl", jsonLines(REFERENCES));
  const args = ["synth", "--endpoint", url, "--reference", reference, "--out", out, "--count", "3"];
  const child = spawn(process.execPath, [EXECUTABLE, ...args]);
  t.after(() => child.kill("SIGKILL"));
  await until(() => written === 3 && readLines(out, "journal.jsonl").length === 8);
  child.kill("SIGKILL");
  await once(child, "close");

  hangsFrom = Infinity;
  const { code, stdout, stderr } = await cli(args);
  assert.equal(code, 0, stderr);
  assert.equal(written, 4, "only the reply that was under way is asked for again");
  assert.match(stderr, /Going on in .* which has 6 replies[\s\S]*judging its own/);
  assert.match(stdout, /^Kept 3 of 3 attempts[\s\S]*Win rate +100.0% +45.0% +met\nHuman approval .* open/);
});

test("a request that is refused for good costs one attempt, and one that may pass stops the run", async () => {
  const failing = (error) =>
    scripted((_, { key: [, , n] }) => (n === 2 ? Promise.reject(error) : JSON.stringify(sumDraft(n)))).subject;
  const settings = synthSettings({ writer: failing(new RequestFailed("It is down.", true, 503)) });
  await assert.rejects(synth(settings), /It is down/);
  const { problems, dropped } = await synth({
    ...settings,
    writer: failing(new RequestFailed("Filtered.", false, 200)),
  });
  assert.deepEqual([problems, dropped.refused], [4, 1]);
  assert.deepEqual(readLines(settings.out, "dropped.jsonl"), [
    { id: "synth-2", reason: "refused", reply: "Filtered." },
  ]);
});
