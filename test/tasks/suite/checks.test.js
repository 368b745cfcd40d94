import assert from "node:assert/strict";
import { test } from "node:test";
import { runSuite } from "#dist/index.js";
import { faultsOf } from "#dist/tasks/suite/checks.js";
import { assertRefused } from "../../helpers/refusals.js";
import { answering, outcomeOf } from "../../helpers/suites.js";

test("each check passes, or fails with its score and its reason", async () => {
  for (const [checks, reply, score, fault] of [
    [{ answer: "Paris" }, "<think>Rome?</think> Paris\n", 1],
    [{ answer: ["Paris", 75] }, "paris", 0, 'the answer is not "Paris" or "75"'],
    [{ answer: "Paris", case_sensitive: false }, "paris", 1],
    [{ answer: "北京市", min_f1: 0.8 }, "北京", 0.8],
    [{ answer: "Paris", min_f1: 0.67 }, "in Paris", 2 / 3, "token F1 is 0.66, under 0.67"],
    [{ keywords: ["refund", 14] }, "A refund takes 140 days", 0.5, 'missing "14"'],
    [{ keywords: "refund", whole_words: false }, "Refunds", 1],
    [{ any_keywords: ["a", "b"] }, "b", 1],
    [{ any_keywords: ["a", "b"] }, "c", 0, 'none of "a", "b"'],
    [{ forbidden_keywords: ["sorry", "AI"] }, "Sorry.", 0.5, 'forbidden "sorry"'],
    [{ length: { min: 8 } }, "你好", 0.25, "the length in characters is 2, under 8"],
    [{ length: { max: 4, unit: "tokens" }, keywords: "x" }, "x", 0.9, "the length in tokens is 5, over 4"],
    [{ check: async ({ completion, messages }) => completion === messages[0].content }, "q", 1],
    [{ check: () => "no JSON" }, "x", 0, "no JSON"],
    [{ check: () => "" }, "x", 0, "its check failed"],
  ]) {
    const result = await outcomeOf(checks, reply);
    const expected = fault ? ["failed", score, [fault]] : ["passed", score, []];
    assert.deepEqual([result.status, result.score, faultsOf(result)], expected);
  }
});

test("an empty or cut-off answer fails, whatever its checks say", async () => {
  const lenient = { length: { max: 50 } };
  for (const [reply, fault] of [
    [" ", /is empty/],
    [{ text: "<think>Hm", finishReason: "length" }, /token limit left nothing/],
    [{ text: "It is", finishReason: "length" }, /cut the answer off/],
  ]) {
    const result = await outcomeOf(lenient, reply);
    assert.deepEqual([result.status, result.score], ["failed", 0]);
    assert.match(faultsOf(result).join(), fault);
  }
  const allowed = { allow_cut_off: true };
  assert.equal((await outcomeOf(lenient, { text: "It is", finishReason: "length" }, allowed)).status, "passed");
  assert.equal((await outcomeOf(lenient, { text: "", finishReason: "length" }, allowed)).status, "failed");
});

test("a case that cannot be run or checked is an error, with no score", async () => {
  for (const [checks, reply, error] of [
    [{ keywords: "x" }, { text: undefined }, /no answer: its reply has no text/],
    [{ length: { max: 9, unit: "tokens" } }, { text: "x", tokenCount: null }, /tokens is unknown/],
    [{ keywords: "x", check: () => JSON.parse("x") }, "x", /its check threw/],
    [{ check: () => 1 }, "x", /neither true/],
  ]) {
    const result = await outcomeOf(checks, reply);
    assert.deepEqual([result.status, result.score], ["error", null]);
    assert.match(result.error, error);
  }
});

test("a case takes its suite's settings, unless it has its own or turns them off", async () => {
  const chatModel = answering(() => "four");
  const history = [
    { role: "user", content: "Hi" },
    { role: "assistant", content: "Hello" },
  ];
  const cases = [
    { prompt: "a" },
    { prompt: "b", system: "Own.", length: { max: 9 }, history },
    { prompt: "c", system: null, length: null, keywords: "four" },
  ];
  const { result } = await runSuite({ system: "Shared.", length: { max: 2 }, cases, subject: { chatModel } });
  assert.deepEqual(
    result.cases.map(({ status }) => status),
    ["failed", "passed", "passed"],
  );
  assert.deepEqual(
    chatModel.asked.map((messages) => messages.map(({ content }) => content)),
    [["Shared.", "a"], ["Own.", "Hi", "Hello", "b"], ["c"]],
  );
});

const judgeSaying = (answer) => ({ chatModel: answering(answer), retries: 0 });
const verdict = (score) => JSON.stringify({ reason: `It earns ${score}.`, score });

test("the judge sees the conversation, the reference and the context, and its mean meets the minimum", async () => {
  const judge = judgeSaying((_, [first, ...rest]) =>
    verdict(/conciseness/.test(first.content + rest[0]?.content) ? 2 : 5),
  );
  const checks = {
    answer: "REFERENCE",
    context: "PASSAGE",
    system: "SYSTEM",
    criteria: ["helpfulness", "conciseness"],
  };
  const passed = await outcomeOf({ ...checks, min_judge_score: 3.5 }, "REPLY", { judge });
  assert.deepEqual([passed.status, passed.score, passed.judge.score], ["passed", 0.625, 3.5]);
  for (const word of ["REFERENCE", "PASSAGE", "SYSTEM", "REPLY"])
    assert.match(JSON.stringify(judge.chatModel.asked[0]), new RegExp(word));
  const failed = await outcomeOf(checks, "REPLY", { judge, min_judge_score: 4 });
  assert.deepEqual(faultsOf(failed), ["the judge's score is 3.5, under 4 (conciseness: It earns 2.)"]);
});

test("no verdict is an error, even under the lowest minimum", async () => {
  const result = await outcomeOf({ min_judge_score: 1, keywords: "x" }, "x", { judge: judgeSaying(() => "Fine!") });
  assert.deepEqual([result.status, result.score], ["error", null]);
  assert.match(result.error, /^no verdict/);
});

test("the result gives the judge's usage, and says if it judged itself", async () => {
  const judge = judgeSaying(() => verdict(4));
  const warnings = [];
  const suite = { judge, judge_repeats: 2, criteria: ["coherence"], cases: [{ prompt: "q", min_judge_score: 4 }] };
  const observer = { warn: (message) => warnings.push(message) };
  const { result } = await runSuite(suite, { subject: { chatModel: judge.chatModel }, observer });
  assert.deepEqual([judge.chatModel.asked.length, warnings], [3, [result.judge.warning]]);
  assert.equal(result.judge.usage.calls, 2);
});

test("a case that could never fail, or whose keys do nothing, is refused before any answer", async () => {
  const chatModel = answering(() => "x");
  for (const [cases, message] of [
    [[{ prompt: "q" }], /cases\.0 \("q"\) checks nothing/],
    [[{ prompt: "q", keywords: [] }], /checks nothing/],
    [[{ prompt: "q", answer: "a", exact: false }], /checks nothing/],
    [[{ prompt: "q", min_f1: 0.5 }], /min_f1 and no answer/],
    [[{ prompt: "q", keywords: "a", context: "c" }], /no min_judge_score/],
    [[{ prompt: "q", min_judge_score: 4 }], /there is no judge/],
    [[{ prompt: "q", keyword: "a" }], /Did you mean "cases\.0\.keywords"/],
    [[{ prompt: "q", keywords: ["a", " "] }], /cases\.0\.keywords/],
    [[{ prompt: "q", length: { min: 9, max: 1 } }], /length: needs a min/],
    [[{ prompt: "q", forbidden_keywords: "a, b" }], /forbidden_keywords: has a comma/],
    [[{ keywords: "a" }], /cases\.0\.prompt/],
    [["a", "b"].map((keywords) => ({ prompt: "q", keywords })), /cases\.1 .* has the name of cases\.0/],
    [[], /cases/],
  ]) {
    await assertRefused(() => runSuite({ cases, subject: { chatModel } }), message);
  }
  assert.deepEqual(chatModel.asked, []);
  await assertRefused(() => runSuite({ cases: [{ prompt: "q", answer: "a" }] }), /has no "subject"/);
});
