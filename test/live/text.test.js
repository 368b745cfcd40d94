import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { Tokenizer, tokenizerSchema } from "#dist/engine/text/tokenizer.js";
import { openQwen3, QWEN3, QWEN3_FILES, user } from "../engine/text/helpers.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";
import { python, SMOL, withoutPython as skip } from "./text-python.js";

const data = process.env.RL_TRAIN_TEST_DATA;
const SYSTEM = { role: "system", content: " Solve it step by step.\n" };
const CONVERSATIONS = [
  [user("What is  21 and ¼ of 8?")],
  [SYSTEM, user("\n  Café 日本語 🙂 ")],
  [SYSTEM, user("1 + 1?"), { role: "assistant", content: "<think>\nAdd.\n</think>\n\n2" }, user("Twice that?")],
];

function assertSameIds(path, texts, expected = python(["encode", path, texts])[0]) {
  const tokenizer = new Tokenizer(tokenizerSchema.parse(readJson(path)), path);
  assert.equal(expected.length, texts.length);
  for (const [i, text] of texts.entries()) assert.deepEqual(tokenizer.encode(text), expected[i], JSON.stringify(text));
}

function awkwardTexts(seed) {
  const pieces = [
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "\u00a0",
    "\u0085",
    "\ufeff",
    "\u2028",
    "\0",
    "\u0004",
    "'s",
    "'LL",
    "ſ",
  ];
  pieces.push(
    "the",
    "The",
    "12",
    "¼",
    "²",
    "٣",
    "Ⅷ",
    "e\u0301",
    "日本",
    "🙂",
    "$",
    ".",
    "<think>",
    "<|im_end|>",
    "</s>",
  );
  return fc.sample(fc.string({ unit: fc.constantFrom(...pieces), maxLength: 12 }), { seed, numRuns: 3000 });
}

for (const name of ["SmolLM2", "Qwen3"]) {
  const path = async () => join(name === "Qwen3" ? QWEN3_FILES : (await openModelFolder(SMOL)).dir, "tokenizer.json");

  test(`${name}'s ids equal Python's on all of GSM8K`, {
    skip: skip || (!data && "RL_TRAIN_TEST_DATA is not set"),
  }, async () => {
    const lines = ["train", "test"].flatMap((split) =>
      readFileSync(join(data, "gsm8k", `${split}.jsonl`), "utf8")
        .trim()
        .split("\n"),
    );
    assert.equal(lines.length, 7473 + 1319);
    assertSameIds(
      await path(),
      lines.flatMap((line) => Object.values(JSON.parse(line))),
    );
  });

  test(`${name}'s ids equal Python's on awkward text`, { skip }, async () =>
    assertSameIds(await path(), awkwardTexts(1)),
  );
}

test("a SentencePiece-style tokenizer's ids equal Python's", { skip }, () => {
  for (const split of [false, true]) {
    const path = join(scratchFolder(), "tokenizer.json");
    const texts = awkwardTexts(2);
    assertSameIds(path, texts, python(["sentencepiece_style", path, texts, split])[0]);
  }
});

/** `cases` are `[messages, thinking]`. */
function assertSamePrompts({ chat, dir }, cases, ...moreCalls) {
  const texts = cases.map(([messages, thinking]) => chat.renderPrompt(messages, { thinking }));
  const [rendered, ids, ...more] = python(
    ["render", dir, cases.map(([messages, enable_thinking]) => [messages, { enable_thinking }])],
    ["encode", join(dir, "tokenizer.json"), texts],
    ...moreCalls,
  );
  assert.deepEqual(texts, rendered);
  assert.deepEqual(
    cases.map(([messages, thinking]) => chat.encodePrompt(messages, { thinking })),
    ids,
  );
  return more;
}

test("SmolLM2's prompts equal those of transformers, which finds the model in the same cache", { skip }, async () => {
  const model = await openModelFolder(SMOL);
  const [weights] = assertSamePrompts(
    model,
    CONVERSATIONS.map((messages) => [messages, false]),
    ["cached_file", SMOL, "model.safetensors"],
  );
  assert.equal(weights, join(model.dir, "model.safetensors"));
  assert.deepEqual(model.stopTokens, [2]);
});

test("TRL's Qwen3 template renders as in transformers, with thinking on and off", { skip }, async () => {
  const qwen = await openQwen3(python(["trl_template", "qwen3"])[0]);
  assertSamePrompts(
    qwen,
    CONVERSATIONS.flatMap((messages) => [
      [messages, false],
      [messages, true],
    ]),
  );
  assert.equal(qwen.chat.endOfTurn, QWEN3.endTokens[0]);
  assert.equal(
    qwen.chat.decode([...qwen.chat.encodeReply("<think>a</think>"), ...QWEN3.endTokens, QWEN3.vocab - 1]),
    "<think>a</think>",
  );
});
