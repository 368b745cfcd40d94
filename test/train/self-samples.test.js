import assert from "node:assert/strict";
import { test } from "node:test";
import { promptSettings } from "#dist/data/prompt.js";
import { mathTask } from "#dist/tasks/maths/task.js";
import { textTask } from "#dist/tasks/text/task.js";
import { chooseSamples, nothingKeptAdvice, SAMPLE_FATES, selfSettings } from "#dist/train/self-samples.js";
import { openQwen3 } from "../engine/text/helpers.js";

const { chat } = await openQwen3();
const prompt = promptSettings.parse();

/** A reply is its text, or an object with `text` and any of `reward`, `isCut` and `tokens`. */
function choose(replies, { answer = "12", task = mathTask(prompt), room = 100, ...settings } = {}) {
  const problem = { id: "p", answer, row: {} };
  const episodes = replies.map((given) => {
    const { text, isCut, ...rest } = typeof given === "string" ? { text: given } : given;
    const grade = task.grade(problem, text);
    const { reward = Number(grade.correct), tokens = chat.encodeReply(text) } = rest;
    return {
      reply: { text, finishReason: isCut ? "length" : "stop", trace: { promptTokens: [], tokens } },
      grade,
      reward,
    };
  });
  return chooseSamples({ problem, episodes }, { task, chat, room, settings: selfSettings.parse(settings) });
}

const VERDICT_OF = [
  ["3 * 4 = 12\nFinal Answer: 12", "kept"],
  ["Final Answer: N = 3 * 4 = 12", "kept"],
  ["Three fours are 12.\n\\boxed{12}", "kept"],
  ["<think>3 * 4 = 11. No, 12.</think>Final Answer: 12", "kept"],
  ["She has 3 * 4 = $12.", "kept"],
  ["3 * 4 = 12\nFinal Answer: 13", "wrong"],
  ["3 * 4 = 12\nFinal Answer: 11 or 12", "wrong"],
  ["3 * 4 = 12\nFinal Answer: She pays 80 for all 12", "wrong"],
  ["<think>3 * 4 = 12", "wrong"],
  ["3 * 4 = 13\nFinal Answer: N", "wrong"],
  ["3 * 4 = 12\nFinal Answer: None", "wrong"],
  ["She has 12.\nFinal Answer: N", "guess"],
  ["Final Answer: 12", "guess"],
  ["Final Answer: N = 12", "guess"],
  ["She has 12.", "guess"],
  ["Step 12: 2 + 2 = 4\nFinal Answer: 12", "guess"],
  ["3 * 5 = 12\nFinal Answer: 12", "guess"],
  ["2 + 2 = 5, and 3 * 4 = 12\nFinal Answer: 12", "guess"],
  [{ text: "3 * 4 = 12\nFinal Answer: 12", isCut: true, reward: 1 }, "cut_off"],
  [{ text: "3 * 4 = 12\nFinal Answer: 12", reward: null }, "no_reward"],
];
for (const [reply, verdict] of VERDICT_OF) {
  test(`${JSON.stringify(reply)} is ${verdict}`, () => assert.deepEqual(choose([reply]).verdicts, [verdict]));
}

test("guesses count as right, and are kept if asked", () => {
  assert.equal(choose(["Final Answer: 12"]).right, 1);
  assert.deepEqual(choose(["Final Answer: 12", "3 * 5 = 12"], { drop_guesses: false }).verdicts, ["kept", "kept"]);
});

test("the sampled ids are kept, and an unmarked answer gets its line before the sampled end token", () => {
  const text = "So 6 / 8 = 3/4 of it";
  const letters = [...text].map((letter) => chat.encodeReply(letter)[0]);
  assert.notDeepEqual(letters, chat.encodeReply(text).slice(0, -1));
  const end = chat.stopTokens.find((token) => token !== chat.endOfTurn);
  const [kept] = choose([{ text, tokens: [...letters, end] }], { answer: "0.75" }).kept;
  assert.deepEqual(kept, {
    completion: `${text}\nFinal Answer: 3/4`,
    reward: 0,
    answer_added: true,
    token_ids: [...letters, ...chat.encodeReply("\nFinal Answer: 3/4").slice(0, -1), end],
  });
  const room = kept.token_ids.length - 1;
  assert.deepEqual(choose([{ text, tokens: [...letters, end] }], { answer: "0.75", room }).verdicts, ["too_long"]);
});

test("a copied placeholder gives way to the answer, and the ids before it stay as sampled", () => {
  const working = "3 × 4 = 12 cups 🥛, so 12.";
  const letters = [...working].flatMap((letter) => chat.encodeReply(letter).slice(0, -1));
  for (const [ending, gap] of [
    ["\n\nFinal Answer: N", "\n\n"],
    ["\n**Final Answer:** N.\n", "\n"],
    [' "Final answer: N"', "\n"],
  ]) {
    const [kept] = choose([{ text: working + ending, tokens: [...letters, ...chat.encodeReply(ending)] }]).kept;
    assert.deepEqual([kept.completion, kept.answer_added], [`${working}${gap}Final Answer: 12`, true]);
    assert.deepEqual([kept.token_ids.slice(0, letters.length), kept.token_ids.at(-1)], [letters, chat.endOfTurn]);
  }
});

test("the best distinct replies are kept, marked ones first, up to the limit", () => {
  const marked = (working, reward) => ({ text: `${working}\nFinal Answer: 12`, reward });
  const replies = ["2 * 6 = 12", marked("3 * 4 = 12", 1), marked("3 *  4 = 12", 1), marked("6 + 6 = 12", 1.5), "7"];
  const { verdicts, right, kept } = choose(replies);
  assert.deepEqual(verdicts, ["surplus", "kept", "duplicate", "kept", "wrong"]);
  assert.deepEqual([right, kept.map(({ reward }) => reward)], [4, [1.5, 1]]);
});

test("with no answer, a reply must beat its group's mean, or earn min_reward", () => {
  const verdicts = (rewards, settings) =>
    choose(
      rewards.map((reward, i) => ({ text: `reply ${i}`, reward })),
      { answer: null, task: textTask(prompt), ...settings },
    ).verdicts;
  assert.deepEqual(verdicts([-3, -1, null, -4]), ["wrong", "kept", "no_reward", "wrong"]);
  // The mean of these rounds to below 0.7.
  assert.deepEqual(verdicts([0.7, 0.7, 0.7]), ["wrong", "wrong", "wrong"]);
  assert.deepEqual(verdicts([0.7, 0.7, 0.6], { min_reward: 0.7 }), ["kept", "kept", "wrong"]);
  assert.deepEqual(verdicts([0.9, 0.1], { min_reward: 0.7, answer: "a summary" }), ["kept", "wrong"]);
});

test("the advice names the setting that is in the way", () => {
  const advice = (counts, settings) =>
    nothingKeptAdvice(
      { ...Object.fromEntries(SAMPLE_FATES.map((name) => [name, 0])), ...counts },
      selfSettings.parse(settings),
    );
  assert.match(advice({ wrong: 9, cut_off: 1 }), /num_generations/);
  assert.match(advice({ wrong: 1, cut_off: 9 }), /cut off: raise sft\.self\.max_new_tokens/);
  assert.match(advice({ wrong: 9, guess: 1 }), /drop_guesses/);
  assert.match(advice({ wrong: 9, too_long: 1 }), /sft\.max_length/);
  assert.match(advice({ no_reward: 9 }), /reward that fails/);
  assert.match(advice({ wrong: 9 }, { min_reward: 2 }), /min_reward: lower/);
});
