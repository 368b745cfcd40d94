/** What a suite reads and writes. */
import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { analyze, compare, runSuite } from "#dist/index.js";
import { assertRefused } from "../../helpers/refusals.js";
import { fileWith, jsonLines, readJson, scratchFolder } from "../../helpers/scratch.js";
import { answering, letterCases } from "../../helpers/suites.js";

const casesIn = async (file, predictions) => (await runSuite(file, { subject: { predictions } })).result.cases;

test("JSON, YAML and TypeScript give the same suite, with a BOM and CRLF too", async () => {
  const written = {
    length: { max: 9 },
    cases: [{ name: "007", prompt: "版本？", keywords: ["3.10", "true"], tags: "v" }],
  };
  const expected = await casesIn(written, ["3.1, true"]);
  assert.deepEqual(expected[0].missing_keywords, ["3.10"]);
  for (const [name, text] of Object.entries({
    "s.JSON": `// A comment\n${JSON.stringify(written, null, 1)}`,
    "s.yml":
      "length: {max: 9}\ncases:\n  - name: 007 # Bond\n    system: null\n    prompt: 版本？\n    keywords: [3.10, true]\n    tags: v\n",
    "list.yaml":
      "- <<: {tags: v, length: {max: 9}}\n  name: 007\n  prompt: |\n    版本？\n  keywords:\n  - 3.10\n  - true\n",
    "s.ts": `import type { Suite } from "rl-train";\nexport default ${JSON.stringify(written)} satisfies Suite;\n`,
  })) {
    assert.deepEqual(await casesIn(fileWith(name, `\uFEFF${text.replaceAll("\n", "\r\n")}`), ["3.1, true"]), expected);
  }
});

test("a file that cannot be read says where", async () => {
  for (const [name, text, message] of [
    ["s.yaml", "cases:\n  - prompt: Note: this\n    answer: a\n", /s\.yaml, line 2: not valid YAML/],
    ["s.yaml", "cases:\n  - prompt: a\n    prompt: b\n", /line 3: not valid YAML/],
    ["s.yaml", "cases:\n  - prompt: !important word\n", /line 2: not valid YAML/],
    ["s.yaml", "- prompt: Who is #1?\n  answer: a\n", /line 1: in "prompt", a # starts a comment/],
    ["s.yaml", "- prompt: a\n  forbidden_keywords: #ad\n", /line 2: in "forbidden_keywords", a # starts/],
    ["s.yaml", "- prompt: a\n  length:\n  answer: a\n", /line 2: in "length", it has no value/],
    ["s.yaml", "- prompt: a\n  forbidden_keywords: [密码，账号]\n", /only a plain comma/],
    ["s.yaml", "- prompt: a\n  forbidden_keywords: [$1,000]\n", /parts a number in two/],
    ["s.yaml", "- prompt: a\n  forbidden_keywords: |\n    b\n    c\n", /another separator/],
    ["s.json", '[{"prompt": "a", "answer": "b",\n"answer": "x"}]', /line 2: "0.answer" is there twice/],
    ["s.yaml", "cases: *absent\n", /not valid YAML/],
    ["s.yaml", "", /holds no suite/],
    ["s.yaml", `#${"x".repeat(1e7)}`, /over YAML's limit/],
    ["s.json", '{\n"cases": [}', /line 2: not valid JSON/],
    ["s.ts", "throw new Error('No.');", /does not load: No\./],
    ["s.csv", "prompt\nq\n", /is not a suite/],
  ]) {
    await assertRefused(() => casesIn(fileWith(name, text), ["x"]), message);
  }
});

test("stored answers go by name or by order, and a file's paths start at the file", async () => {
  const file = fileWith("s.json", JSON.stringify({ cases: letterCases("ab"), subject: { predictions: "p.jsonl" } }));
  const statuses = async (...lines) => {
    writeFileSync(join(dirname(file), "p.jsonl"), jsonLines(lines));
    return (await runSuite(file)).result.cases.map(({ status }) => status).join();
  };
  const completion = "yes b";
  assert.equal(await statuses({ completion }, { completion }), "failed,passed");
  assert.equal(await statuses({ completion, id: "b" }, { completion, id: "gone" }), "error,passed");
  assert.equal(await statuses({ completion }, { completion, finish_reason: "length" }), "failed,failed");
  const [accented] = await casesIn(
    { cases: [{ name: "café noir", prompt: "q", answer: "a" }] },
    { "cafe\u0301  noir": "a" },
  );
  assert.equal(accented.status, "passed");
  await assertRefused(() => statuses({ completion }), /predictions is 1, and of problems 2/);
  await assertRefused(
    () => statuses({ completion, id: "b" }, { completion, id: "b" }),
    /line 2: "b" is also in an earlier line/,
  );
  await assertRefused(() => statuses({ completion, id: "b" }, { completion }), /line 2 lacks the id/);
  await assertRefused(() => statuses({ completion, id: 1 }), /no problem has the id "1"/);
});

test("analyze and compare work on a suite's folder, and its samples can be scored again", async () => {
  const cases = letterCases("abc").map((each) => ({ ...each, tags: each.name === "a" ? "first" : "rest" }));
  const length = { max: 10, unit: "tokens" };
  const [a, b] = [scratchFolder(), scratchFolder()];
  const first = await runSuite({ cases, length, subject: { chatModel: answering(() => "yes a") } }, { out: a });
  const lines = ["a", "b"].map((id) => ({ id, completion: `yes ${id}`, tokens: 2 }));
  await runSuite({ cases, length, subject: { predictions: fileWith("p.jsonl", jsonLines(lines)) } }, { out: b });
  assert.deepEqual(readdirSync(a), [
    "junit.xml",
    "report.html",
    "report.md",
    "samples.jsonl",
    "suite.json",
    "summary.json",
  ]);
  assert.deepEqual(readJson(a, "suite.json"), first.result);

  const [{ analysis }] = await analyze(a, { by: ["tags"] });
  assert.deepEqual([analysis.accuracy, analysis.by_column.tags.map(({ accuracy }) => accuracy)], [1 / 3, [1, 0]]);
  assert.equal(analysis.diagnoses[0].evidence, 'missing "b"');
  const { fixed_ids, total, other_metrics } = await compare(a, b);
  assert.deepEqual([fixed_ids, total, other_metrics.keywords.difference], [["b"], 2, 0.25]);
  const again = await runSuite({ cases, length, subject: { predictions: join(a, "samples.jsonl") } }, { out: a });
  assert.deepEqual(again.samples, first.samples);
});

test("a run in which no case could be run still leaves its files", async () => {
  const out = scratchFolder();
  const chatModel = answering(() => Promise.reject(new Error("Down.")));
  const { result, summary } = await runSuite({ cases: letterCases("ab"), subject: { chatModel } }, { out });
  assert.deepEqual([result.ok, result.errors, result.mean_score, summary.score], [false, 2, null, 0]);
  assert.match(readFileSync(join(out, "junit.xml"), "utf8"), /tests="2" failures="0" errors="2"/);
});

test("a file of the user's in the folder is refused before any answer", async () => {
  const chatModel = answering(() => "x");
  for (const name of ["junit.xml", "report.md", "suite.json", "samples.jsonl"]) {
    const out = dirname(fileWith(name, "Mine."));
    await assertRefused(
      () => runSuite({ cases: letterCases("a"), subject: { chatModel } }, { out }),
      /exists and is not/,
    );
    assert.deepEqual([readdirSync(out), chatModel.asked], [[name], []]);
  }
});

test("the example passes with good answers", async () => {
  const example = fileURLToPath(new URL("../../../examples/suite/assistant.yaml", import.meta.url));
  const predictions = ["It is Paris.", "Jupiter is the largest planet.", "You have two weeks.", "中国的首都是北京。"];
  assert.equal((await runSuite(example, { subject: { predictions }, baseline: null })).result.passed, 4);
});
