import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { gaiaAnswer, gaiaMatch, gaiaPartialMatch } from "#dist/index.js";
import { bookForm } from "#dist/tasks/gaia/match.js";

const SEEDED = { seed: 10, numRuns: 300 };

test("the expected answer picks the official rule", () => {
  const cases = [
    ["$1,234.50", "1234.5", true],
    ["12 %", "12", true],
    ["1e3", "1000", true],
    ["４２", "42", true],
    ["42 km", "42", false],
    ["0x10", "16", false],
    ["", "0", false],
    ["1000", "1,000", false],
    ["A b; $2.0", "ab, 2", true],
    ["b, a", "a, b", false],
    ["a., b", "a, b", false],
    ["a, b,", "a, b", false],
    ["Sea-gull!", "sea gull", true],
    ["the United States", "United States", false],
    ["“Rome”", "Rome", false],
  ];
  for (const [answer, expected, right] of cases) assert.equal(gaiaMatch(answer, expected), right, answer);
});

test("the book's scorer sorts lists and drops articles", () => {
  assert.deepEqual(["$1,234.56", "The United States", "Paris, London, Berlin", "1,2,3."].map(bookForm), [
    "1234.56",
    "united states",
    "berlin, london, paris",
    "1, 2, 3",
  ]);
  assert.ok(gaiaMatch("the b, An a", "a,b", "book"));
  assert.ok(!gaiaMatch("theory", "ory", "book"));
});

test("a partial match goes by whole words", () => {
  const cases = [
    ["about 42 km", "42", true],
    ["Indian", "Indian Ocean", true],
    ["d, c, b, x", "a b, c, d", true],
    ["北京市", "北京", true],
    ["Pacific Ocean", "Indian Ocean", false],
    ["1", "17", false],
    ["3", "3.5", false],
    ["-5", "5", false],
    ["", "5", false],
  ];
  for (const [answer, expected, right] of cases) assert.equal(gaiaPartialMatch(answer, expected), right, answer);
});

test("the answer is the line after the last marker", () => {
  const cases = [
    ["FINAL ANSWER: 1\nNo.\r\nFINAL ANSWER: a, b\r\nI hope that helps.", "a, b"],
    ["**Final Answer:** 42", "42"],
    ["**FINAL ANSWER**: **St. Louis**.", "St. Louis"],
    ["**FINAL ANSWER: 42**", "42"],
    ["FINAL ANSWER:\n\n[3, 4]", "3, 4"],
    ["final answer：`x_1`", "x_1"],
    ["FINAL ANSWER: [a] or [b]", "[a] or [b]"],
    ["FINAL ANSWER: 2**3", "2**3"],
    ["FINAL ANSWER: *", "*"],
    ["<think>FINAL ANSWER: 1</think>It is 1.", null],
    ["FINAL ANSWER: ", null],
    ["42", null],
  ];
  for (const [completion, answer] of cases) assert.equal(gaiaAnswer(completion), answer, completion);
});

test("any plain answer survives its marker, and matches itself in another case", () => {
  const answers = fc.stringMatching(/^[a-z\d][a-z\d ,;.-]{0,20}[b-z\d]$/).filter((text) => !/nan/.test(text));
  const property = fc.property(fc.string(), answers, (before, answer) => {
    const read = gaiaAnswer(`${before.replaceAll("<", "")}\nFINAL ANSWER: ${answer.toUpperCase()}\n`);
    return gaiaMatch(read, answer) && gaiaMatch(read, answer, "book");
  });
  fc.assert(property, SEEDED);
});

test("very long answers are scored", () => {
  for (const piece of ["1", "1_", " ", ". ", "*", "[", "a", "٣", "final answer "]) {
    const answer = gaiaAnswer(`FINAL ANSWER: 7${piece.repeat(100_000)}?x`);
    assert.deepEqual(
      [gaiaMatch(answer, "5"), gaiaMatch(answer, "5", "book"), gaiaPartialMatch(answer, "5")],
      [false, false, false],
    );
  }
});
