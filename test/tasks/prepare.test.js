import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { promptSettings } from "#dist/data/prompt.js";
import { dataSettings } from "#dist/data/settings.js";
import { prepareData } from "#dist/tasks/prepare.js";
import { numberedRows } from "../data/helpers.js";
import { inputError } from "../helpers/refusals.js";

const prepare = (data, options = {}) => prepareData(dataSettings.parse(data), { seed: 1, ...options });
const found = ({ findings }) => Object.fromEntries(Object.entries(findings).filter(([, count]) => count > 0));
const questions = (problems) => problems.map(({ question }) => question);

test("every dropped row is counted and located", async () => {
  const train = [
    ...numberedRows(10),
    { question: "", answer: 1 },
    { question: "No answer" },
    { question: "Blank answer", answer: " " },
    { question: "SAY  0.", answer: 0 },
    { question: "Say 1.", answer: 7 },
  ];
  const { report, ...splits } = await prepare({ train, test: numberedRows(5, 8) });
  assert.deepEqual(report.rows_read, { train: 15, test: 5 });
  assert.deepEqual(report.problems, { train: 7, validation: 1, test: 5 });
  assert.deepEqual(found(report), {
    empty_question: 1,
    missing_answer: 2,
    duplicate: 1,
    conflicting_duplicate: 1,
    overlap: 2,
  });
  assert.equal(report.notes.length, 5);
  assert.equal(report.notes[0], "1 row dropped for an empty question (data.train row 11).");
  assert.deepEqual(questions([...splits.train, ...splits.validation]).sort(), questions(numberedRows(8)));
});

test("own data is split in three, and only the training split follows the seed and max_samples", async () => {
  const property = fc.asyncProperty(
    fc.integer({ min: 3, max: 80 }),
    fc.integer({ min: 1, max: 90 }),
    fc.nat(),
    async (count, most, seed) => {
      const rows = numberedRows(count);
      const all = await prepare({ train: rows }, { seed });
      const splits = [all.train, all.validation, all.test];
      assert.ok(splits.every((split) => split.length > 0));
      assert.deepEqual(questions(splits.flat()).sort(), questions(rows).sort());
      assert.deepEqual((await prepare({ train: rows, max_samples: most }, { seed })).train, all.train.slice(0, most));
      const other = await prepare({ train: rows.toReversed(), max_samples: most }, { seed: seed + 1 });
      assert.deepEqual([other.validation, other.test].map(questions), [all.validation, all.test].map(questions));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test("a built-in set brings its own test split, and the seed picks the training sample", async () => {
  const data = { train: "arithmetic", max_samples: 32, validation_samples: 40 };
  const [a, b] = await Promise.all([1, 2].map((seed) => prepare(data, { seed })));
  assert.deepEqual(a.report.problems, { train: 32, validation: 40, test: 400 });
  assert.deepEqual(a.report.notes, []);
  assert.deepEqual(a.test, b.test);
  assert.notDeepEqual(a.train, b.train);
});

test("rows without solutions, or data without answers, are kept", async () => {
  for (const answer of [4, undefined]) {
    const { report } = await prepare({ train: numberedRows(10).map(({ question }) => ({ question, answer })) });
    assert.deepEqual([report.problems.train, report.findings.no_solution], [8, 8]);
  }
});

test("rows that differ in a column of the prompt are not duplicates", async () => {
  const train = numberedRows(10).map(({ answer }, table) => ({ question: "Total?", answer, table }));
  const withTemplate = (template) => prepare({ train }, { prompt: promptSettings.parse({ template }) });
  assert.equal((await withTemplate("{{table}} {{question}}")).report.problems.train, 8);
  await assert.rejects(withTemplate("{{tabel}}"), inputError(/row 1: no "tabel" field.*prompt.template/));
});

test("data that leaves nothing to train on is refused", async () => {
  await assert.rejects(prepare({ train: numberedRows(2) }), inputError(/too few/));
  await assert.rejects(
    prepare({ train: numberedRows(9), validation_samples: 8 }),
    inputError(/lower data.validation_samples/),
  );
  await assert.rejects(prepare({ train: numberedRows(9), test: numberedRows(9) }), inputError(/in the test data too/));
  await assert.rejects(prepare({ train: [{ question: "" }] }), inputError(/no usable row.*empty question/));
});
