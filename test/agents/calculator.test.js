import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { calculate } from "#dist/agents/tools/calculator.js";

test("arithmetic is exact, in the usual order", () => {
  for (const [expression, value] of Object.entries({
    "2 + 3 * 4": "14",
    "(2 + 3) * 4": "20",
    "10 - 4 - 3": "3",
    "0.1 + .2": "0.3",
    "-2^2": "-4",
    "2^3^2": "512",
    "2 ** -2": "0.25",
    "(-1)^(10^50 + 1)": "-1",
    "0^0": "1",
    "2/3": "0.6666666667",
    "1/3000000000000": "0.0000000000003333333333",
    "$1,250.50 × 4 ÷ 2 − 1 =": "2500",
    "20% * 50": "10",
    "17 % 5": "2",
    "1.5e3": "1500",
    "sqrt(144) + abs(-1) + floor(2.7) + ceil(0.1) + round(2.5)": "19",
    "sqrt(2)": "1.4142135624",
    "123456789123456789 * 987654321987654321": "121932631356500531347203169112635269",
  })) {
    assert.equal(calculate(expression), value, expression);
  }
});

test("code, nonsense and huge numbers are refused with a reason", () => {
  for (const [expression, reason] of [
    ["process.exit(1)", /unexpected "process"/],
    ["constructor(1)", /unexpected "constructor"/],
    ["1; 2", /unexpected ";"/],
    ["1,2", /unexpected ","/],
    ["0,125 * 8", /unexpected ","/],
    ["", /unfinished/],
    ["(1 + 2", /unfinished/],
    ["1 / (2 - 2)", /division by zero/],
    ["0^-1", /division by zero/],
    ["sqrt(-1)", /not a real number/],
    ["9^9^9^9", /over 1000 digits/],
    ["1e999999999999", /over 1000 digits/],
    ["10^999 * 10", /over 1000 digits/],
    ["(".repeat(1001), /over 1000 characters/],
  ]) {
    assert.throws(() => calculate(expression), reason, expression);
  }
  assert.equal(calculate(`${"(".repeat(499)}1${")".repeat(499)}`), "1");
});

test("whole numbers agree with BigInt", () => {
  const operations = { "+": (a, b) => a + b, "-": (a, b) => a - b, "*": (a, b) => a * b };
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 3 },
      fc.bigInt(-(10n ** 20n), 10n ** 20n).map((value) => [String(value), value]),
      fc
        .tuple(tie("tree"), fc.constantFrom("+", "-", "*"), tie("tree"))
        .map(([a, sign, b]) => [`(${a[0]} ${sign} ${b[0]})`, operations[sign](a[1], b[1])]),
    ),
  }));
  fc.assert(
    fc.property(tree, ([text, value]) => calculate(text) === String(value)),
    { seed: 1 },
  );
});

const data = process.env.RL_TRAIN_TEST_DATA;

test("every calculator note of GSM8K's test split comes out as written", {
  skip: !data && "RL_TRAIN_TEST_DATA is not set",
}, () => {
  const notes = [...readFileSync(join(data, "gsm8k", "test.jsonl"), "utf8").matchAll(/<<([^<>=]*)=([^<>]*)>>/g)];
  assert.ok(notes.length > 4000);
  for (const [note, expression, result] of notes) {
    // The notes hold doubles, and the calculator gives ten decimals.
    assert.ok(Math.abs(calculate(expression) - calculate(result)) < 1e-6, note);
  }
});
