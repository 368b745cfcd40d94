import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { appendFileSync, existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { dataSettings } from "#dist/data/settings.js";
import { openReview, review } from "#dist/index.js";
import { loadProblems } from "#dist/tasks/load.js";
import { prepareData } from "#dist/tasks/prepare.js";
import { cli, sumRows } from "../helpers/runs.js";
import { fileWith, jsonLines, readLines, scratchFolder } from "../helpers/scratch.js";
import { call } from "../helpers/serving.js";
import { judgedFile } from "../helpers/synth.js";

const prepare = (train, columns) =>
  prepareData(dataSettings.parse({ train, columns, test: sumRows(2) }), { seed: 1, task: "auto" });
const usedIds = ({ train, validation }) => [...train, ...validation].map(({ row }) => row.id).sort();

/** Gives the first problems of `file` these statuses. */
async function reviewed(file, statuses, settings) {
  const opened = await openReview(file, settings);
  const problems = await opened.problems();
  await Promise.all(statuses.map((status, i) => opened.save(problems[i].key, { status, scores: { clarity: 5 - i } })));
  return opened;
}

test("training takes the approved problems, and counts the rest", async () => {
  const file = await judgedFile(6);
  const before = readFileSync(file, "utf8");
  await assert.rejects(prepare(file), /no usable row. 6 rows dropped for awaiting approval in rl-train review/);
  await reviewed(dirname(file), ["approved", "rejected", "needs_revision", "approved", null]);
  assert.equal(readFileSync(file, "utf8"), before);
  const data = await prepare(file);
  assert.deepEqual(usedIds(data), ["synth-1", "synth-4"]);
  assert.match(data.train[0].solution, /^Step 1: \d \+ 2 = \d\nFinal Answer: \d$/);
  const { unreviewed, rejected, needs_revision } = data.report.findings;
  assert.deepEqual([unreviewed, rejected, needs_revision], [2, 1, 1]);
  await assert.rejects(loadProblems(file, "test"), /line 2 is not approved/);
  for (const away of [fileWith("copy.jsonl", before), readLines(file)])
    await assert.rejects(prepare(away), /awaiting approval/);
});

test("a verdict follows its row through the file, and lapses when the row is edited", async () => {
  const file = await judgedFile();
  const opened = await reviewed(file, ["approved", "approved", "approved"]);
  const [first] = await opened.problems();
  const lines = readFileSync(file, "utf8").replace('"1 + 2 = 3"', '"2 + 1 = 3"').split("\n");
  writeFileSync(file, `\uFEFF${lines.reverse().join("\r\n")}`);
  assert.deepEqual(usedIds(await prepare(file)), ["synth-2", "synth-3"]);
  const { id, verdict, judge } = (await opened.problems()).at(-1);
  assert.deepEqual([id, verdict, judge], ["synth-1", null, null]);
  await assert.rejects(opened.save(first.key, { status: "approved" }), /no longer has this problem/);
  appendFileSync(opened.verdictsFile, '{"status": "Approved"}\n');
  await assert.rejects(prepare(file), /verdicts.jsonl line 4: not a verdict/);
});

test("a file of the user's own can be reviewed, whatever its task and columns", async () => {
  const file = fileWith("towns.csv", "id;land;answer\r\na;Norway?;Oslo\r\nb;Peru?;Cusco\r\nc;Mali?;Bamako\r\n");
  const columns = { question: "land" };
  await assert.rejects(openReview(file), /Set columns.question/);
  await reviewed(file, ["approved", "rejected", "approved"], { columns });
  const settings = dataSettings.parse({ train: file, columns, test: [{ land: "Chad?", answer: "N'Djamena" }] });
  assert.deepEqual(usedIds(await prepareData(settings, { seed: 1, task: "auto" })), ["a", "c"]);
});

test("two reviews of one file keep each other's verdicts", async () => {
  const file = await judgedFile();
  const both = [await openReview(file), await openReview(file)];
  await Promise.all((await both[0].problems()).map(({ key }, i) => both[i % 2].save(key, { status: "rejected" })));
  for (const each of both) assert.equal((await each.quality()).review.rejected, 4);
});

test("a rejected row stays out when its file is reached by a link", async () => {
  const file = fileWith("own.csv", "id,question,answer\na,1 + 5?,6\nb,2 + 5?,9\nc,3 + 5?,8\n");
  const link = join(scratchFolder(), "train.csv");
  symlinkSync(file, link);
  await reviewed(file, ["approved", "rejected"]);
  await reviewed(link, [undefined, undefined, "approved"]);
  for (const path of [file, link]) assert.deepEqual(usedIds(await prepare(path)), ["a", "c"]);
});

test("agreement and the approval gate are those worked out by hand", async () => {
  const opened = await reviewed(await judgedFile(5), ["approved", "rejected", "needs_revision", "approved"]);
  const { agreement, gates } = await opened.quality();
  // The judge passes 3 of 4 and the review 2, so chance agrees on half. Its clarity is 4, 2, 4, 4 against 5, 4, 3, 2.
  assert.deepEqual([agreement.problems, agreement.rate, agreement.kappa], [4, 0.75, 0.5]);
  assert.deepEqual(agreement.dimensions.clarity, { bias: 0, gap: 1.5 });
  assert.deepEqual(gates[3], { name: "human_approval", value: 0.5, least: 0.9, passed: false, of: 4 });
});

test("an export stands alone, and has unreviewed problems only if asked", async () => {
  const file = await judgedFile(5);
  const out = join(scratchFolder(), "approved.jsonl");
  await assert.rejects((await openReview(file)).export(out), /No problem .* is approved/);
  const opened = await reviewed(file, ["approved", null, "rejected", "approved"]);
  assert.deepEqual(await opened.export(out), { approved: 2, unreviewed: 0 });
  assert.deepEqual(usedIds(await prepare(out)), ["synth-1", "synth-4"]);
  await assert.rejects(opened.export(file), /exists already/);
  await assert.rejects(opened.export(join(file, "x.jsonl")), /InputError: Cannot write/);

  const more = join(scratchFolder(), "more.jsonl");
  const { stdout } = await cli(["review", file, "--export", more, "--unreviewed"]);
  assert.match(stdout, /2 approved and 1 unreviewed/);
  assert.deepEqual(usedIds(await prepare(more)), ["synth-1", "synth-4", "synth-5"]);
});

test("an export keeps each row's own bytes, but for the mark of a generated one", async () => {
  const own = String.raw`{"id": 9007199254740993, "question":"Caf\u00e9?", "2": 1.50, "1": [1e400, -0], "answer": 2.50}`;
  const marked = '{"id":9007199254740995,"by":"rl-train synth","question":"1 + 1?","answer":2}';
  const expected = `${own}\n${marked.replace('"by":"rl-train synth",', "")}\n`;
  for (const [name, text] of [
    ["lines.jsonl", `\uFEFF${own}\r\n\r\n${marked}`],
    ["list.json", `[\n  ${own},\n  ${marked.replace(",", ",\r\n    ")}\n]`],
    ["nested.json", `{\n"about": {"a": {"b": 1}}, "rows": [${own}, ${marked}]}`],
  ]) {
    const opened = await reviewed(fileWith(name, text), ["approved", "approved"]);
    const [{ id, answer }] = await opened.problems();
    assert.deepEqual([id, answer], ["9007199254740993", "2.50"]);
    const out = join(scratchFolder(), "approved.jsonl");
    await opened.export(out);
    assert.equal(readFileSync(out, "utf8"), expected, name);
  }
});

test("a file whose only verdict is taken back is as an untouched one", async () => {
  const file = fileWith("own.jsonl", jsonLines(sumRows(3)));
  const opened = await reviewed(file, ["rejected"]);
  await assert.rejects(loadProblems(file, "test"), /is not approved/);
  await opened.save((await opened.problems())[0].key, { status: null });
  assert.deepEqual(readLines(opened.verdictsFile)[0].scores, { clarity: 5 });
  assert.equal((await loadProblems(file, "test")).length, 3);
});

test("rows that differ in any part of what is asked, or cannot be read, have a verdict each", async () => {
  const beside = [{ context: "Two cats." }, { context: "Two dogs." }, { system: "Count." }, { choices: ["1", "2"] }];
  const rows = [...beside.map((cells) => ({ question: "How many?", answer: "2", ...cells })), { a: 1 }, { a: 2 }];
  const problems = await (await openReview(fileWith("own.jsonl", jsonLines(rows)))).problems();
  assert.equal(new Set(problems.map(({ key }) => key)).size, 6);
  assert.match(problems[0].question, /Two cats/);
  assert.deepEqual(problems[2].columns, [["system", "Count."]]);
  assert.deepEqual(problems[3].columns, [["choices", '["1","2"]']]);
  assert.match(problems[4].flaw, /no "question" field/);
});

test("an approval reaches no row that adds a context, or has another solution", async () => {
  const asked = { question: "How many?", answer: "2" };
  const worked = { problem: "Half of 1?", solution: "It is $\\boxed{0.5}$." };
  const edited = [
    { ...asked, context: "Three cats." },
    { ...worked, solution: "It is $\\boxed{5}$." },
  ];
  const file = fileWith("own.jsonl", jsonLines([asked, worked, ...edited]));
  const problems = await (await reviewed(file, ["approved", "approved"])).problems();
  assert.deepEqual(
    problems.map(({ verdict }) => verdict?.status),
    ["approved", "approved", undefined, undefined],
  );
});

test("the verdicts that version 1 stored stay with their rows, though more columns are read now", async () => {
  const rows = [
    { id: "a", question: "1 + 5?", answer: "1 + 5 = <<1+5=6>>6\n#### 6" },
    { id: "b", problem: "Half of 1?", solution: "It is $\\boxed{\\frac{1}{2}}$.", answer: "\\frac{1}{2}" },
    { id: "c", system: "Be brief.", question: "2 + 5?", answer: 7 },
    { id: "d", context: "Ann has 3.", question: "And with 5 more?", answer: 8 },
    { id: "e", question: "4 + 5?", final_answer: "9" },
  ];
  // As version 1 wrote them.
  const keys = [
    "d0904e24b8c8ad6fe1b7c84b",
    "066af6ddb31778fcf373317d",
    "3954d66ff8c47fe158ad82b3",
    "713e0123e9f5c33ea7a5f3e9",
    "b468213e77106a9dbfdc8b0e",
  ];
  const file = fileWith("own.jsonl", jsonLines(rows));
  const verdict = { status: "approved", scores: { clarity: 4 }, comment: "Fine.", time: "2027-01-04T16:43:00.000Z" };
  const stored = keys.map((key, i) => ({ id: rows[i].id, ...verdict, key }));
  writeFileSync(`${file}.verdicts.jsonl`, jsonLines(stored));
  const opened = await openReview(file);
  const problems = await opened.problems();
  assert.deepEqual(
    problems.map((each) => each.verdict),
    stored,
  );
  await opened.save(problems[3].key, { status: "rejected" });
  assert.equal(readLines(opened.verdictsFile).length, 5);
  assert.deepEqual(usedIds(await prepare(file)), ["a", "b", "c", "e"]);
});

test("only the page itself, on loopback, can read problems or give verdicts", async (t) => {
  const server = await review(await judgedFile());
  t.after(server.close);
  const { url, verdictsFile } = server;
  assert.match(url, /^http:\/\/127\.0\.0\.1:\d+$/);
  const { key } = (await call(`${url}/view`)).body.problem;
  const put = (body, headers, to = key) => call(`${url}/verdicts/${to}`, { method: "PUT", body, headers });
  const seen = { status: null, scores: {}, comment: "" };
  const changeTo = (parts) => ({ seen, verdict: { ...seen, ...parts } });
  const approve = changeTo({ status: "approved", comment: "Good\n" });
  for (const headers of [
    { host: "rebound.example" },
    { host: "rebound.example", origin: "http://rebound.example" },
    { origin: "https://other.example" },
    { origin: "http://127.0.0.1:1" },
    { origin: "null" },
  ]) {
    assert.equal((await call(`${url}/view`, { headers })).status, 403);
    assert.equal((await put(approve, headers)).status, 403);
  }
  for (const body of ["{", ...[{ status: "fine" }, { scores: { clarity: 6 } }, { key: "x" }].map(changeTo)])
    assert.equal((await put(body)).status, 400);
  assert.equal((await put(approve, {}, "unknown")).status, 410);
  assert.equal((await put(approve, { review: "of-another-file" })).status, 409);
  assert.equal((await put("x".repeat(200_000))).status, 413);
  assert.equal((await call(`${url}/fonts/..%2F..%2Fpackage.json`)).status, 404);
  assert.ok(!existsSync(verdictsFile));

  assert.equal((await put(approve, { origin: url })).status, 200);
  assert.deepEqual((await put(changeTo({ comment: "Blind" }))).body, approve.verdict);
  assert.equal(readLines(verdictsFile)[0].comment, "Good\n");
  assert.equal((await call(`${url}/view`)).body.number, 2);
  assert.match((await call(url)).headers["content-security-policy"], /default-src 'none'.*frame-ancestors 'none'/);
});

const needsRoot = (process.platform !== "linux" || process.geteuid() !== 0) && "only root can act as another account";

test("another account of the machine cannot open the page", { skip: needsRoot }, async (t) => {
  const { url, close } = await review(await judgedFile(1));
  t.after(close);
  const script = `process.setuid(65534); fetch("${url}/view").then(({ status }) => console.log(String(status)))`;
  assert.equal((await promisify(execFile)(process.execPath, ["-e", script])).stdout, "403\n");
  assert.equal((await call(`${url}/view`)).status, 200);
});
