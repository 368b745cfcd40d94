import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { parseConfig } from "#dist/run/config/file.js";
import { namedTask, openTask } from "#dist/run/task.js";
import { openRewards } from "#dist/tasks/rewards.js";

/** The score of one reply to a problem with the reference `answer`. */
async function score(reward, answer, text, { finishReason = "stop", training = true } = {}) {
  const config = parseConfig({ model: { base_model: "unused" }, rewards: [reward] });
  const scorer = await openRewards(config, await openTask(namedTask(config).kind, config));
  const problem = { id: "train-1", question: "q", answer, row: {}, origin: "f line 1" };
  return (await scorer.score(problem, [{ text, tokenCount: 1, finishReason }], { training }))[0];
}

const JSON_REWARD = { type: "json" };
const REFERENCE = '{"a": 1, "b": "x"}';

test("exact compares the whole trimmed reply", async () => {
  const cases = [
    [" Paris\n", 1],
    ["<think>Rome</think>Paris", 1],
    ["paris", 0],
    ["Paris.", 0],
    ["Paris or Rome", 0],
  ];
  for (const [text, total] of cases) assert.equal((await score({ type: "exact" }, "Paris", text)).total, total, text);
  assert.equal((await score({ type: "exact", case_sensitive: false }, "Paris", "PARIS")).total, 1);
});

test("json gives partial credit, and hedging earns less than one answer", async () => {
  const cases = [
    ['{"b":"x","a":1.0}', [1, 1, 1], 1],
    ['{"a": "1", "b": "x"}', [1, 1, 0.5], 0.6],
    ['{"a": 1, "b": "x", "c": 0, "d": 0}', [1, 0, 0.5], 0.5],
    ['{"a": [1, 2], "b": ["x", "y"]}', [1, 1, 0], 0.2],
    ['{"a": 2, "a": 1, "b": "x"}', [0, 0, 0], 0],
    ['{"a": 2, "\\u0061": 1, "b": "x"}', [0, 0, 0], 0],
    [`\`\`\`json\n${REFERENCE}\n\`\`\``, [0, 1, 1], 0.9],
    [`Sure: ${REFERENCE} Done.`, [0, 1, 1], 0.9],
    [`${REFERENCE} or {"a": 2}`, [0, 0, 0], 0],
    ["{}", [1, 0, 0], 0.1],
    ['{"a": 1, "b": "x"', [0, 0, 0], 0],
    ["", [0, 0, 0], 0],
  ];
  for (const [text, parts, expected] of cases) {
    const { total, grade } = await score(JSON_REWARD, REFERENCE, text);
    const { json_valid, json_schema, json_fields, json_inside } = grade.metrics;
    assert.equal(json_inside, Number(parts[1] === 1 && parts[2] === 1), text);
    assert.deepEqual(
      [[json_valid, json_schema, json_fields], total, grade.correct],
      [parts, expected, expected === 1],
      text,
    );
  }
  const nested = await score(JSON_REWARD, '{"a": {"b": 1, "c": null}, "d": [1, 2]}', '{"a": {"b": 1}, "d": [1, 3]}');
  assert.equal(nested.grade.metrics.json_fields, 0.5);
});

test("empty fields earn nothing, so a reply of nulls is below one with the only real value", async () => {
  for (const empty of [null, "", []]) {
    const blank = Object.fromEntries(Array.from("abcdefghijklmnop", (key) => [key, empty]));
    const reference = JSON.stringify({ ...blank, p: "x" });
    const replies = [blank, { p: "x" }, { ...blank, a: "guess", p: "x" }, { ...blank, p: "x" }];
    const totals = [];
    for (const reply of replies) totals.push((await score(JSON_REWARD, reference, JSON.stringify(reply))).total);
    assert.deepEqual(totals, [0.2, 0.5, 0.6, 1]);
  }
});

test("a reply earns the full json reward only if it is the reference's value", async () => {
  const value = fc.jsonValue({ maxDepth: 3 }).map((each) => JSON.stringify(each));
  const property = fc.asyncProperty(value, value, async (a, b) => {
    assert.equal((await score(JSON_REWARD, a, JSON.stringify(JSON.parse(a), null, 1))).total, 1);
    const { total } = await score(JSON_REWARD, a, b);
    assert.ok(total >= 0.1 && (a === b ? total === 1 : total < 1));
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

test("a schema checks replies and references, and a faulty one is refused", async () => {
  const schema = { type: "object", properties: { a: { type: "integer" }, on: { format: "date" } } };
  const fits = async (own, text) =>
    (await score({ type: "json", schema: own }, REFERENCE, text)).grade.metrics.json_schema;
  for (const own of [schema, { ...schema, $schema: "http://json-schema.org/draft-07/schema#" }]) {
    assert.deepEqual(
      [await fits(own, '{"a": 2}'), await fits(own, '{"a": "2"}'), await fits(own, '{"on": "May"}')],
      [1, 0, 0],
    );
  }
  await assert.rejects(score({ type: "json", schema }, '{"a": "1"}', ""), /f line 1.*answer\/a must be integer/);
  await assert.rejects(score(JSON_REWARD, "Paris", ""), /f line 1.*is not JSON/);
  await assert.rejects(fits({ requierd: ["a"] }, ""), { name: "InputError", message: /requierd/ });
});

test("a cut-off completion earns nothing in training, unless the reward says so", async () => {
  for (const type of ["exact", "json"]) {
    const total = async (reward, training) =>
      (await score(reward, REFERENCE, REFERENCE, { finishReason: "length", training })).total;
    assert.equal(await total({ type }, true), 0);
    assert.equal(await total({ type }, false), 1);
    assert.equal(await total({ type, reward_cut_off: true }, true), 1);
  }
});
