import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { Engine } from "#dist/engine/sampling/engine.js";
import { train } from "#dist/index.js";
import { largest } from "#dist/support/numbers.js";
import { Lengths } from "#dist/tasks/lengths.js";
import { openQwen3, user } from "../engine/text/helpers.js";
import { tinyRunConfig } from "../helpers/runs.js";

const { chat } = await openQwen3();
const promptTokens = (text) => chat.encodePrompt([user(text)]).length;
const prompts = { texts: (text) => [chat.renderPrompt([user(text)])], tokens: promptTokens };
const replies = { texts: (text) => [text], tokens: (text) => chat.encodeReply(text).length };

function byEncodingAll(texts, limit, { tokens }) {
  const longest = largest(texts.map(tokens).filter((count) => count <= limit));
  return { longest, over: texts.filter((text) => tokens(text) > limit) };
}

test("the longest text and those over the limit are the ones that encoding all of them finds", () => {
  const piece = fc.oneof(
    fc.constantFrom(
      " the",
      " international",
      " ",
      "  ",
      "\n",
      "?\n",
      "'s",
      "12345",
      "<|im_end|>",
      "<think>",
      "e\u0301",
    ),
    fc.string({ unit: "grapheme", maxLength: 4 }),
    fc.string({ maxLength: 8 }),
  );
  const text = fc.array(piece, { maxLength: 20, size: "max" }).map((pieces) => pieces.join(""));
  const cases = [fc.array(text, { maxLength: 20, size: "max" }), fc.nat(100), fc.constantFrom(prompts, replies)];
  fc.assert(
    fc.property(...cases, (texts, limit, kind) => {
      assert.deepEqual(new Lengths(chat).measure(texts, limit, kind), byEncodingAll(texts, limit, kind));
    }),
    { seed: 1 },
  );
});

test("a short text of many tokens is not hidden by long texts of few", () => {
  const texts = [" international".repeat(40), "7".repeat(60), "𓀀".repeat(30)];
  for (const limit of [50, 70, 500])
    assert.deepEqual(new Lengths(chat).measure(texts, limit, replies), byEncodingAll(texts, limit, replies));
});

const data = process.env.RL_TRAIN_TEST_DATA;
test("GSM8K's longest prompt is found by encoding under 1% of them", {
  skip: !data && "no RL_TRAIN_TEST_DATA",
}, (t) => {
  const lines = readFileSync(join(data, "gsm8k/train.jsonl"), "utf8").trim().split("\n");
  const questions = lines.map((line) => JSON.parse(line).question);
  const tokens = t.mock.fn(promptTokens);
  assert.deepEqual(
    new Lengths(chat).measure(questions, 900, { ...prompts, tokens }),
    byEncodingAll(questions, 900, prompts),
  );
  assert.ok(tokens.mock.callCount() < questions.length / 100, `${tokens.mock.callCount()} were encoded`);
});

test("the weights are loaded only for a stage that needs them", async (t) => {
  const load = t.mock.method(Engine, "load");
  const config = tinyRunConfig();
  await train(config, { stages: ["prepare"] });
  assert.equal(load.mock.callCount(), 0);
  await train(config, { stages: ["sft"] });
  await train(config, { stages: ["prepare", "sft"], resume: true });
  assert.equal(load.mock.callCount(), 1);
});
