/** Files that could be misread in silence. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { dryRun, evaluate } from "#dist/index.js";
import { inputError } from "../helpers/refusals.js";
import { tinyModelFolder } from "../helpers/runs.js";
import { fileWith } from "../helpers/scratch.js";

const rowsOf = (make) => Array.from({ length: 12 }, (_, i) => make(i));
const look = (train, { columns, ...rest } = {}) =>
  dryRun({ model: { base_model: tinyModelFolder }, data: { train, columns }, ...rest });
const scoreOf = async (answer, reply, settings) =>
  (await evaluate({ predictions: [reply] }, { data: { test: [{ prompt: "Say it.", answer }] }, ...settings })).summary
    .score;

test("an instruction and its input are not parted unnoticed", async () => {
  const rows = rowsOf((i) => ({ instruction: `Do ${i}.`, input: `With ${i}`, output: "done" }));
  assert.match((await look(rows)).example.prompt, /Do (\d+)\.\n\nWith \1</);
  const columns = { question: "instruction" };
  assert.match((await look(rows, { columns })).data.notes.join(), /"input" is not sent/);
  assert.doesNotMatch(
    (await look(rows, { columns, prompt: { template: "{{instruction}}\n\n{{input}}" } })).data.notes.join(),
    /not sent/,
  );
});

test("a template takes a column of any name, and leaves other braces alone", async () => {
  const rows = rowsOf((i) => ({ question: `Item ${i}`, "Price (USD)": 5, answer: 5 }));
  const { example } = await look(rows, { prompt: { template: '{{question}} costs {{Price (USD)}} {{"a": 1}}' } });
  assert.match(example.prompt, /costs 5 \{\{"a": 1\}\}/);
});

test("two stray quotes in a TSV do not swallow the rows between them", async () => {
  const lines = rowsOf((i) => `${{ 2: '"open', 6: 'it is 5"' }[i] ?? `q${i}`}\t${i}`);
  await assert.rejects(
    look(fileWith("a.tsv", `question\tanswer\n${lines.join("\n")}\n`)),
    inputError(/line 4: a quote/),
  );
});

test("labels and codes are text, not maths", async () => {
  assert.match((await look(rowsOf((i) => ({ text: `Review ${i}`, label: i % 2 })))).example.completion, /^[01]</);
  assert.match(
    (await look(rowsOf((i) => ({ prompt: `Town ${i}`, completion: `0210${i}` })))).example.completion,
    /^0210/,
  );
});

test("chat lists are read in any column, and a tool call with no name is refused", async () => {
  const said = (role, content) => [{ role, content }];
  const rows = rowsOf((i) => ({
    prompt: JSON.stringify(said("user", `Hi ${i}`)),
    completion: JSON.stringify(said("assistant", "Yo")),
  }));
  const { example } = await look(rows);
  assert.deepEqual([example.prompt.includes("role"), example.completion], [false, "Yo<|im_end|>"]);
  const calling = rowsOf((i) => ({
    messages: [...said("user", `Hi ${i}`), { role: "assistant", content: "Yo", tool_calls: [{}] }],
  }));
  await assert.rejects(look(calling), inputError(/it has no "name"/));
});

test("answers that no reply has room for are counted", async () => {
  const rows = rowsOf((i) => ({ prompt: `Say ${i}`, completion: "x".repeat(50) }));
  assert.match(
    (await look(rows, { eval: { max_new_tokens: 40 } })).data.notes.join(),
    /10 answers have over 40 tokens/,
  );
});

test("only thinking that comes first is set aside, in the reference too", async () => {
  assert.equal(await scoreOf("<think>hm</think>\nOslo", "<think>so</think> Oslo"), 1);
  for (const junk of ["Oslo<think>junk", "junk</think>Oslo", "<think>Oslo"])
    assert.equal(await scoreOf("Oslo", junk), 0);
});

test("a JSON reply gains nothing from a fence, from invented items, or from rounding", async () => {
  const json = { eval: { metric: "json" } };
  assert.equal(await scoreOf({ a: 1 }, '```json\n[{"a": 1}]\n```', json), 0);
  assert.ok(
    (await scoreOf({ a: 1, b: [] }, '{"a": 1, "b": [1, 2, 3]}', json)) <
      (await scoreOf({ a: 1, b: [] }, '{"a": 1, "b": [1]}', json)),
  );
  assert.equal(await scoreOf({ a: "\u00e9" }, '{"a": "e\u0301"}', json), 1);
  assert.equal(await scoreOf('{"id": 1234567890123456789}', '{"id": 1234567890123456700}', json), 0.2);
});
