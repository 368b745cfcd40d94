/** BFCL's values, its decoders and its checker. test/live compares them with the official ones. */
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { translateCalls } from "#dist/engine/text/tool-calls.js";
import { readBfcl } from "#dist/tasks/bfcl/problems.js";
import { readPythonCalls } from "#dist/tasks/bfcl/python.js";
import { callsIn, verdictOn, writeCalls } from "#dist/tasks/bfcl/results.js";
import { readJson, writeJson, writePython } from "#dist/tasks/bfcl/values.js";
import { fileWith, scratchFolder } from "../../helpers/scratch.js";

const PROMPT = { mode: "prompt", tool_form: "bfcl" };
const TOOL = { mode: "tool", tool_form: "bfcl" };
const SEEDED = { seed: 1, numRuns: 200 };

const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(fc.constant(null), fc.boolean(), fc.bigInt(), fc.string({ unit: "binary" }), fc.string()),
    fc.oneof(fc.double({ noNaN: true, noDefaultInfinity: true }), fc.nat()).filter((x) => !Object.is(x, -0)),
    fc.array(tie("value"), { maxLength: 3 }),
    fc.array(fc.tuple(fc.string(), tie("value")), { maxLength: 3 }).map((entries) => new Map(entries)),
  ),
}));

test("values come back from JSON, from tool calls and from Python, with ints and floats apart", () => {
  fc.assert(
    fc.property(value, (x) => {
      assert.deepEqual(readJson(writeJson(x)), x);
      const calls = [{ name: "a.b", arguments: new Map([["x", x]]) }];
      for (const mode of ["tool", "prompt"]) assert.deepEqual(callsIn(writeCalls(calls, mode), mode), calls);
      const llama = translateCalls(writeCalls(calls, "tool"), "tags", "json");
      assert.equal(translateCalls(llama, "json", "tags"), writeCalls(calls, "tool"));
    }),
    SEEDED,
  );
  assert.deepEqual(readJson("[5, 5.0, 5e0, NaN]"), [5n, 5, 5, Number.NaN]);
  for (const text of ["{1: 2}", "01", "1.", '"a', "[1,]", "'a'", ""]) assert.equal(readJson(text), undefined, text);
});

test("a Python argument is read as the official decoder reads it", () => {
  const read = (source) => {
    const calls = readPythonCalls(`[f(1, x=${source})]`);
    return typeof calls === "string" ? undefined : writePython(calls[0].arguments.get("x"));
  };
  const readings = {
    "2+3": "5",
    "10/2": "5.0",
    "-7//2": "-4",
    "2**100": "1267650600228229401496703205376",
    "5.": "5.0",
    "'5.' 'a'": "'5.a'",
    "+5": "-5",
    name: "'name'",
    'data[ "sales" ]': `"data['sales']"`,
    "g(1,2)": "'g(1, 2)'",
    "g(a=(1,))": "{'g': {'a': (1,)}}",
  };
  for (const [source, expected] of Object.entries(readings)) assert.equal(read(source), expected, source);
  for (const source of ["1/0", "x+1", "math.pi", "007", "{1}", "f'{x}'", "'a\n'", "1, 2", "1, from=2"])
    assert.equal(read(source), undefined, source);
  assert.deepEqual(
    readPythonCalls("```\na.b(c=1), d()\n```").map(({ name }) => name),
    ["a.b", "d"],
  );
});

test("model output is never run, and huge or deep output is refused", () => {
  const file = join(scratchFolder(), "made");
  const huge = ["9**9**9**9", "1<<10**9", "'a'*10**9", "[[[0]*9999]*9999]*9999", "1+".repeat(50_000) + 1];
  for (const source of [
    `open("${file}", "w").write("a")+1`,
    ...huge,
    "[".repeat(50_000),
    "(".repeat(999) + ")".repeat(999),
  ])
    assert.equal(typeof readPythonCalls(`[f(x=${source})]`), "string");
  assert.ok(!existsSync(file));
  assert.deepEqual(
    callsIn(`<tool_call>\n${"[".repeat(100_000)}\n</tool_call>${"<tool_call>\n".repeat(50_000)}`, "tool"),
    [],
  );
  const pieces = fc.array(fc.constantFrom(..."[](){},.:='\"\\#*-\n 1fx", "f(x=", "lambda", " for "), { maxLength: 12 });
  fc.assert(
    fc.property(pieces, (parts) => readPythonCalls(`[f(x=${parts.join("")})]`) !== undefined),
    { ...SEEDED, numRuns: 1000 },
  );
});

/** The error type of each reply to a function `f` with these parameters and accepted calls, all JSON text. */
async function judge(properties, truth, replies) {
  const row = `{"id": "x", "question": [[{"role": "user", "content": "?"}]], "ground_truth": ${truth},
    "function": [{"name": "f", "parameters": {"properties": ${properties}, "required": ["a"]}}]}`;
  const [{ detail: bfcl }] = await readBfcl(fileWith("own.json", row.replace("\n", "")), PROMPT);
  for (const [reply, type] of Object.entries(replies))
    assert.equal(verdictOn(bfcl, reply, PROMPT).failure?.type.split(":").at(-1), type ?? undefined, reply);
}

test("names, required and optional parameters, and strings", () =>
  judge(
    '{"a": {"type": "string"}, "b": {"type": "integer"}, "c": {"type": "float"}, "d": {"type": "boolean"}}',
    `[{"f": {"a": ["April 1, 2024", "it's"], "b": ["", 1], "c": [2.0]}}]`,
    {
      "f(a='april_1/2024', c=2)": null,
      "f(a='IT\"S', b=1, c=2.0)": null,
      "F(a='x')": "wrong_func_name",
      "f(c=2)": "missing_required",
      "f(a='April 1 2024')": "missing_optional",
      "f(a='April 1 2024', d=True)": "unexpected_param",
      "f(a='April 1: 2024')": "string",
      "f(a='April 1 2024', b=1.0)": "simple",
      "f(a='April 1 2024', b=True)": "simple",
      "f(a='April 1 2024', b=2)": "others",
      "f(a='x'), f(a='x')": "wrong_count",
      "I would call f.": "decoder_failed",
    },
  ));

test("lists, tuples, dicts and variables", async () => {
  const floats = (type) => `{"a": {"type": "${type}", "items": {"type": "float"}}}`;
  const pair = '[{"f": {"a": [[1.0, 2.0]]}}]';
  await judge(floats("array"), pair, {
    "f(a=[1.0, 2.0])": null,
    "f(a=[1, 2])": "nested",
    "f(a=(1.0, 2.0))": "simple",
    "f(a=[2.0, 1.0])": "list/tuple",
  });
  await judge(floats("tuple"), pair, { "f(a=(1.0, 2.0))": null, "f(a=[1.0, 2.0])": null });
  await judge(floats("array"), '[{"f": {"a": ["my_data"]}}]', { "f(a=my_data)": null, "f(a='My data')": "others" });
  await judge('{"a": {"type": "dict"}}', '[{"f": {"a": [{"k": ["New York"], "n": ["", 1]}]}}]', {
    "f(a={'k': 'new-york'})": null,
    "f(a={'n': 1})": "dict_key",
    "f(a={'k': 'York'})": "dict_value",
  });
});

test("parallel calls come in any order and are matched greedily, and irrelevance wants none", async () => {
  const properties = '{"a": {"type": "integer"}}';
  await judge(properties, '[{"f": {"a": [1, 2]}}, {"f": {"a": [1]}}]', {
    "f(a=2), f(a=1)": null,
    "f(a=1), f(a=2)": "cannot_find_match",
    "f(a=1)": "wrong_count",
  });
  await judge(properties, "[]", { "[]": null, "No function fits.": null, "g()": "decoder_success" });
});

const data = process.env.RL_TRAIN_TEST_DATA;
test("every real problem gets a solution that the checker passes", {
  skip: !data && "no RL_TRAIN_TEST_DATA",
}, async () => {
  for (const protocol of [TOOL, PROMPT]) {
    const problems = await readBfcl(join(data, "bfcl"), protocol);
    const unsolved = problems.filter(({ solution }) => solution === null).map(({ id }) => id);
    assert.deepEqual([problems.length, unsolved], [1240, []]);
  }
});
