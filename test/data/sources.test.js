import assert from "node:assert/strict";
import { truncateSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isBuiltInData, loadProblems } from "#dist/tasks/load.js";
import { inputError } from "../helpers/refusals.js";
import { fileWith, jsonLines, scratchFolder } from "../helpers/scratch.js";
import { numberedRows } from "./helpers.js";

const load = (content, name = "data.jsonl") => loadProblems(fileWith(name, content), "train");
const essence = (problems) =>
  problems.map(({ id, question, answer, solution }) => ({ id, question, answer, solution }));

test("a worked solution becomes numbered steps without calculator notes", async () => {
  const answer = "Two cost 2*600 = $<<2*600=1200>>1,200.\r\n\r\n2. Add 50: <<1200+50=1250>>1,250\n#### 1,250";
  const [problem] = await loadProblems([{ question: " Cost? ", answer, level: 3 }], "train");
  assert.deepEqual(essence([problem]), [
    {
      id: "train-1",
      question: "Cost?",
      answer: "1250",
      solution: "Step 1: Two cost 2*600 = $1,200.\nStep 2: Add 50: 1,250\nFinal Answer: 1250",
    },
  ]);
  assert.equal(problem.row.level, 3);
});

test("answers may be bare, or already in the trained form", async () => {
  const answers = [0, "$1,250.00", "#### -3", "Paris", "Step 1: halve\nFinal Answer: 1/2"];
  const problems = await loadProblems(
    answers.map((answer) => ({ question: "q", answer })),
    "train",
  );
  assert.deepEqual(
    problems.map(({ answer }) => answer),
    ["0", "1250", "-3", "Paris", "0.5"],
  );
  assert.deepEqual(
    problems.map(({ solution }) => solution),
    [null, null, null, null, answers[4]],
  );
});

test("a BOM, line endings, blank lines and key case change nothing", async () => {
  const text = jsonLines(numberedRows(3));
  const expected = essence(await load(text));
  assert.equal(expected.length, 3);
  const variants = [`\ufeff${text}`, text.replaceAll("\n", "\r\n"), text.replaceAll("\n", "\n \n"), text.trim()];
  variants.push(text.replaceAll('"question"', '"Question"').replaceAll('"answer"', '"ANSWER"'));
  for (const variant of variants) assert.deepEqual(essence(await load(variant, "DATA.JSONL")), expected);
});

test("a bad line is named by file and line", async () => {
  const cases = [
    ['{"question": "a", ', "not valid JSON"],
    ["[1]", "not a JSON object"],
    ['{"query": "a", "answer": 1}', 'no "question" field among \\["query","answer"\\]'],
    ['{"question": ["a"], "answer": 1}', '"question" is neither text nor a number'],
    ['{"Question": "a", "QUESTION": "b", "answer": 1}', ".* both name the question"],
    ['{"question": " ", "answer": 1}', "the question is empty"],
    ['{"question": "a"}', "the answer is empty or missing"],
  ];
  for (const [line, cause] of cases) {
    await assert.rejects(
      load(`${jsonLines(numberedRows(1))}\n${line}`),
      inputError(new RegExp(`data.jsonl line 3: ${cause}`)),
    );
  }
});

test("a file that cannot be used is refused by name", async () => {
  await assert.rejects(load("a,b", "data.xlsx"), inputError(/data.xlsx: .xlsx files are not supported/));
  await assert.rejects(load("\n"), inputError(/data.jsonl has no rows/));
  await assert.rejects(load(Buffer.from("\ufeff{}", "utf16le")), inputError(/data.jsonl is not UTF-8/));
  await assert.rejects(loadProblems("gsm8", "test"), inputError(/no such built-in.*gsm8k, arithmetic/));
  await assert.rejects(
    loadProblems(join(scratchFolder(), "gone.jsonl"), "test"),
    inputError(/gone.jsonl does not exist/),
  );
  const huge = fileWith("huge.jsonl", "");
  truncateSync(huge, 257 * 2 ** 20);
  await assert.rejects(loadProblems(huge, "test"), inputError(/limit of 256/));
});

test("built-in names are told from paths", () => {
  assert.deepEqual(["gsm8k", "arithmetic", "./gsm8k", "constructor", []].map(isBuiltInData), [
    true,
    true,
    false,
    false,
    false,
  ]);
});

test("the arithmetic problems are distinct, short and right, and the test split has its own numbers", async () => {
  const [train, held] = await Promise.all(["train", "test"].map((split) => loadProblems("arithmetic", split)));
  assert.deepEqual([train.length, held.length], [1500, 400]);
  assert.equal(new Set([...train, ...held].map(({ question }) => question)).size, 1900);
  for (const { question, answer, solution } of [...train, ...held]) {
    const [, a, operator, b, result] = solution.match(/^Step 1: (\d\d?) (.) (\d\d?) = (\d\d?)\nFinal Answer: \4$/);
    assert.equal(answer, result);
    assert.equal({ "+": +a + +b, "-": a - b, "*": a * b, "/": a / b }[operator], Number(answer));
    assert.deepEqual(question.match(/\d+/g).sort(), [a, b].sort());
  }
  const templateAndSum = ({ solution }, i) => `${i % 10} ${solution}`;
  const trained = new Set(train.map(templateAndSum));
  assert.deepEqual(
    held.map(templateAndSum).filter((key) => trained.has(key)),
    [],
  );
});
