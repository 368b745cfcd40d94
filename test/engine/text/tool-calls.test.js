import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { parseToolCalls, writeToolCalls } from "#dist/engine/text/tool-calls.js";
import { call } from "../../helpers/episodes.js";

const read = (...args) =>
  parseToolCalls(...args).calls.map((each) => each.invalid?.reason ?? [each.name, each.arguments]);
const block = (json) => `<tool_call>${json}</tool_call>`;

test("several calls are read in order, and the text around them is kept", () => {
  const text = `First.\n${call("a", { x: 1 })}\n${block('[{"name": "b"}, {"name": "c", "arguments": "{\\"y\\": 2.0}"}]')} Done.`;
  assert.deepEqual(read(text), [
    ["a", { x: 1 }],
    ["b", {}],
    ["c", { y: 2 }],
  ]);
  assert.equal(parseToolCalls(text).content, "First.\nDone.");
  assert.match(parseToolCalls(text).sources[1], /2\.0/);
  assert.deepEqual(parseToolCalls(" No call. "), { content: " No call. ", calls: [], sources: [] });
});

test("a malformed call says what is wrong, and does not take the next one with it", () => {
  for (const [bad, reason] of [
    [block("{name: a}"), "it is not valid JSON"],
    [block(""), "it is not valid JSON"],
    ['<tool_call>\n{"name": "a}\n</tool_call>', "it is not valid JSON"],
    [block("null"), 'it has no "name"'],
    [block("[]"), 'it has no "name"'],
    [block('{"name": "a", "arguments": [1]}'), "its arguments are not an object"],
    [block("[".repeat(65) + "]".repeat(65)), "it is nested over 64 levels deep"],
    ['<tool_call>{"name": "a"}', "it does not end with </tool_call>"],
  ]) {
    assert.deepEqual(read(bad + call("b")), [reason, ["b", {}]], bad);
  }
});

test("a call that is only thought about is none", () => {
  assert.deepEqual(read(`<think>${call("a")}</think>${call("b")}`), [["b", {}]]);
  assert.deepEqual(read(`<think>${call("a")}`), []);
});

test("Llama 3's bare JSON is a call only if it has parameters", () => {
  assert.deepEqual(
    read('<|python_tag|>{"name": "a", "parameters": {"x": ";"}}; {"name": "b", "parameters": {}}', "json"),
    [
      ["a", { x: ";" }],
      ["b", {}],
    ],
  );
  assert.deepEqual(read('{"name": "Anna", "count": 2}', "json"), []);
  assert.deepEqual(read('{"name": "a", "parameters": {', "json"), ["it is not valid JSON"]);
});

const PIECES = [
  "<tool_call>",
  "</tool_call>",
  '"',
  "\\",
  "{",
  "}",
  "[",
  "\n",
  ";",
  '{"name": "a", "parameters":',
  "<think>",
];
const awkward = fc.string({ unit: fc.constantFrom(...PIECES) });

test("written calls are read back, whatever their arguments hold", () => {
  const calls = fc.array(
    fc.record({
      name: fc.constantFrom("a", "b.c"),
      arguments: fc.dictionary(awkward, fc.oneof(awkward, fc.integer())),
    }),
    { minLength: 1 },
  );
  fc.assert(
    fc.property(calls, fc.constantFrom("tags", "json"), (given, syntax) => {
      const { calls: found } = parseToolCalls(writeToolCalls("", given, syntax), syntax);
      assert.equal(JSON.stringify(found), JSON.stringify(given));
    }),
    { seed: 1 },
  );
});

test("no text makes the parser throw, and every call is whole or has a reason", () => {
  fc.assert(
    fc.property(awkward, fc.constantFrom("tags", "json"), (text, syntax) =>
      parseToolCalls(text, syntax).calls.every(({ name, invalid }) => invalid?.reason || name !== ""),
    ),
    { seed: 2, numRuns: 2000 },
  );
});

test("the work grows with the length, and no faster", () => {
  // Counts the characters that are looked at. Searches are charged for the distance that they cover.
  const work = (plain) => {
    let count = 0;
    const text = new Proxy(Object(plain), {
      get(_, key) {
        count++;
        if (key !== "indexOf") return typeof plain[key] === "function" ? plain[key].bind(plain) : plain[key];
        return (wanted, from = 0) => {
          const found = plain.indexOf(wanted, from);
          count += (found < 0 ? plain.length : found) - from;
          return found;
        };
      },
    });
    parseToolCalls(text);
    return count;
  };
  for (const unit of ["<tool_call>", '<tool_call>"', '<tool_call>{"a', '<tool_call>"</tool_call>', "<tool_call>[[\\"]) {
    const [short, long] = [work(unit.repeat(200)), work(unit.repeat(2000))];
    assert.ok(short >= 200 && long <= 11 * short, `${unit}: ${short}, ${long}`);
  }
});
