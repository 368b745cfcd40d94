/** Text as it streams, against the same text read whole. */
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { CallStream } from "#dist/chat/answering/call-stream.js";
import { TextStream } from "#dist/chat/answering/text-stream.js";
import { ThinkingStream } from "#dist/chat/answering/thinking-stream.js";
import { Tokenizer, tokenizerSchema } from "#dist/engine/text/tokenizer.js";
import { parseToolCalls } from "#dist/engine/text/tool-calls.js";
import { tinyTokenizerJson } from "../helpers/tiny-chat-model.js";

const SEEDED = { seed: 9, numRuns: 500 };
const open = (json) => new Tokenizer(tokenizerSchema.parse(json), "test");
const bytes = open(tinyTokenizerJson());

/** As Llama 2's: a word's token holds its space, the first space is dropped, and other characters fall back on bytes. */
const WORDS = ["▁one", "▁two", "s"];
const hex = (byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`;
const PIECES = [...Array.from({ length: 256 }, (_, byte) => hex(byte)), ...WORDS];
const pieces = open({
  model: {
    type: "BPE",
    vocab: Object.fromEntries(PIECES.map((piece, id) => [piece, id])),
    merges: [],
    byte_fallback: true,
  },
  decoder: {
    type: "Sequence",
    decoders: [
      { type: "Replace", pattern: { String: "▁" }, content: " " },
      { type: "ByteFallback" },
      { type: "Fuse" },
      { type: "Strip", content: " ", start: 1, stop: 0 },
    ],
  },
});

function streamed(tokenizer, ids, stops = [], before = []) {
  const stream = new TextStream((some) => tokenizer.decode(some), stops, before);
  const given = [];
  for (const id of ids) {
    if (stream.isStopped) break;
    stream.push(id, 0);
    given.push(stream.take());
  }
  given.push(stream.end());
  return { texts: given.map(({ text }) => text), tokens: given.flatMap(({ tokens }) => tokens), stream };
}

const FRAGMENTS = fc.constantFrom("a", "b", "ab", " the", "é", "日", "😀", "\n");
const textOf = (limits) => fc.array(FRAGMENTS, limits).map((parts) => parts.join(""));

test("any tokens stream as the text that they decode to, broken bytes and ids with no token included", () => {
  for (const tokenizer of [bytes, pieces]) {
    const run = fc.oneof(
      fc.array(fc.nat(271), { maxLength: 3 }),
      fc.array(fc.integer({ min: 256, max: 258 }), { maxLength: 2 }),
      FRAGMENTS.map((text) => [...Buffer.from(text)]),
    );
    const property = fc.property(fc.array(run), (runs) => {
      const { texts, tokens } = streamed(tokenizer, runs.flat());
      assert.equal(texts.join(""), tokenizer.decode(runs.flat()));
      assert.deepEqual(
        tokens.map(({ id }) => id),
        runs.flat(),
      );
    });
    fc.assert(property, SEEDED);
  }
});

test("text ends before the stop string that is first whole, and no piece holds part of a character", () => {
  const stops = fc.array(textOf({ minLength: 1, maxLength: 3 }), { maxLength: 3 });
  const property = fc.property(textOf({ maxLength: 30, size: "max" }), stops, (text, stops) => {
    const ids = bytes.encode(text);
    const starts = (seen) => stops.map((stop) => seen.indexOf(stop)).filter((at) => at >= 0);
    const seen = ids.map((_, i) => bytes.decode(ids.slice(0, i + 1))).find((each) => starts(each).length > 0);
    const wanted = seen === undefined ? text : text.slice(0, Math.min(...starts(seen)));
    const { texts, tokens, stream } = streamed(bytes, ids, stops);
    assert.equal(texts.join(""), wanted);
    assert.equal(stream.isStopped, seen !== undefined);
    assert.ok(texts.every((each) => each.isWellFormed() && !each.includes("\uFFFD")));
    assert.equal(Buffer.from(tokens.flatMap(({ id }) => bytes.bytes(id))).toString(), wanted);
  });
  fc.assert(property, SEEDED);
});

test("text is held back only while it may be the start of a stop string", () => {
  assert.deepEqual(streamed(bytes, [...Buffer.from("xENxEND!")], ["END"]).texts, ["x", "", "", "ENx", "", "", "", ""]);
});

test("a continuation keeps its first space, and completes the prompt's last character", () => {
  assert.equal(streamed(pieces, [257, 258]).texts.join(""), "twos");
  assert.equal(streamed(pieces, [257, 258], [], [256]).texts.join(""), " twos");
  const [first, ...rest] = Buffer.from("日a");
  assert.equal(streamed(bytes, rest, [], [97, first]).texts.join(""), "日a");
  assert.deepEqual([pieces.bytes(0xe6), bytes.bytes(0xe6)], [[0xe6], [0xe6]]);
});

test("however a reply is split, its text and calls are those of the whole reply", () => {
  const CALL = '{"name": "f", "arguments": {"x": "<tool_call>"}}';
  const PARTS = {
    tags: [`<tool_call>${CALL}</tool_call>`, "<tool_", "<", " ", "\n", "said", "<think>", "</think>"],
    json: [CALL, "<|python_tag|>", "{", " ", "\n", "said", "<think>", "</think>"],
  };
  for (const [syntax, parts] of Object.entries(PARTS)) {
    const property = fc.property(fc.array(fc.constantFrom(...parts)), fc.integer({ min: 1, max: 20 }), (some, size) => {
      const text = some.join("");
      const parse = (whole) => parseToolCalls(whole, syntax);
      const stream = new CallStream(syntax, parse);
      const said = (text.match(new RegExp(`.{1,${size}}`, "gs")) ?? []).map((piece) => stream.push(piece));
      const { text: rest, calls } = stream.end();
      const whole = parse(text);
      const read = calls.map(({ name, arguments: given }) => ({ name, arguments: JSON.parse(given) }));
      assert.deepEqual(
        read,
        whole.calls.filter(({ invalid }) => !invalid),
      );
      if (calls.length === 0) assert.equal(said.join("") + rest, text);
      else if (calls.length === whole.calls.length) assert.equal((said.join("") + rest).trimStart(), whole.content);
    });
    fc.assert(property, SEEDED);
  }
});

test("however a reply is split, its thinking and answer are those of the whole reply", () => {
  const parts = fc.array(fc.constantFrom("<think>", "</think>", "</th", "<", " ", "\n", "said"));
  const property = fc.property(
    fc.constantFrom("", "<think>"),
    parts,
    fc.integer({ min: 1, max: 9 }),
    (start, some, size) => {
      const reply = start + some.join("");
      const stream = new ThinkingStream();
      const given = (reply.match(new RegExp(`.{1,${size}}`, "gs")) ?? []).map((piece) => stream.push(piece));
      given.push(stream.push("", true));
      const [, thinking = "", text = reply] = /^\s*<think>(.*?)(?:<\/think>\s*|$)(.*)/s.exec(reply) ?? [];
      const joined = (key) => given.map((words) => words[key]).join("");
      assert.deepEqual([joined("thinking"), joined("text")], [thinking.trim(), text]);
      if (text !== "") assert.equal(reply.slice(stream.answerAt), text);
    },
  );
  fc.assert(property, SEEDED);
});
