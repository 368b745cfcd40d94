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
import { fileWith, readLines, scratchFolder } from "../helpers/scratch.js";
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

test("only the page itself, on loopback, can read problems or give verdicts", async (t) => {
  const server = await review(await judgedFile());
  t.after(server.close);
  const { url, verdictsFile } = server;
  assert.match(url, /^http:\/\/127\.0\.0\.1:\d+$/);
  const { key } = (await call(`${url}/view`)).body.problem;
  const put = (body, headers, to = key) => call(`${url}/verdicts/${to}`, { method: "PUT", body, headers });
  const approve = { status: "approved" };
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
  for (const body of ["{", { status: "fine" }, { ...approve, scores: { clarity: 6 } }, { ...approve, key: "x" }])
    assert.equal((await put(body)).status, 400);
  assert.equal((await put(approve, {}, "unknown")).status, 400);
  assert.equal((await put("x".repeat(200_000))).status, 413);
  assert.equal((await call(`${url}/fonts/..%2F..%2Fpackage.json`)).status, 404);
  assert.ok(!existsSync(verdictsFile));

  assert.equal((await put({ ...approve, comment: "Good\n" }, { origin: url })).status, 204);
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
