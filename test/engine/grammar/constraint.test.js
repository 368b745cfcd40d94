import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { engineModel } from "#dist/chat/engine-model.js";
import { constrain, threadsOf } from "#dist/engine/grammar/constraint.js";
import { LIMITS } from "#dist/engine/grammar/threads.js";
import { SYNTAXES } from "#dist/engine/text/call-syntaxes.js";
import { parseToolCalls, writeToolCalls } from "#dist/engine/text/tool-calls.js";
import { tinyEngine, tinyModel } from "../../helpers/engine.js";
import { faultOf, randomReply, smallChat, takes } from "./helpers.js";
import { ZOD_SCHEMAS } from "./schemas.js";

/** Raise it for a longer search. */
const REPLIES = Number(process.env.RL_TRAIN_TEST_REPLIES ?? 2);
const chat = await smallChat({ isByteLevel: true });
const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });

async function assertRepliesFit(schema, on = chat) {
  const constraint = await constrain(on, { answer: schema });
  for (let i = 0; i < REPLIES; i++) {
    const text = await randomReply(on, constraint, [JSON.stringify(schema), i]);
    assert.equal(faultOf(schema, JSON.parse(text)), undefined, text);
    assert.ok(text.isWellFormed() && !/\uFFFD{2}/.test(text), text);
  }
}

/** `good` and `bad` are JSON texts. */
async function assertTakes(schema, good, bad) {
  const constraint = await constrain(chat, { answer: schema });
  for (const text of [...good, ...bad])
    assert.equal(await takes(chat, constraint, text), good.includes(text), `${JSON.stringify(schema)}: ${text}`);
}

const FORMATS = ["date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid"];
const OTHER_SCHEMAS = [
  { type: "object" },
  ...FORMATS.map((format) => ({ type: "string", format })),
  {
    allOf: [
      object({ a: { minimum: 3 } }),
      { properties: { a: { type: "integer", maximum: 4 }, b: false }, required: ["c"] },
    ],
  },
  { $ref: "#/$defs/a~1b", maxLength: 4, $defs: { "a/b": { type: ["string", "null"], pattern: "x.|\\\\$" } } },
  {
    ...object({ a: { type: "string", nullable: true } }),
    anyOf: [object({ a: { const: null } }), { required: ["b"] }],
  },
  { type: "object", propertyNames: { maxLength: 2 }, additionalProperties: { type: "integer", enum: [1, "1", 2.5] } },
];

test("random replies fit their schemas, with a byte-level vocabulary", async () => {
  for (const schema of [...ZOD_SCHEMAS, ...OTHER_SCHEMAS]) await assertRepliesFit(schema);
});

test("random replies fit their schemas, with a SentencePiece vocabulary", async () => {
  const pieces = await smallChat({ isByteLevel: false });
  for (const schema of ZOD_SCHEMAS.slice(0, 3)) await assertRepliesFit(schema, pieces);
  assert.ok(await takes(pieces, await constrain(pieces, { answer: { maxLength: 3 } }), '"日é😀"'));
  assert.ok(await takes(pieces, await constrain(pieces, { answer: { const: "a  b" } }), '"a▁▁b"'));
});

test("a number is taken just if it is within its bounds", async () => {
  const near = fc.integer({ min: -1200, max: 1200 });
  const holds = async (low, span, scale, isWhole, isExclusive, offsets) => {
    const [min, max] = [low / scale, (low + span + 2 * scale) / scale];
    const bounds = isExclusive ? { exclusiveMinimum: min, exclusiveMaximum: max } : { minimum: min, maximum: max };
    const schema = { type: isWhole ? "integer" : "number", ...bounds };
    const values = [min, max, ...offsets.flatMap((offset) => [(low + offset) / scale, Math.round(max) + (offset % 3)])];
    const texts = (fits) => values.filter((value) => !faultOf(schema, value) === fits).map(String);
    await assertTakes(schema, texts(true), [...texts(false), "01", "1.", "-"]);
    await assertRepliesFit(schema);
  };
  const scales = fc.constantFrom(1, 10, 1000);
  const property = fc.asyncProperty(
    near,
    fc.nat(300),
    scales,
    fc.boolean(),
    fc.boolean(),
    fc.array(near, { maxLength: 3 }),
    holds,
  );
  await fc.assert(property, { seed: 1, numRuns: 6 * REPLIES });
});

test("strings and arrays are held to their lengths, and to no less", async () => {
  const strings = ['"ab"', '"日é😀"', '"\\n\\"\\\\"', '"\\ud83d\\ude00a"', '"a\\u00e9b"'];
  const wrong = ['""', '"😀"', '"\\ud83d\\ude00"', '"abcd"', '"ab\\n\\n"', '"a\nb"', '"a\\ud83d"'];
  await assertTakes({ minLength: 2, maxLength: 3 }, strings, wrong);
  await assertTakes({ minLength: 2, maxLength: 3, pattern: "" }, strings, wrong);
  await assertTakes(
    { anyOf: [{ maxLength: 1 }, { const: "long" }, { minLength: 6 }] },
    ['"a"', '"long"', '"longer"'],
    ['"ab"'],
  );
  const list = (length) => JSON.stringify(Array(length).fill(1));
  await assertTakes(
    { items: { const: 1 }, minItems: 140, maxItems: 150 },
    [list(140), list(150)],
    [list(139), list(151)],
  );
  await assertTakes({ items: [{ type: "null" }], additionalItems: false }, ["[]", "[null]"], ["[null, null]", "[1]"]);
});

test("an object may be compact or indented, and may leave out what is optional", async () => {
  const schema = { properties: { a: { type: "integer" }, "b c": {}, d: { type: "array" } }, required: ["b c"] };
  const whole = { a: 1, "b c": { é: [true, -1.5e-7] }, d: [] };
  const good = [JSON.stringify(whole), JSON.stringify(whole, null, 4), '{"b c": null}', '{ "b c": 1, "d": [2] }'];
  await assertTakes(schema, good, ['{"a": 1}', '{"b c": 1,}', '{"b c": 1, "e": 1}', '{"b c": 1} ', '{"b c": 1e999}']);
});

test("a reply may think first, unless its prompt has closed the thinking", async () => {
  const constraint = await constrain(chat, { answer: { type: "integer" } });
  for (const [prompt, text, isTaken] of [
    ["Hi", "<think>\nSo { 4.\n</think>\n\n4", true],
    ["Hi", "4", true],
    ["Hi", "<think>4", false],
    ["Hi", "<think></think>four", false],
    ["<think>\n", "Hm.</think>4", true],
    ["<think>\n", "4", false],
    ["<think></think>\n\n", "<think></think>4", false],
  ])
    assert.equal(await takes(chat, constraint, text, prompt), isTaken, prompt + text);
});

const TOOLS = [
  object({ city: { type: "string" }, days: { type: "integer", minimum: 1, maximum: 9 }, unit: { enum: ["c", "f"] } }),
  {
    properties: {
      note: { type: "string", minLength: 2, maxLength: 5 },
      id: { type: ["string", "boolean"], pattern: "^\\w{4}$" },
    },
  },
  object({
    rows: { type: "array", maxItems: 2, items: object({ text: { type: "string" }, ok: { type: "boolean" } }) },
  }),
  object({}),
].map((parameters, i) => ({ name: `tool.${i}`, description: "", parameters, strict: true }));
const CALLS = [
  { name: "tool.0", arguments: { city: "São <b>Paulo</b>", days: 3, unit: "c" } },
  { name: "tool.3", arguments: {} },
];

function assertCallsFit(text, syntax) {
  const { calls } = parseToolCalls(text, syntax, TOOLS);
  for (const { name, arguments: given, invalid } of calls) {
    assert.equal(invalid, undefined, text);
    assert.equal(faultOf(TOOLS.find((tool) => tool.name === name).parameters, given), undefined, text);
  }
  return calls;
}

for (const syntax of Object.keys(SYNTAXES)) {
  test(`calls in the ${syntax} syntax are read back, and fit their tools`, async () => {
    chat.syntax = syntax;
    const forced = await constrain(chat, { tools: TOOLS, toolChoice: "required" });
    for (let i = 0; i < REPLIES; i++)
      assert.ok(assertCallsFit(await randomReply(chat, forced, [i]), syntax).length > 0);
    // Strings must be in double quotes.
    const written = (content, calls) => writeToolCalls(content, calls, syntax).replaceAll("'", '"');
    const free = await constrain(chat, { tools: TOOLS });
    const wrong = [{ name: "tool.0", arguments: { ...CALLS[0].arguments, days: 10 } }];
    for (const [text, isForced, isFree] of [
      [written("", CALLS), true, true],
      ["Just text < 3.", false, true],
      [written("Let me see.", CALLS.slice(1)), SYNTAXES[syntax].gap === undefined, true],
      [written("", wrong), false, false],
      [written("Hm.", [CALLS[1], { name: "other", arguments: {} }]), false, false],
    ])
      assert.deepEqual([await takes(chat, forced, text), await takes(chat, free, text)], [isForced, isFree], text);
  });
}

test("the choice of tool, single calls, loose tools and an answer's schema each shape the reply", async () => {
  chat.syntax = "tags";
  const loose = TOOLS.map((tool) => ({ ...tool, strict: false }));
  assert.equal(await constrain(chat, { tools: loose }), undefined);
  const [first, second, both] = [[CALLS[0]], [CALLS[1]], CALLS].map((calls) => writeToolCalls("", calls));
  const odd = [{ name: "tool.0", parameters: { not: { required: ["x"] } } }];
  for (const [wanted, good, bad] of [
    [{ tools: loose, toolChoice: { name: "tool.3" } }, [second], [first, `${second}\n${second}`]],
    [{ tools: loose, parallelCalls: false }, [first, `So.\n${second}`, "So."], [both]],
    [{ tools: TOOLS }, [`${first} And then ${second} Done.`], ["<tool_call>"]],
    [{ tools: odd, toolChoice: "required" }, [first], [second]],
    [{ tools: loose, answer: { type: "integer" } }, [both, "4"], ["four"]],
  ]) {
    const constraint = await constrain(chat, wanted);
    for (const text of [...good, ...bad]) assert.equal(await takes(chat, constraint, text), good.includes(text), text);
  }
  const thought = `<think>Not <tool_call> yet.</think>\n\n${first}`;
  assert.ok(await takes(chat, await constrain(chat, { tools: TOOLS }), thought, "Hi"));
});

test("a schema that cannot be enforced is refused, with its keyword and place", async () => {
  let deep = {};
  for (let i = 0; i < 20_000; i++) deep = { items: deep };
  for (const [schema, message] of [
    [{ type: "array", uniqueItems: true }, /"uniqueItems" at #\/properties\/a is not supported/],
    [{ multipleOf: 3 }, /"multipleOf"/],
    [{ type: "dict" }, /"type" at #\/properties\/a cannot be "dict"/],
    [{ format: "json-pointer" }, /"format"/],
    [{ $ref: "https://example.com/a.json" }, /"\$ref"/],
    [{ oneOf: [{ type: "number" }, { type: "integer" }] }, /"oneOf"/],
    [{ enum: ["ab"], minLength: 3 }, /"enum" with "minLength"/],
    [{ pattern: "(a)+\\1" }, /"pattern" .* backreference/],
    [{ pattern: "(" }, /"pattern" .* not valid/],
    [{ pattern: "a.{30}$" }, /"pattern" .* too many states/],
    [{ pattern: "^\\w*$", maxLength: 900 }, /"pattern" with "maxLength" .* too many states/],
    [{ pattern: "^a$", minLength: 2 }, /no string/],
    [{ type: "integer", minimum: 0.2, maximum: 0.8 }, /no number/],
    [{ type: "string", enum: [1] }, /"required" at # has "a"/],
    [{ enum: Array.from({ length: 50_000 }, (_, i) => i) }, /too large/],
    [{ anyOf: Array.from({ length: 300 }, (_, i) => ({ const: i })) }, /"anyOf" .* 256 choices/],
    [{ allOf: Array.from({ length: 30 }, () => ({ anyOf: [{}, {}] })) }, /"anyOf" .* combinations/],
    [deep, /nested too deeply|too large/],
  ])
    await assert.rejects(constrain(chat, { answer: object({ a: schema }) }), {
      name: "InputError",
      message,
      tool: undefined,
    });
  const tools = [TOOLS[0], { name: "odd", parameters: { if: {} }, strict: true }];
  await assert.rejects(constrain(chat, { tools }), { message: /tool "odd" .* "if" at #/, tool: "odd" });
});

test("when the library fails or takes too long, only that job does, and other replies go on where they were", async () => {
  const own = Object.create(chat);
  const limits = { ...LIMITS, threads: 1, grammars: 1 };
  threadsOf(own, limits);
  const constraint = await constrain(own, { answer: { maxLength: 3 } });
  const [matcher, twin, spoiled] = [0, 1, 2].map(() => constraint.start([], 300));
  const [quote, letter] = [...Buffer.from('"a')];
  const masks = [];
  for (const token of [undefined, quote, letter, letter, letter]) masks.push(await twin.next(token));
  for (const each of [matcher, spoiled]) await each.next();
  await matcher.next(quote);
  const [failed, next] = await Promise.allSettled([spoiled.next(letter), matcher.next(letter)]);
  assert.match(failed.reason.message, /grammar has failed/);
  assert.deepEqual(next.value, masks[2]);
  limits.compileMs = 1;
  const slow = constrain(own, { answer: { pattern: "^\\w{1,150}$" } });
  limits.compileMs = LIMITS.compileMs;
  assert.ok(matcher.isSlow);
  const waiting = matcher.next(letter);
  await assert.rejects(slow, /takes over 0.001 s/);
  assert.deepEqual([await waiting, await matcher.next(letter)], masks.slice(3));
});

test("a local model's reply fits the schema that it is given, and cannot be trained on", async (t) => {
  const files = await tinyModel();
  const model = engineModel((await tinyEngine(t, files)).sampler(), files.chat, false);
  const reply = (schema, i) =>
    model.reply([{ role: "user", content: "Hi" }], { maxNewTokens: 110, temperature: 1, key: [i], schema });
  const schema = object({ verdict: { enum: ["yes", "no"] }, why: { type: "string", maxLength: 4 } });
  const replies = await Promise.all(Array.from({ length: 8 }, (_, i) => reply(schema, i)));
  for (const { text, trace, finishReason } of replies)
    assert.deepEqual([finishReason, faultOf(schema, JSON.parse(text)), trace], ["stop", undefined, undefined]);
  assert.deepEqual(await reply({ not: {} }, 0), await reply(undefined, 0));
});
