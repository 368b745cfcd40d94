import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { evaluate } from "#dist/eval/evaluate.js";
import { evalSettings } from "#dist/eval/settings.js";
import { writeEvaluation } from "#dist/eval/write.js";
import { wilsonInterval } from "#dist/support/statistics.js";
import { loadProblems } from "#dist/tasks/load.js";
import { numberedProblems } from "../data/helpers.js";
import { inputError } from "../helpers/refusals.js";
import { fileWith, jsonLines, scratchFolder } from "../helpers/scratch.js";
import { reply, scorerOf, task } from "../scoring/helpers.js";

const problems = await numberedProblems(4, 1);
const GREEDY = {
  "test-1": reply("Step 1: She has 3 - 1 = 2 pens.\nStep 2: Then 2 - 1 = 1 is left.\nFinal Answer: 1", 20),
  "test-2": reply("It is 2", 4),
  "test-3": reply("Final Answer: 12", 6),
  "test-4": reply("Final Answer: 4 and so", 30, "length"),
};

/** Only the second sampled try of the second problem is right. */
function scriptedModel(calls = []) {
  return {
    async reply(_, options) {
      calls.push(options);
      const [id, sample] = options.key.slice(-2);
      return options.temperature === 0 ? GREEDY[id] : reply(`Final Answer: ${id === "test-2" && sample === 1 ? 2 : 0}`);
    },
  };
}

async function setUp(t, { rewards, settings, ...rest } = {}) {
  return {
    model: scriptedModel(),
    task,
    scorer: await scorerOf(t, rewards),
    problems,
    settings: evalSettings.parse(settings),
    seed: 5,
    ...rest,
  };
}

test("the summary of four replies is the one worked out by hand", async (t) => {
  const { summary, samples } = await evaluate(
    await setUp(t, { rewards: [{ type: "step", step_bonus: 0.25, weight: 2 }], settings: { k: 3 } }),
  );
  assert.ok(summary.seconds >= 0);
  assert.deepEqual(summary, {
    metric: "accuracy",
    score: 0.5,
    total: 4,
    correct: 2,
    accuracy: 0.5,
    accuracy_interval: wilsonInterval(2, 4),
    lenient_accuracy: 0.75,
    k: 3,
    accuracy_at_k: 0.75,
    format_rate: 0.75,
    cut_off_share: 0.25,
    mean_absolute_error: 3,
    median_absolute_error: 0,
    mean_tokens: 15,
    mean_steps: 0.5,
    mean_reward: 0.75,
    reward_terms: { accuracy: 0.5, step: 0.125 },
    reward_failures: 0,
    seconds: summary.seconds,
  });
  assert.deepEqual(
    samples[1].tries.map(({ correct }) => correct),
    [false, true],
  );
});

test("the Wilson interval has its textbook values and stays within 0 and 1", () => {
  const rounded = (successes, trials) => wilsonInterval(successes, trials).map((bound) => bound.toFixed(4));
  assert.deepEqual(rounded(81, 263), ["0.2553", "0.3662"]);
  assert.deepEqual(rounded(0, 20), ["0.0000", "0.1611"]);
  assert.deepEqual([wilsonInterval(0, 7)[0], wilsonInterval(7, 7)[1]], [0, 1]);
});

test("all replies start at once, with the settings and a key each", async (t) => {
  const [calls, progress] = [[], []];
  const settings = { k: 2, max_new_tokens: 9, temperature: 0.3 };
  const pending = evaluate(
    await setUp(t, {
      model: scriptedModel(calls),
      settings,
      problems: problems.slice(0, 2),
      onProgress: (...state) => progress.push(state),
    }),
  );
  const expected = ["test-1", "test-2"].flatMap((id) => [
    { maxNewTokens: 9, temperature: 0, key: [5, "eval", id, 0] },
    { maxNewTokens: 9, temperature: 0.3, key: [5, "eval-tries", id, 0] },
  ]);
  assert.deepEqual(calls, expected);
  await pending;
  assert.deepEqual(progress, [
    [0, 2],
    [1, 2],
    [2, 2],
  ]);
});

test("data without answers is scored by reward, and a failed reward is left out of the mean", async (t) => {
  const open = await loadProblems(
    problems.map(({ question }) => ({ question })),
    "test",
  );
  const rewards = [{ module: ({ tokenCount }) => (tokenCount === 30 ? undefined : tokenCount) }];
  const { summary, samples } = await evaluate(
    await setUp(t, { problems: open, rewards, settings: { metric: "reward" } }),
  );
  assert.deepEqual(
    [summary.score, summary.reward_failures, summary.accuracy, summary.accuracy_at_k],
    [10, 1, null, null],
  );
  assert.match(samples[3].reward_error, /custom returned undefined/);
  await assert.rejects(
    evaluate(await setUp(t, { problems: open, rewards })),
    inputError(/set eval.metric to "reward"/),
  );
});

test("writing replaces an earlier evaluation with the same samples, and nothing else", async (t) => {
  const folder = dirname(fileWith("notes.txt", "mine"));
  const read = (name) => readFileSync(join(folder, name), "utf8");
  const evaluation = await evaluate(await setUp(t));
  await writeEvaluation(folder, await evaluate(await setUp(t, { settings: { max_samples: 1 } })));
  await writeEvaluation(folder, await evaluate(await setUp(t)));
  assert.deepEqual(readdirSync(folder).sort(), ["notes.txt", "samples.jsonl", "summary.json"]);
  assert.equal(read("samples.jsonl"), jsonLines(evaluation.samples));
  assert.equal(JSON.parse(read("summary.json")).accuracy, 0.5);

  await writeEvaluation(join(scratchFolder(), "a", "b"), evaluation);
  await assert.rejects(writeEvaluation(join(folder, "notes.txt"), evaluation), inputError(/Cannot write/));
  const theirs = fileWith("summary.json", "{}");
  await assert.rejects(writeEvaluation(dirname(theirs), evaluation), inputError(/not from an rl-train evaluation/));
  assert.deepEqual(readdirSync(dirname(theirs)), ["summary.json"]);
});
