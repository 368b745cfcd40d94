/** The plain metrics as rewards, from the config to `compare`. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { comparisonText } from "#dist/cli/comparison-text.js";
import { summaryTable } from "#dist/cli/tables.js";
import { analyze, compare, evaluate, train } from "#dist/index.js";
import { parseConfig } from "#dist/run/config/file.js";
import { openTask } from "#dist/run/task.js";
import { openRewards } from "#dist/tasks/rewards.js";
import { assertRefused } from "../helpers/refusals.js";
import { tinyRunConfig } from "../helpers/runs.js";
import { fileWith, readLines, scratchFolder } from "../helpers/scratch.js";

const ROWS = [
  { question: "Capital of France?", answer: "Paris", keywords: ["Paris", "France"], email: "a@example.com", set: "x" },
  { question: "中国的首都？", answer: "北京市", keywords: "北京，首都", email: "b@example.com", set: "y" },
];
const REWARDS = [{ type: "f1" }, { type: "keywords", weight: 2 }, { type: "length", min: 4, unit: "words" }];
const scored = (predictions, changes, options) =>
  evaluate({ predictions }, { data: { test: ROWS }, rewards: REWARDS, ...changes }, options);

test("each metric is a term of the reward, in samples, the summary and its table", async () => {
  const { samples, summary } = await scored(["<think>France</think>In Paris", "首都是北京"], {
    eval: { metric: "f1" },
  });
  assert.deepEqual(
    samples.map(({ reward_terms, missing_keywords }) => [reward_terms, missing_keywords]),
    [
      [{ f1: 2 / 3, keywords: 0.5, length: 0.5 }, ["France"]],
      [{ f1: 0.5, keywords: 1, length: 1 }, []],
    ],
  );
  assert.deepEqual([samples[1].reward, summary.score], [3.5, (2 / 3 + 0.5) / 2]);
  assert.match(summaryTable([["m", summary]]), /f1 .* keywords +length +reward.*\n.* 0\.583 .* 0\.750 +0\.750 /);
});

test("compare shows every metric, and goes by any of them", async () => {
  const [a, b] = [join(scratchFolder(), "a"), join(scratchFolder(), "b")];
  await scored(["Rome", "上海"], {}, { out: a });
  await scored(["Paris, France", "北京"], {}, { out: b });
  const compared = await compare(a, b);
  assert.deepEqual(Object.keys(compared.other_metrics), ["f1", "keywords", "length"]);
  assert.match(comparisonText(compared), /\nkeywords .*\nall +2 +0\.000 +0\.750 /);
  const { metric, difference } = await compare(a, b, { metric: "keywords" });
  assert.deepEqual([metric, difference], ["keywords", 0.75]);
  await assertRefused(
    () => compare(a, b, { metric: "constructor" }),
    /metric one of these: accuracy, reward, exact, f1, keywords/,
  );
});

test("keywords come from the config, or from a column in any of its usual forms", async () => {
  const missing = async (reward, test) =>
    (await scored(["a b"], { data: { test }, rewards: [{ type: "keywords", ...reward }] })).samples[0].missing_keywords;
  const row = { question: "q", answer: "7" };
  assert.deepEqual(await missing({ keywords: ["a", "c"] }, [row]), ["c"]);
  for (const cell of [["a", "c d", 5], '["a", "c d", 5]', "a, c d; 5,", "a|c d\n5", "a、c d，5"])
    assert.deepEqual(await missing({ column: "must" }, [{ ...row, Must: cell }]), ["c d", "5"]);
  assert.deepEqual(await missing({}, fileWith("d.csv", 'question,answer,keywords\r\nq,7,"a, c"\r\n')), ["c"]);

  assert.deepEqual(await missing({}, [{ ...row, keywords: "$1,000,8,9" }]), ["$1,000", "8", "9"]);

  await assertRefused(() => missing({}, [row]), /row 1: no "keywords" field/);
  await assertRefused(() => missing({}, [{ ...row, keywords: " , " }]), /row 1: "keywords" has no keyword/);
  await assertRefused(() => missing({}, [{ ...row, keywords: "['a', 'b']" }]), /not a list of texts/);
  await assertRefused(() => missing({ keywords: ["a"], column: "b" }, [row]), /both keywords and a column/);
});

test("in training, a cut-off or empty reply earns nothing, and an unknown token count is no score", async () => {
  const problem = { id: "train-1", question: "q", answer: "Paris", row: { keywords: "Paris" }, origin: "f line 1" };
  async function terms(changes, reply) {
    const rewards = [{ type: "f1" }, { type: "keywords" }, { type: "length", max: 4, unit: "tokens" }];
    const config = parseConfig({
      model: { base_model: "m" },
      rewards: rewards.map((each) => ({ ...each, ...changes })),
    });
    const scorer = await openRewards(config, await openTask("text", config));
    const completion = { text: "Paris", tokenCount: 8, finishReason: "stop", ...reply };
    return Object.values((await scorer.score(problem, [completion], { training: true }))[0].terms);
  }
  assert.deepEqual(await terms({}, {}), [1, 1, 0.5]);
  assert.deepEqual(await terms({}, { finishReason: "length" }), [0, 0, 0]);
  assert.deepEqual(await terms({ reward_cut_off: true }, { finishReason: "length" }), [1, 1, 0.5]);
  assert.deepEqual(await terms({}, { text: " ", tokenCount: 1 }), [0, 0, 0]);
  assert.deepEqual(await terms({}, { tokenCount: null }), [1, 1, null]);
});

test("GRPO trains on keywords and length with no reference answers, and its report shows them", async () => {
  const rows = Array.from({ length: 12 }, (_, n) => ({ prompt: `Say ${n}.`, keywords: [String(n)] }));
  const config = tinyRunConfig({
    data: { train: rows, test: null, validation_samples: 1 },
    grpo: { max_steps: 1, max_new_tokens: 6 },
    rewards: [{ type: "keywords" }, { type: "length", min: 100, reward_cut_off: true }],
    eval: { metric: "reward", max_new_tokens: 4 },
    threads: 1,
  });
  const results = await train(config, { stages: ["grpo", "eval-grpo"] });
  const [{ reward_terms, grad_norm }] = readLines(config.output_dir, "metrics.jsonl");
  assert.ok(reward_terms.length > 0 && grad_norm > 0);
  assert.deepEqual(Object.keys(results.test.grpo.reward_terms), ["keywords", "length"]);
  assert.match(readFileSync(join(config.output_dir, "report.html"), "utf8"), /"tokens","keywords","length","reward"/);
  const answerless = { data: { test: rows }, eval: { metric: "reward" } };
  await assertRefused(() => scored(rows.map(String), answerless), /the f1 reward cannot score it/);
});

test("many stored answers keep their order", async () => {
  const rows = Array.from({ length: 1001 }, (_, n) => ({ prompt: `Say ${n}.`, keywords: n }));
  const settings = { data: { test: rows }, rewards: [{ type: "keywords" }], eval: { metric: "reward" } };
  const { summary } = await scored(Object.keys(rows), settings);
  assert.deepEqual([summary.total, summary.score], [1001, 1]);
});

test("eval.columns chooses which of the data's columns reach the samples", async () => {
  const out = scratchFolder();
  const chatModel = { reply: async () => ({ text: "Paris", tokenCount: 1, finishReason: "stop" }) };
  for (const subject of [{ chatModel }, { predictions: ["a", "b"] }]) {
    const kept = async (columns) => {
      await evaluate(subject, { data: { test: ROWS }, eval: { columns } }, { out });
      return readLines(out, "samples.jsonl")[0].columns;
    };
    assert.equal((await kept(null)).email, "a@example.com");
    assert.equal(await kept([]), undefined);
    assert.deepEqual(await kept(["SET"]), { set: "x" });
    await assertRefused(() => kept(["sets"]), /no "sets" field .* eval\.columns/);
  }
  assert.equal((await analyze(out, { by: ["set"] }))[0].analysis.by_column.set.length, 2);
});

test("stored answers with the ids of their samples may be in any order", async () => {
  const settings = {
    rewards: [{ type: "exact" }],
    data: { test: [..."ab"].map((answer) => ({ question: `Say ${answer}.`, answer })) },
  };
  const { samples } = await scored(["a", "b"], settings);
  const sorted = fileWith(
    "sorted.jsonl",
    samples
      .toReversed()
      .map((sample) => JSON.stringify(sample))
      .join("\n"),
  );
  assert.equal((await scored(sorted, settings)).summary.correct, 2);
});
