import assert from "node:assert/strict";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { analyze, compare, dryRun, evaluate, evaluateGaia, Fault, GAIA_PROMPT, report, train } from "#dist/index.js";
import { COMMIT, mockHub } from "../../helpers/dataset-hub.js";
import { call, resultsOf, scripted, toolWith } from "../../helpers/episodes.js";
import { assertRefused } from "../../helpers/refusals.js";
import { reportData } from "../../helpers/reports.js";
import { cli, tinyModelFolder, tinyRunConfig } from "../../helpers/runs.js";
import { fileWith, jsonLines, readJson, readLines, scratchFolder } from "../../helpers/scratch.js";

const beside = (path) => fileURLToPath(new URL(path, import.meta.url));
const EXAMPLE = beside("../../../examples/gaia");
const SPLIT = join(EXAMPLE, "2023/validation");
const PARQUET = beside("../../fixtures/gaia/metadata.parquet");
const FILE_SERVER = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-filesystem/dist/index.js"));
const ROWS = readLines(SPLIT, "metadata.jsonl");
const HIDDEN = ROWS.map((row) => ({ ...row, "Final answer": "?" }));
const PLACEHOLDER = { ...ROWS[0], task_id: "0-0-0-0-0", Level: 0 };

/** 3 of 3, 2 of 3 and 2 of 4 are right, and one more is right in part. */
const ANSWERS = ["42.0", "lisbon.", "Quinces", "44", "Thursday, Tuesday", "$3,750", "red", "23;29;31", "112.5", null];
const SUBMITTED = ROWS.map(({ task_id }, i) => ({ task_id, model_answer: ANSWERS[i] }));
const stored = (lines = SUBMITTED) => ({ predictions: fileWith("answers.jsonl", jsonLines(lines)) });

const userText = (messages) => messages.find(({ role }) => role === "user").content;
const indexOf = (messages) => ROWS.findIndex(({ Question }) => userText(messages).startsWith(Question));
function answering(messages) {
  const answer = ANSWERS[indexOf(messages)];
  return answer === null ? "No idea." : `Let me see.\nFINAL ANSWER: ${answer}`;
}
const student = { chatModel: scripted(answering) };

/** A copy of the example's split with other rows and more files. */
function splitWith(rows, files = {}) {
  const dir = join(scratchFolder(), "split");
  cpSync(SPLIT, dir, { recursive: true });
  for (const [name, content] of Object.entries({ "metadata.jsonl": jsonLines(rows), ...files }))
    writeFileSync(join(dir, name), content);
  return dir;
}

/** An evaluation, with its warnings and each question's first messages. */
async function run(subject, choice, settings, out) {
  const [warnings, prompts] = [[], []];
  const reply = (messages, options) => {
    prompts[indexOf(messages)] ??= messages;
    return subject.chatModel.reply(messages, options);
  };
  const result = await evaluateGaia(
    subject.chatModel ? { chatModel: { reply } } : subject,
    { data: EXAMPLE, attachments: scratchFolder(), ...choice },
    settings,
    { out, observer: { warn: (message) => warnings.push(message) } },
  );
  return { ...result, warnings, prompts };
}

function assertScores({ summary: { accuracy, gaia } }) {
  assert.deepEqual([accuracy, gaia.exact_match, gaia.partial_match, gaia.answered], [0.7, 0.7, 0.8, 0.9]);
  assert.deepEqual(
    gaia.levels.map(({ level, correct, total }) => `${level}: ${correct}/${total}`),
    ["1: 3/3", "2: 2/3", "3: 2/4"],
  );
  assert.deepEqual(
    gaia.drop_rates.map(({ from, to, rate }) => `${from}-${to}: ${rate.toFixed(6)}`),
    ["1-2: 0.333333", "2-3: 0.250000"],
  );
}

test("a model is scored by level, and its submission scores the same", async () => {
  const [a, b] = [scratchFolder(), scratchFolder()];
  const played = await run(student, {}, {}, a);
  assertScores(played);
  assert.deepEqual([readJson(a, "summary.json"), readLines(a, "samples.jsonl")], [played.summary, played.samples]);
  assert.deepEqual(readLines(a, "submission.jsonl").slice(-2), [
    { task_id: "example-9", model_answer: "112.5", reasoning_trace: "Let me see.\nFINAL ANSWER: 112.5" },
    { task_id: "example-10", model_answer: "", reasoning_trace: "No idea." },
  ]);
  const again = await run({ predictions: join(a, "submission.jsonl") }, {}, {}, b);
  assertScores(again);
  assert.deepEqual(again.submission, played.submission);
  await assert.rejects(run({ predictions: join(a, "submission.jsonl") }, {}, {}, a), /would be replaced/);
  assert.deepEqual([played.summary.gaia.mean_steps, again.summary.gaia.mean_steps], [1, null]);

  const [{ analysis }] = await analyze(a, { by: ["Level", "file_type"] });
  assert.deepEqual(analysis.causes, { differs: 2, unmarked: 1 });
  assert.deepEqual(
    analysis.by_column.file_type.map(({ value, correct }) => `${value} ${correct}`),
    ["(none) 4", "csv 3", "png 0", "txt 0"],
  );
  const { tests, outcome } = reportData((await report(a)).path);
  assert.deepEqual([tests.policies[0].score, tests.problems.length, tests.breakdown[3][1]], ["70.0%", 10, "50.0%"]);
  assert.match(outcome, /level 2 to 3: 25.0%/);
  const book = await run({ predictions: join(a, "samples.jsonl") }, { scorer: "book" }, {}, b);
  assert.equal(book.summary.gaia.scorer, "book");
  const changed = book.samples.filter(({ correct }, i) => correct !== played.samples[i].correct);
  assert.deepEqual(
    changed.map(({ id, correct }) => `${id} ${correct}`),
    ["example-1 false", "example-5 true", "example-8 false"],
  );
  await assertRefused(() => compare(a, b), /the scorer "official" in one and "book" in another/);
  await run({ predictions: join(a, "samples.jsonl") }, {}, {}, b);
  assert.equal((await compare(a, b, { by: ["level"] })).by_column.level.length, 3);
});

test("every layout and way of saving gives the same result", async () => {
  const parquet = splitWith([], { "metadata.parquet": readFileSync(PARQUET) });
  rmSync(join(parquet, "metadata.jsonl"));
  const retyped = ROWS.map(({ Question, Level, ...row }) => ({ ...row, question: Question, LEVEL: ` ${Level}` }));
  const windows = `\ufeff${jsonLines([PLACEHOLDER, ...retyped]).replaceAll("\n", "\r\n\r\n")}`;
  const places = [join(EXAMPLE, "2023"), SPLIT, PARQUET, parquet, splitWith([], { "metadata.jsonl": windows })];
  for (const data of places) assertScores(await run(stored([PLACEHOLDER, ...SUBMITTED.toReversed()]), { data }));
  assertScores(await run(student, { data: parquet }));
  assertScores(await run({ predictions: ANSWERS.map((answer) => `FINAL ANSWER: ${answer ?? ""}`) }));
});

test("levels and max_samples choose questions, and a missing answer is a wrong one", async () => {
  const { samples, summary } = await run(student, { levels: [1, 3] }, { eval: { max_samples: 4 } });
  assert.deepEqual(
    [samples.map(({ columns }) => columns.level), summary.sampled_from, summary.gaia.drop_rates],
    [[1, 1, 3, 3], 7, []],
  );
  const few = await run(stored(SUBMITTED.slice(3, 4)));
  assert.deepEqual([few.summary.accuracy, few.summary.gaia.drop_rates.map(({ rate }) => rate)], [0.1, [null, 1]]);
  assert.match(few.warnings[0], /9 of 10 questions have no stored answer/);
});

test("the model gets the rules, a copy's path, and the text of a text file", async () => {
  const attachments = scratchFolder();
  const { prompts, warnings } = await run(student, { attachments }, { episode: { max_result_characters: 45 } });
  assert.deepEqual(prompts[0], [
    { role: "system", content: GAIA_PROMPT },
    { role: "user", content: ROWS[0].Question },
  ]);
  const texts = prompts.map(userText);
  assert.match(texts[2], /crates\?\n\nAttached file: .*orchard.csv\nIts content:\nitem,crates\n.*quinces,21$/s);
  assert.match(texts[4], /rota.txt\nIts first 45 of 58 characters:\nMonday.*Noor\nTh$/s);
  const [, copy] = /Attached file: (.*)\nIt is not plain text/.exec(texts[6]);
  assert.ok(copy.startsWith(attachments));
  assert.match(warnings.join(), /1 of 10 questions the model gets only the path.*1 of 10 .* only the start/);

  writeFileSync(copy, "changed by a tool");
  const own = await run(student, { attachments }, { prompt: { system: "Be brief." } });
  assert.deepEqual(readFileSync(copy), readFileSync(join(SPLIT, "tile.png")));
  assert.deepEqual([own.prompts[0][0].content, userText(own.prompts[6])], [`Be brief.\n\n${GAIA_PROMPT}`, texts[6]]);
  const system = "End with FINAL ANSWER: and the answer.";
  assert.equal((await run(student, {}, { prompt: { system } })).prompts[0][0].content, system);
});

test("the MCP project's file server reads an attachment, in a folder without the answers", async () => {
  const attachments = join(scratchFolder(), "new");
  const reader = scripted(
    (messages) => call("files_read_text_file", { path: /Attached file: (.*)/.exec(userText(messages))[1] }),
    (messages) => call("calculator", { expression: messages.at(-1).content.match(/\d+/g).join("+") }),
    (messages) => `FINAL ANSWER: ${messages.at(-1).content}`,
  );
  const settings = {
    tools: ["calculator"],
    mcpServers: { files: { command: process.execPath, args: [FILE_SERVER, attachments] } },
  };
  const { samples, summary, submission } = await run(
    { chatModel: reader },
    { attachments, data: splitWith([ROWS[3]]) },
    settings,
  );
  assert.deepEqual(resultsOf(samples[0]), [readFileSync(join(SPLIT, "orchard.csv"), "utf8"), "44"]);
  assert.deepEqual([summary.accuracy, summary.gaia.mean_steps, summary.episodes.mean_tool_calls], [1, 3, 2]);
  assert.match(submission[0].reasoning_trace, /files_read_text_file.*tool: 44\n\nassistant: FINAL ANSWER: 44$/s);
  assert.match(readdirSync(attachments, { recursive: true }).join(), /^\w+,\w+\/orchard.csv$/);
});

test("episodes can take turns at the tools, and a fault is in no score but in the submission", async () => {
  const order = [];
  const tool = toolWith(async (_, { row }) => {
    order.push(row.task_id);
    await setImmediate();
    if (row.attachment?.endsWith(".png")) throw new Fault("The viewer is down");
    return "ok";
  });
  const chatModel = scripted(call("t"), call("t"), answering);
  const out = scratchFolder();
  const { summary, submission, warnings } = await run({ chatModel }, { episodesAtOnce: 1 }, { tools: [tool] }, out);
  assert.match(reportData((await report(out)).path).outcome, /faults counted as wrong.*: 70.0%/);
  assert.deepEqual(order.slice(0, 4), ["example-1", "example-1", "example-2", "example-2"]);
  const { exact_match, total, mean_steps_when_right } = summary.gaia;
  assert.deepEqual([exact_match, total, mean_steps_when_right, submission[6].model_answer], [7 / 9, 10, 3, ""]);
  assert.match(warnings.join(), /1 of 10 episodes met a fault/);

  let asked = 0;
  const broken = { chatModel: scripted(() => Promise.reject(new Error(`down ${++asked}`))) };
  await assert.rejects(run(broken, { episodesAtOnce: 1 }, { tools: [tool] }), /down 1/);
  await setImmediate();
  assert.equal(asked, 1);
});

test("a judge in the settings scores the same replies", async () => {
  const chatModel = scripted(JSON.stringify({ reason: "Clear.", score: 5 }));
  const rewards = [{ type: "gaia" }, { type: "judge", criteria: ["coherence"], judge: { chatModel } }];
  const out = scratchFolder();
  const { summary } = await evaluateGaia(
    student,
    { data: EXAMPLE, attachments: scratchFolder() },
    { rewards },
    { out },
  );
  assert.deepEqual(summary.reward_terms, { gaia: 0.7, judge: 1 });
  const { problems, calls } = reportData((await report(out)).path).tests;
  const verdict = { headline: "judge: 5.00 of 5", reasons: "coherence 5.00: Clear." };
  assert.deepEqual(problems[0].replies[0].verdicts, [verdict]);
  assert.match(calls[0], /on 10 of 10:\n {2}Score: 5.00 of 5.*\n {2}10 calls/);
});

test("the keywords and length rewards read played and stored replies", async () => {
  const rewards = [
    { type: "keywords", keywords: ["final answer"] },
    { type: "length", max: 1000 },
  ];
  const { summary, submission } = await run(student, {}, { rewards });
  assert.deepEqual(summary.reward_terms, { keywords: 0.9, length: 1 });
  assert.deepEqual((await run(stored(submission), {}, { rewards })).summary.reward_terms, summary.reward_terms);
});

test("a config needs no model where an option says what answers", async () => {
  const config = fileWith("rewards.json", JSON.stringify({ rewards: [{ type: "gaia", weight: 2 }] }));
  const out = scratchFolder();
  const options = ["--data", EXAMPLE, "--config", config, "--predictions", stored().predictions, "--out", out];
  await cli(["eval", "--task", "gaia", ...options]);
  assert.equal(readJson(out, "summary.json").mean_reward, 1.4);
});

test("hidden answers give a submission and no score", async () => {
  const data = scratchFolder();
  cpSync(EXAMPLE, data, { recursive: true });
  cpSync(splitWith([PLACEHOLDER, ...HIDDEN]), join(data, "2023/test"), { recursive: true });
  const out = scratchFolder();
  const { summary, samples, warnings } = await run(student, { data, split: "test" }, {}, out);
  const { score, accuracy, mean_reward, gaia } = summary;
  assert.deepEqual([score, accuracy, mean_reward, gaia.exact_match, gaia.answered], [null, null, null, null, 0.9]);
  assert.ok(samples.every(({ answer, correct, reward }) => [answer, correct, reward].every((it) => it === null)));
  assert.deepEqual([warnings.length, gaia.drop_rates], [1, []]);
  assert.equal(reportData((await report(out)).path).tests.policies[0].score, "-");
  assertScores(await run({ predictions: join(out, "submission.jsonl") }, { data }));
});

test("the hub gives a token's holder only the files that are needed, once", async (t) => {
  const files = Object.fromEntries(
    readdirSync(SPLIT).map((name) => [`2023/validation/${name}`, readFileSync(join(SPLIT, name))]),
  );
  delete files["2023/validation/metadata.jsonl"];
  files["2023/validation/metadata.parquet"] = readFileSync(PARQUET);
  files["2023/test/metadata.jsonl"] = jsonLines(HIDDEN.slice(0, 3));
  const hub = await mockHub(t, files, { name: "gaia-benchmark/GAIA" });
  const fetched = () => hub.requests.flatMap(({ url }) => url.split(`/resolve/${COMMIT}/2023/`)[1] ?? []);
  const data = undefined;
  await run(student, { data, levels: [1] });
  assert.deepEqual(fetched(), ["validation/metadata.parquet", "validation/orchard.csv"]);
  delete process.env.HF_TOKEN;
  await assertRefused(() => run(student, { data }), /rota.txt.*Accept its terms.*HF_TOKEN/);
  process.env.HF_TOKEN = "made-up";
  assertScores(await run(student, { data }));
  await assertRefused(() => run(student, { data: "gaia-benchmark/GAIA#test" }), /"orchard.csv" is not inside/);
  await assertRefused(() => run(student, { data: "gaia-benchmark/GAIA#train" }), /no metadata.jsonl .* 2023\/train/);
  await assertRefused(() => run(student, { data: "gaia-benchmark/GAIA:2023_all" }), /the options split and levels/);

  const before = hub.requests.length;
  assertScores(await run(student, { data }));
  assertScores(await run(student, { data: join(hub.repo, "snapshots", COMMIT) }));
  assert.equal(hub.requests.length, before);
});

test("an attachment must be a real file inside the folder", async () => {
  const outside = fileWith("outside.txt", "elsewhere");
  const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n";
  const cases = [
    ...["../near.txt", outside, "link.txt", "absent.txt", "folder", "."].map((name) => [name, /is not inside/]),
    ["metadata.jsonl", /would hold the answers/],
    ["large.xlsx", /Git LFS pointer/],
  ];
  for (const [file_name, pattern] of cases) {
    const data = splitWith([{ ...ROWS[0], file_name }], { "../near.txt": "elsewhere", "large.xlsx": pointer });
    symlinkSync(outside, join(data, "link.txt"));
    mkdirSync(join(data, "folder"));
    await assertRefused(() => run(student, { data }), new RegExp(`line 1: its file.*${pattern.source}`));
  }
});

test("bad input is refused by name, and nothing is overwritten", async () => {
  const second = (changes) => ({ data: splitWith([ROWS[0], { ...ROWS[1], ...changes }]) });
  const cases = [
    [student, second({ Level: "hard" }), /line 2: "Level" is "hard"/],
    [student, second({ Question: " " }), /line 2: "Question" is empty/],
    [student, second({ task_id: undefined }), /line 2: no "task_id" field/],
    [student, second({ task_id: "example-1" }), /line 2: its task_id is that of an earlier row/],
    [student, second({ "Final answer": "?" }), /line 2 has no "Final answer", and other rows have/],
    [student, second({ "Final answer": ["a"] }), /line 2: "Final answer" is neither text nor a number/],
    [student, { ...second({}), levels: [3] }, /no question of level 3/],
    [student, { data: splitWith([PLACEHOLDER]) }, /has no questions/],
    [student, { data: scratchFolder() }, /has no metadata.jsonl or metadata.parquet/],
    [student, { data: join(scratchFolder(), "absent") }, /does not exist/],
    [student, { split: "test" }, /in 2023\/test/],
    [student, { data: SPLIT, split: "test" }, /not in a folder "test"/],
    [student, { level: [1] }, /unknown key "level". Did you mean "levels"/],
    [stored([{ task_id: "other", model_answer: "1" }]), {}, /line 1: no problem has the id "other"/],
    [stored([SUBMITTED[0], SUBMITTED[0]]), {}, /line 2: .* also in an earlier line/],
    [stored([{ task_id: "example-1", answer: "1" }]), {}, /line 1: no "model_answer" field/],
    [stored([SUBMITTED[0]]), { levels: [2] }, /answers none of the 3/],
    [stored([]), {}, /predictions is 0, and of problems 10/],
  ];
  for (const [subject, choice, pattern] of cases) await assertRefused(() => run(subject, choice), pattern);
  await assertRefused(() => run(student, {}, { rewards: [{ type: "step" }] }), /step reward needs the math task/);
  const out = join(fileWith("submission.jsonl", "mine"), "..");
  await assertRefused(() => run(student, {}, {}, out), /submission.jsonl exists and is not from/);
  assert.deepEqual(readdirSync(out), ["submission.jsonl"]);
});

test("the gaia reward chooses the task, and a run trains on it", async () => {
  const rows = Array.from({ length: 12 }, (_, n) => ({ question: `${n}?`, answer: "b, a" }));
  const rewardsOf = async (reward) => {
    const predictions = ["FINAL ANSWER: B;A", "FINAL ANSWER: a, b", "b, a"];
    const settings = { data: { test: rows.slice(0, 3) }, rewards: [{ type: "gaia", ...reward }] };
    return (await evaluate({ predictions }, settings)).samples.map(({ reward }) => reward);
  };
  assert.deepEqual(await rewardsOf({}), [1, 0, 0]);
  assert.deepEqual(await rewardsOf({ partial_credit: 0.25 }), [1, 0.25, 0]);
  assert.deepEqual(await rewardsOf({ scorer: "book" }), [0, 1, 0]);
  const own = { test: join(SPLIT, "metadata.jsonl"), columns: { answer: "Final answer" } };
  await assertRefused(() => evaluate(student, { task: "gaia", data: own }), /line 3: .*"file_name" is sent only by/);

  const config = tinyRunConfig({
    data: { train: rows, test: null, validation_samples: 1 },
    prompt: { system: "FINAL ANSWER:" },
    rewards: [{ type: "gaia" }],
    lora: { rank: 16, target_modules: ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"] },
    sft: { max_steps: 60, batch_size: 1, eval_steps: null },
    grpo: { max_steps: 1, max_new_tokens: 32, temperature: 0.2, learning_rate: 1e-5 },
    eval: { max_new_tokens: 32 },
    threads: 1,
  });
  assert.match((await dryRun(config)).example.parts.at(-1).text, /^FINAL ANSWER: b, a/);
  const results = await train(config);
  assert.deepEqual([results.test.base.accuracy, results.test.grpo.reward_terms], [0, { gaia: 1 }]);
  assert.ok(readLines(config.output_dir, "metrics.jsonl").at(-1).reward > 0);
  assert.ok(existsSync(join(config.output_dir, "report.html")));
});

test("the command scores stored answers, and runs a local model with a config's tools", async () => {
  const command = (...args) => cli(["eval", "--task", "gaia", "--out", scratchFolder(), ...args]);
  const { stdout } = await command("--data", EXAMPLE, "--predictions", stored().predictions);
  assert.match(stdout, /^2 +66.7% +20.8% to 93.9% +100.0% +100.0% +- +3$/m);
  assert.match(stdout, /Drop from level 1 to 2: 33.3%.\nDrop from level 2 to 3: 25.0%/);

  const config = { model: { base_model: tinyModelFolder }, tools: ["calculator"], prompt: { system: "FINAL ANSWER:" } };
  const local = await command(
    ...["--data", splitWith(HIDDEN), "--config", fileWith("tools.json", JSON.stringify(config)), "--level", "1"],
    ...["--attachments", scratchFolder(), "--episodes-at-once", "2", "--max-new-tokens", "4", "--device", "cpu"],
  );
  assert.match(local.stdout, /^all +- +- +- +0.0% +1.0 +3\n\nThe answers are hidden/m, local.stderr);
});
