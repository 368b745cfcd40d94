import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { exactMatch, keywordCoverage, lengthScore, tokenF1 } from "#dist/index.js";
import { inputError } from "../helpers/refusals.js";

const anyText = fc.oneof(fc.string({ unit: "binary" }), fc.string({ unit: fc.constantFrom(..."the a北京，. 1É\n") }));

test("exact match sets aside outer blanks, line ends and the encoding of accents, and letter case if asked", () => {
  assert.equal(exactMatch(" cafe\u0301\r\nau lait\n", "café\nau lait"), true);
  assert.equal(exactMatch("北京", ["上海", "北京"]), true);
  assert.equal(exactMatch("北京。", "北京"), false);
  assert.equal(exactMatch("PARIS", "Paris"), false);
  assert.equal(exactMatch("PARIS", "Paris", { caseSensitive: false }), true);
});

test("token F1, worked out by hand", () => {
  for (const [text, reference, score] of [
    ["The Eiffel Tower!", "eiffel tower", 1],
    ["in Paris, France", "Paris", 2 / 4],
    ["no no no", "no", 2 / 4],
    ["don’t", "Don't", 1],
    ["Rome", "Paris", 0],
    ["", "Paris", 0],
    ["Paris, France", ["Lyon", "Paris"], 2 / 3],
    ["北京是首都。", "首都是北京", 1],
    ["北京", "北京市", 4 / 5],
    ["我用Python，Java写代码", "用 python 写", 6 / 10],
    ["ＧＰＴ４", "gpt4", 1],
    ["𠮷野家", "𠮷", 2 / 4],
    ["维生素", "维生素A", 6 / 7],
    ["東京タワー", "タワー", 6 / 8],
  ]) {
    assert.equal(tokenF1(text, reference), score, text);
  }
});

test("a reference that is only an article or a mark is not matched by saying nothing", () => {
  const scores = (reference, texts) => texts.map((text) => tokenF1(text, reference));
  assert.deepEqual(scores("A", ["", "the", "B", "a."]), [0, 0, 0, 1]);
  assert.deepEqual(scores("+", ["", "-", "+"]), [0, 0, 1]);
  assert.deepEqual(scores("", ["", "x"]), [1, 0]);
});

test("token F1 is from 0 to 1, and 1 for the reference itself", () => {
  const property = fc.property(anyText, anyText, (text, reference) => {
    const score = tokenF1(text, reference);
    return score >= 0 && score <= 1 && tokenF1(reference, reference) === 1;
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("keyword coverage lists what is missing, and needs all or any", () => {
  const [text, keywords] = ["Refunds take 14 days.", ["refunds", "14 days", "receipt", "receipt"]];
  assert.deepEqual(keywordCoverage(text, keywords), {
    score: 2 / 3,
    found: ["refunds", "14 days"],
    missing: ["receipt"],
  });
  assert.equal(keywordCoverage(text, keywords, { mode: "any" }).score, 1);
  assert.equal(keywordCoverage(text, ["receipt"], { mode: "any" }).score, 0);
  assert.deepEqual(keywordCoverage(text, keywords, { caseSensitive: true }).found, ["14 days"]);
  for (const none of [[], ["a", " "]]) assert.throws(() => keywordCoverage(text, none), inputError(/blank/));
});

test("a keyword is a whole word or number, in scripts that have spaces", () => {
  for (const [text, keyword, isFound] of [
    ["a category", "cat", false],
    ["a category of cat.", "cat", true],
    ["résumé", "sum", false],
    ["котлета", "кот", false],
    ["180 or 18.5 or 3.18 or 1,180", "18", false],
    ["It is 18.", "18", true],
    ["18kg", "18", true],
    ["分别是18，20", "20", true],
    ["我喜欢机器学习和Python编程", "机器学习", true],
    ["我喜欢机器学习和Python编程", "python", true],
    ["我用Ｐｙｔｈｏｎ", "Python", true],
    ["서울에서", "서울", true],
    ["New\n  York", "new york", true],
    ["I can’t", "can't", true],
    ["C++17", "c++", true],
    ["abc", "a.c", false],
  ]) {
    assert.equal(keywordCoverage(text, [keyword]).score, Number(isFound), `${keyword} in ${text}`);
  }
  assert.equal(keywordCoverage("a category", ["cat"], { wholeWords: false }).score, 1);
});

test("any keyword is found between spaces", () => {
  const property = fc.property(anyText, anyText, anyText, (before, keyword, after) => {
    fc.pre(keyword.trim() !== "" && !/Σ/.test(keyword));
    return keywordCoverage(`${before} ${keyword} ${after}`, [keyword]).score === 1;
  });
  fc.assert(property, { seed: 2, numRuns: 500 });
});

test("too short scores length over min, and too long max over length", () => {
  const scores = [0, 2, 4, 8, 10].map((length) => lengthScore("x".repeat(length), { min: 4, max: 8 }).score);
  assert.deepEqual(scores, [0, 0.5, 1, 1, 0.8]);
  assert.deepEqual(lengthScore("x", { max: 10, unit: "tokens", tokenCount: 40 }), { score: 0.25, length: 40 });
  assert.throws(() => lengthScore("x", { max: 10, unit: "tokens" }), inputError(/tokenCount/));
  for (const limits of [{}, { min: 5, max: 4 }])
    assert.throws(() => lengthScore("x", limits), inputError(/needs a min/));
});

test("characters are code points, and each Chinese character is a word", () => {
  const lengths = (text) => ["characters", "words"].map((unit) => lengthScore(text, { min: 1, unit }).length);
  assert.deepEqual(lengths(" It's a well-known fact - yes.\n"), [29, 5]);
  assert.deepEqual(lengths("你好，世界！"), [6, 4]);
  assert.deepEqual(lengths("我用Python，Java写了3个"), [17, 8]);
  assert.deepEqual(lengths("𠮷e\u0301\r\n😀"), [4, 2]);
});
