import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { SYNTAXES } from "#dist/engine/text/call-syntaxes.js";
import { parseToolCalls, translateCalls, writeToolCalls } from "#dist/engine/text/tool-calls.js";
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

const NAMES = Object.keys(SYNTAXES);

test("every family's syntax gives back any JSON values, with their types", () => {
  const text = fc.string({ unit: fc.constantFrom(..."a1 \n'\"\\,:=()[]{}<>é", "true", "None") });
  const key = fc.constantFrom("a", "b_c", "X-Y", "constructor");
  const leaf = fc.oneof(text, fc.integer(), fc.constantFrom(true, false, null, -2.5, 1e-7));
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 2 }, leaf, fc.array(tie("value"), { maxLength: 3 }), fc.dictionary(key, tie("value"))),
  }));
  const plain = (given) => JSON.parse(JSON.stringify(given));
  fc.assert(
    fc.property(fc.dictionary(key, value), fc.constantFrom(...NAMES), (given, syntax) => {
      const types = Object.entries(given).map(([key, item]) => [
        key,
        typeof item === "string" ? { type: "string" } : {},
      ]);
      const tools = [{ name: "b.c", parameters: { properties: Object.fromEntries(types) } }];
      const calls = plain([
        { name: "b.c", arguments: given },
        { name: "d", arguments: {} },
      ]);
      assert.deepEqual(parseToolCalls(writeToolCalls("", calls, syntax), syntax, tools).calls, calls);
    }),
    { seed: 3, numRuns: 3000 },
  );
});

test("calls are read as models really write them", () => {
  const xml = (text) => `<tool_call><function=f>\n<parameter=x>\n${text}\n</parameter></function></tool_call>`;
  const taking = (x) => [{ name: "f", parameters: { properties: { x } } }];
  for (const [syntax, text, x, tools] of [
    ["xml", xml("12"), 12],
    ["xml", xml("12"), "12", taking({ type: "string" })],
    ["xml", xml("12"), "12", taking({ enum: ["12"] })],
    ["xml", xml("None"), null, taking({ anyOf: [{ type: "string" }, { type: "null" }] })],
    ["xml", xml("  two\nlines"), "  two\nlines"],
    ["python", `<|tool_call_start|>[ f( x = ("a", 'b\\x21', True,), ) ]<|tool_call_end|>`, ["a", "b!", true]],
    ["gemma", '<|tool_call>call:f{"x": {y z: <|"|>a:b,}<|"|>}}<tool_call|>', { "y z": "a:b,}" }],
    ["mistral-nemo", '[TOOL_CALLS] [{"name":"f","arguments":{"x":1},"id":"abcdefghi"}]', 1],
    ["granite", '<|tool_call|>[{"arguments": {"x": "\\/"}, "name": "f"}]', "/"],
    ["mistral", '[TOOL_CALLS]f[ARGS]{"x": "a\\/b"}', "a/b"],
  ])
    assert.deepEqual(read(text, syntax, tools), [["f", { x }]], text);
  for (const bad of ["f(5)", "f(x=2+3)", "f(x=__import__('os'))", "f(x='a)"])
    assert.ok(parseToolCalls(`<|tool_call_start|>[${bad}]<|tool_call_end|>`, "python").calls[0].invalid, bad);
});

test("5.0 stays 5.0 from one syntax to another", () => {
  const tagged = '<tool_call>\n{"name": "f", "arguments": {"x": 5.0, "y": [1.0]}}\n</tool_call>';
  for (const syntax of NAMES)
    assert.equal(translateCalls(translateCalls(tagged, "tags", syntax), syntax, "tags"), tagged);
});

test("no text makes the parser throw, and every call is whole or has a reason", () => {
  const parts = Object.values(SYNTAXES).flatMap(({ parameters, ...marks }) =>
    Object.values({ ...marks, ...parameters }),
  );
  const unit = fc.constantFrom(...PIECES, "a", "'", ...parts.flat().filter((part) => typeof part === "string"));
  fc.assert(
    fc.property(fc.string({ unit }), fc.constantFrom(...NAMES), (text, syntax) =>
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
