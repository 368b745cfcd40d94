import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { analyzeSamples, compareSamples, evaluate } from "#dist/index.js";
import { accusations, agreement, CATEGORIES, plantedErrors, readRows } from "../../scripts/analysis/measures.js";
import { assertAtMost, largestError } from "../helpers/compare.js";
import { inputError } from "../helpers/refusals.js";
import { readJson } from "../helpers/scratch.js";

async function samplesOf(rows, predictions, settings = {}) {
  return (await evaluate({ predictions }, { data: { test: rows }, ...settings })).samples;
}

const SHOP = {
  question: "Ann buys three boxes of 14 pens and gives 25% of 8 spare pens away. She is 31. How many does she gain?",
  answer: "She buys 3 * 14 = <<3*14=42>>42.\nShe gives 8 * 0.25 = 2 away.\nShe gains 42 - 2 = 40.\n#### 40",
};

async function diagnosisOf(completion, row = SHOP, changes = {}) {
  const [sample] = await samplesOf([row], [completion]);
  return analyzeSamples([{ ...sample, ...changes }]).diagnoses[0];
}

test("each kind of wrong answer gets its category and evidence", async () => {
  const cases = [
    ["3 * 14 = 42, 8 / 4 = 2, 42 - 2 = 40", "format", "unmarked_right", /40, is right/],
    ["3 * 14 = 42, 8 / 4 = 2, 42 - 2 = 40\nFinal Answer: 42", "format", "unmarked_right", /ends in 40.* 42 is marked/],
    ["She has 41 pens.", "format", "unmarked", /41, is wrong/],
    ["Final Answer: 40 or 41", "format", "unmarked", /^No one answer is marked\.$/],
    ["3 * 14 = 44, 8 / 4 = 3\nFinal Answer: 41", "calculation", "false_equation", /"3 \* 14 = 44" is false.* 42/],
    ["She gives 25% of 8 away. No matter: 3 * 15 = 45\nFinal Answer: 45", "comprehension", "ignored_quantity", /"14"/],
    ["There are 8 spare pens. 3 * 14 = 42\nFinal Answer: 42", "comprehension", "ignored_quantity", /"25%"/],
    ["14 + 8 * 0.25 = 16\nFinal Answer: 16", "comprehension", "ignored_quantity", /"three"/],
    ["3 * 14 = 42\n8 * 25% = 2\n42 - 2 - 19 = 21\nFinal Answer: 21", "comprehension", "invented_quantity", /"19"/],
    ["3 * 14 = 42\n8 * 0.75 = 6\n42 + 6 = 48\nFinal Answer: 48", "reasoning", "wrong_plan", /plan/],
    [
      "Step 1: Three boxes of 14 hold 42.\nStep 2: 8 / 4 = 2\nStep 3: 42 + 2 = 44\n#### 44",
      "reasoning",
      "wrong_plan",
      /plan/,
    ],
    ["Final Answer: 7", "reasoning", "no_working", /no working/],
  ];
  for (const [completion, category, cause, evidence] of cases) {
    const found = await diagnosisOf(completion);
    assert.deepEqual([found.category, found.cause], [category, cause], completion);
    assert.match(found.evidence, evidence);
  }
});

test("a cut-off completion is a format error, and still has its false equation marked", async () => {
  const { category, cause, false_equation } = await diagnosisOf("So 3 * 14 = 44 and", SHOP, {
    finish_reason: "length",
  });
  assert.deepEqual([category, cause], ["format", "cut_off"]);
  assert.deepEqual(false_equation, { start: 3, end: 14, text: "3 * 14 = 44", actual: "42" });
});

test("a constant is invented only where nothing calls for it", async () => {
  const walk = (unit) => ({ question: `Tom walks 3 ${unit}, then 4 more.`, answer: "3 + 4 = 7\n#### 7" });
  const completion = "3 + 4 = 7\n7 * 60 = 420\nFinal Answer: 420";
  assert.equal((await diagnosisOf(completion, walk("hours"))).cause, "wrong_plan");
  assert.equal((await diagnosisOf(completion, walk("laps"))).cause, "invented_quantity");
});

test("without a reference solution, nothing is guessed", async () => {
  const row = { question: SHOP.question, answer: "40" };
  const completions = ["3 * 14 = 42\n#### 42", "3 * 14 = 41\n#### 41", "14 * 19 = 266\n#### 266"];
  const analysis = analyzeSamples(await samplesOf([row, row, row], completions));
  assert.deepEqual(analysis.causes, { no_reference: 1, false_equation: 1, invented_quantity: 1 });
  assert.deepEqual([analysis.unclassified, analysis.errors.reasoning, analysis.difficulty], [1, 0, null]);
  assert.match(analysis.notes[0], /^3 of 3 problems have no reference solution, so/);
});

/** Problems of `steps` steps each, and completions of which the first `right` are right. */
function graded(steps, right, total) {
  return Array.from({ length: total }, (_, i) => ({
    row: { question: `Problem ${steps}-${i}`, answer: `${"Think.\n".repeat(steps)}#### 1`, topic: `t${steps * 2}` },
    completion: `#### ${i < right ? 1 : 2}`,
  }));
}

const samplesOfCases = (cases) =>
  samplesOf(
    cases.map(({ row }) => row),
    cases.map(({ completion }) => completion),
  );

test("difficulty goes by the reference's steps", async () => {
  const samples = await samplesOfCases(
    [
      [1, 2, 2],
      [2, 1, 2],
      [3, 1, 2],
      [4, 1, 2],
      [5, 0, 3],
      [9, 1, 1],
    ].flatMap((each) => graded(...each)),
  );
  const { difficulty, drops, by_steps, by_column, errors } = analyzeSamples(samples, { by: ["TOPIC"] });
  assert.deepEqual(
    Object.values(difficulty).map(({ total, accuracy }) => [total, accuracy]),
    [
      [4, 0.75],
      [4, 0.5],
      [4, 0.25],
    ],
  );
  assert.deepEqual(
    drops.map(({ from, to, drop, rate }) => [from, to, drop, rate]),
    [
      ["easy", "medium", 0.25, 1 / 3],
      ["medium", "hard", 0.25, 0.5],
      ["easy", "hard", 0.5, 2 / 3],
    ],
  );
  assert.deepEqual(
    by_steps.map(({ steps }) => steps),
    [1, 2, 3, 4, 5, 9],
  );
  assert.deepEqual(
    by_column.TOPIC.map(({ value, correct }) => `${value}: ${correct}`),
    ["t2: 2", "t4: 1", "t6: 1", "t8: 1", "t10: 0", "t18: 1"],
  );
  assert.deepEqual(errors, { format: 0, calculation: 0, comprehension: 0, reasoning: 6 });
  assert.throws(
    () => analyzeSamples(samples, { by: ["level"] }),
    inputError(/no column "level". Choose from \["topic"\]/),
  );
});

test("a drop's interval is statsmodels', and an empty level has no accuracy", async () => {
  for (const { counts, interval } of readJson(import.meta.dirname, "../fixtures/statistics.json").drops) {
    const { drops, difficulty } = analyzeSamples(
      await samplesOfCases([...graded(1, counts[0], counts[1]), ...graded(3, counts[2], counts[3])]),
    );
    assert.deepEqual([drops.length, difficulty.hard.total, difficulty.hard.accuracy], [1, 0, null]);
    // Both sides compute in doubles.
    assertAtMost(largestError(drops[0].interval, interval), 1e-12, "the interval's error");
  }
});

test("samples keep the columns that can name a group, even one that equals the answer", async () => {
  const row = {
    question: "1 + 2?",
    answer: 3,
    level: 3,
    big: 5n,
    tags: ["a", "b"],
    long: "x".repeat(201),
    tree: { n: 1n },
    none: null,
  };
  const [{ columns }] = await samplesOf([row], ["#### 3"]);
  assert.deepEqual(columns, { answer: 3, level: 3, big: "5", tags: "a, b" });
});

test("outside maths there are no maths categories, and columns still work", async () => {
  const rows = ["cat", "cat", "dog", "dog"].map((answer, i) => ({ question: `Animal ${i}?`, answer }));
  const text = analyzeSamples(await samplesOf(rows, ["cat", "2 + 2 = 5", "", "cat"]), { by: ["answer"] });
  assert.deepEqual([text.errors, text.unclassified, text.difficulty], [{ format: 1 }, 2, null]);
  assert.ok(text.diagnoses.every(({ false_equation }) => false_equation === null));
  assert.deepEqual(
    text.by_column.answer.map(({ accuracy }) => accuracy),
    [0.5, 0],
  );

  const objects = [1, 2].map((n) => ({ question: `Give ${n}`, answer: { n } }));
  assert.deepEqual(analyzeSamples(await samplesOf(objects, ['{"n": ', '{"n": 3}'])).causes, {
    invalid_json: 1,
    differs: 1,
  });
});

const sums = Array.from({ length: 12 }, (_, n) => ({
  question: `${n} + 20?`,
  answer: `${n} + 20 = ${n + 20}\n#### ${n + 20}`,
}));
/** A letter for each problem: `r` is right, `c` miscalculated and `f` unmarked. */
function run(letters, rows = sums) {
  const reply = (n, letter) =>
    `${n} + 20 = ${n + 20 + Number(letter === "c")}${letter === "f" ? "" : `\n#### ${n + 20 + Number(letter === "c")}`}`;
  const chosen = rows.slice(0, letters.length);
  return samplesOf(
    chosen,
    chosen.map((row) => reply(sums.indexOf(row), letters[sums.indexOf(row)])),
  );
}

test("a gain that is only format is none in lenient accuracy", async () => {
  const { difference, other_metrics } = compareSamples([await run("ffcc")], [await run("rrcc")]);
  assert.deepEqual([difference, other_metrics.lenient_accuracy.a, other_metrics.lenient_accuracy.b], [0.5, 0.5, 0.5]);
});

test("a comparison counts what was fixed and broken, by category", async () => {
  const comparison = compareSamples([await run("rrrccfffrrrr")], [await run("rrfrcrrrrrrr")]);
  const { a, b, fixed_ids, broken_ids, test: name, verdict, categories, conclusion, difficulty } = comparison;
  assert.deepEqual([a, b, name, verdict], [7 / 12, 10 / 12, "mcnemar", "noise"]);
  assert.deepEqual([fixed_ids, broken_ids], [["test-4", "test-6", "test-7", "test-8"], ["test-3"]]);
  assert.deepEqual(categories.format, { a: 3, b: 1, fixed: 3, broken: 1 });
  assert.deepEqual(categories.calculation, { a: 2, b: 1, fixed: 1, broken: 0 });
  assert.match(conclusion, /\+25\.0 points of accuracy, .*may be noise.*p = 0\.375/);
  assert.deepEqual(Object.keys(difficulty), ["easy"]);
  assert.match(
    compareSamples([await run("rrrrrrrr")], [await run("ccccccff")]).conclusion,
    /^B is worse than A: -100\.0 points/,
  );
});

test("problems pair up by what they ask, not by their place", async () => {
  const letters = "rcrcrcffrrrr";
  const reversed = compareSamples([await run(letters)], [await run(letters, sums.toReversed())]);
  assert.deepEqual([reversed.total, reversed.fixed, reversed.broken, reversed.p_value], [12, 0, 0, 1]);
  const [whole, part] = [await run(letters), await run("rrrrr")];
  assert.match(compareSamples([whole], [part]).notes[0], /12, 5 problems. Only the 5/);
  assert.throws(() => compareSamples([whole.slice(5)], [part]), inputError(/no problem in common/));
});

test("several runs a side count by their mean, and their spread widens the interval", async () => {
  const before = [await run("cccccccccccc")];
  const steady = compareSamples(
    before,
    await Promise.all(["rrrrrrrrcccc", "ccccrrrrrrrr", "rrrrccccrrrr"].map((each) => run(each))),
  );
  const erratic = compareSamples(
    before,
    await Promise.all(["rrrrrrrrrrrr", "cccccccccccc", "rrrrrrrrrrrc"].map((each) => run(each))),
  );
  assert.deepEqual(erratic.runs.b.scores, [1, 0, 11 / 12]);
  assert.deepEqual([erratic.test, erratic.verdict, steady.verdict], ["seeds", "noise", "better"]);
  assertAtMost(Math.abs(steady.categories.calculation.fixed - 8), 1e-12, "the rounding of thirds");
  assert.match(erratic.notes[0], /^A is one run/);
});

test("without answers, rewards are compared, and problems with no reward are left out", async () => {
  const rows = Array.from({ length: 8 }, (_, i) => ({ prompt: `Say ${i}` }));
  const settings = { eval: { metric: "reward" }, rewards: [{ module: ({ completion }) => completion.length }] };
  const side = (lengths) =>
    samplesOf(
      rows,
      lengths.map((length) => "x".repeat(length)),
      settings,
    );
  const [a, b] = [await side([1, 1, 1, 1, 1, 1, 1, 1]), await side([9, 3, 4, 3, 2, 4, 3, 2])];
  b[0].reward = null;
  const { metric, test: name, difference, total, verdict, notes } = compareSamples([a], [b]);
  assert.deepEqual([metric, name, difference, total, verdict], ["reward", "paired_t", 2, 7, "better"]);
  assert.match(notes[0], /no reward/);
  assert.deepEqual(analyzeSamples(a).diagnoses, []);
  assert.throws(() => compareSamples([a], [b], { metric: "accuracy" }), inputError(/No problem has its accuracy/));
});

const skip = !process.env.RL_TRAIN_TEST_DATA && "RL_TRAIN_TEST_DATA is not set";
const gsm8k = (split) => readRows(join(process.env.RL_TRAIN_TEST_DATA, "gsm8k"), split);

test("errors planted in GSM8K's test split are classed right 90% of the time", { skip }, async () => {
  const planted = await plantedErrors(await gsm8k("test"), 1);
  for (const category of CATEGORIES) {
    const share = agreement(planted.filter(({ label }) => label === category));
    assert.ok(share >= 0.9, `${category}: ${share}`);
  }
});

test("under 1% of GSM8K's reference solutions are accused, and the levels have their known sizes", {
  skip,
}, async () => {
  const rows = await gsm8k("test");
  for (const split of [rows, await gsm8k("train")]) assert.ok(accusations(split).length < 0.01 * split.length);
  const { difficulty } = analyzeSamples(
    await samplesOf(
      rows,
      rows.map(({ answer }) => answer),
    ),
  );
  assert.deepEqual(
    Object.values(difficulty).map(({ total }) => total),
    [326, 668, 325],
  );
});
