import assert from "node:assert/strict";
import { test } from "node:test";
import { turnsOf } from "#dist/data/problem.js";
import { promptSettings, renderTemplate } from "#dist/data/prompt.js";
import { dataSettings } from "#dist/data/settings.js";
import { readSource } from "#dist/tasks/load.js";
import { prepareData } from "#dist/tasks/prepare.js";
import { inputError } from "../helpers/refusals.js";
import { fileWith } from "../helpers/scratch.js";

const said = (role, content, more) => ({ role, content, ...more });
const [user, reply] = ["user", "assistant"].map((role) => (content, more) => said(role, content, more));
const read = async (row, options = {}) => (await readSource([row], "train", options)).problems[0];
const rowsOf = (make, count = 20) => Array.from({ length: count }, (_, i) => make(i));
const prepare = (train, { template, ...data } = {}) =>
  prepareData(dataSettings.parse({ train, ...data }), {
    seed: 1,
    task: "auto",
    prompt: promptSettings.parse({ template }),
  });

/** What a row teaches: each turn after its prompt, and the tools. Ids and names tie results to calls, and teach nothing. */
async function taught(row) {
  const problem = await read(row);
  const turns = turnsOf(problem).map(({ history = [], question, since = [], answer }) => [
    ...[...history, user(question), ...since].map(({ role, content, tool_calls }) => [
      role,
      content,
      tool_calls?.map((call) => call.arguments),
    ]),
    answer,
  ]);
  return { turns, tools: problem.tools };
}

async function assertAlike([usual, ...others]) {
  for (const row of others) assert.deepEqual(await taught(row), await taught(usual), JSON.stringify(row));
}

test("every layout of a conversation teaches the same", async () => {
  const turns = [user("A"), reply("B"), user("C"), reply("D")];
  const messages = [said("system", "S"), ...turns];
  const shared = turns.map(({ role, content }) => ({ from: role === "user" ? "human" : "gpt", value: content }));
  assert.deepEqual(
    (await taught({ messages })).turns.map((turn) => turn.at(-1)),
    ["B", "D"],
  );
  await assertAlike([
    { messages },
    { messages: [said("developer", "S"), ...turns] },
    { messages: messages.map(({ role, content }) => said(role, [{ type: "text", text: content }])) },
    { prompt: "A", messages },
    {
      prompt: null,
      messages: messages.map(({ role, content }) => ({ Role: `${role.toUpperCase()} `, Content: content })),
    },
    { system: "S", conversations: shared },
    { Conversations: JSON.stringify([{ from: "system", value: "S" }, ...shared]) },
    { system: "S", history: [["A", "B"]], instruction: "C", input: "", output: "D" },
    { chosen: messages, rejected: [] },
    { prompt: messages.slice(0, 2), chosen: messages },
    { body: { model: "m", messages } },
  ]);
  const prompt = messages.slice(0, -1);
  await assertAlike([
    { messages: messages.with(2, reply("B", { weight: 0 })) },
    { messages: messages.with(2, reply("B", { train: false })) },
    { prompt, completion: [reply("D")] },
    { prompt, completion: "D" },
    { request: { messages: prompt }, response: { choices: [{ message: reply("D") }] } },
  ]);
});

test("every shape of a call teaches the same, also where a table has padded it with nulls", async () => {
  const spec = {
    name: "dim",
    description: "Dims.",
    parameters: { type: "object", properties: { to: { type: "number" } } },
  };
  const padded = {
    ...spec,
    parameters: { type: "object", properties: { to: { type: "number", default: null }, side: null }, required: null },
  };
  const call = (given) => ({ name: "dim", arguments: given });
  const around = (calling, result = said("tool", "ok")) => [user("A"), calling, result, reply("B")];
  const openAi = (given) => reply(null, { tool_calls: [{ id: "1", type: "function", function: call(given) }] });
  const shared = [
    ["human", "A"],
    ["function_call", JSON.stringify(call({ to: 2 }))],
    ["observation", "ok"],
    ["gpt", "B"],
  ];
  await assertAlike([
    { messages: around(openAi('{"to":2}')), tools: [{ type: "function", function: spec }] },
    { messages: around(openAi(JSON.stringify('{"to":2}'))), tools: [spec] },
    { messages: around(reply(null, { function_call: call('{"to":2}') }), said("function", "ok")), functions: [spec] },
    { conversations: shared.map(([from, value]) => ({ from, value })), tools: JSON.stringify([spec]) },
    { messages: around(openAi({ to: 2, side: null })).with(0, user("A", { tool_calls: null })), tools: [padded] },
    {
      messages: around(
        reply([{ type: "tool_use", id: "1", name: "dim", input: { to: 2 } }]),
        user([{ type: "tool_result", tool_use_id: "1", content: "ok" }]),
      ),
      tools: [{ name: "dim", description: "Dims.", input_schema: spec.parameters }],
    },
  ]);
  const meant = await read({ messages: [user("A"), openAi({ to: null })] });
  assert.deepEqual(meant.call.tool_calls[0].arguments, { to: null });
  assert.equal((await read({ messages: [user("A"), reply("B")], tools: [spec] })).tools.length, 1);
});

test("thinking is read wherever it stands", async () => {
  const replies = [
    reply("<think>\nHm.\n</think>\n\nB"),
    reply("B", { reasoning_content: "Hm." }),
    reply("B", { thinking: "Hm.\n" }),
    reply([
      { type: "thinking", thinking: "Hm." },
      { type: "text", text: "B" },
    ]),
  ];
  await assertAlike(replies.map((each) => ({ messages: [user("A"), each] })));
});

test("an unwanted reply is no answer, and rows of no use are counted and named", async () => {
  const good = (i) => ({ messages: [user(`A${i}`), reply("B"), user("C"), reply("Bad", { weight: 0 })] });
  const { train, report } = await prepare([
    ...rowsOf(good),
    { messages: [user("D"), reply("Bad")], label: false },
    { prompt: "E", completion: "Bad", label: "False" },
    { messages: [said("system", "S"), reply("Hello")] },
    { messages: [user([{ type: "image_url", image_url: {} }]), reply("A cat")] },
    { prompt: "F", completion: "#N/A" },
    { messages: [user("G"), reply("B", { name: "Ann" }), user("Left open")], mood: "calm" },
  ]);
  assert.deepEqual([...new Set(train.map(({ answer }) => answer))], ["B"]);
  const { unwanted, unreadable, missing_answer } = report.findings;
  assert.deepEqual([unwanted, unreadable, missing_answer], [2, 2, 1]);
  assert.match(report.notes.join(), /row 23: "messages" asks nothing.*column "mood" is not sent.*Messages have "name"/);
  const verdicts = await prepare(rowsOf((i) => ({ prompt: `A${i}`, completion: "B", label: i % 2 })));
  const topics = await prepare(rowsOf((i) => ({ prompt: `A${i}`, completion: "B", label: i % 3 })));
  assert.deepEqual(
    [verdicts, topics].map((each) => each.report.findings.unwanted),
    [10, 0],
  );
});

test("columns that the question needs are sent once, unless the question's column is named", async () => {
  const row = { Body: "Ann has 2.", Question: "How many?", Answer: 2 };
  const problem = await read(row);
  assert.equal(renderTemplate("Q: {{question}}", problem), "Q: Ann has 2.\n\nHow many?");
  assert.equal(renderTemplate("{{question}} {{body}}", problem), "How many? Ann has 2.");
  assert.equal((await read(row, { columns: { question: "question" } })).question, "How many?");
  assert.equal(
    (await read({ instruction: "Add 2 to", input: "2", output: 4, text: "Task: Add 2 to 2" })).question,
    "Add 2 to\n\n2",
  );
});

test("dotted paths reach into nested values, and into their JSON text", async () => {
  for (const meta of [{ Gold: [7], hint: "odd" }, '{"Gold": [7], "hint": "odd"}']) {
    const problem = await read({ question: "A", meta }, { columns: { answer: "meta.gold.0" } });
    assert.deepEqual([problem.answer, renderTemplate("{{meta.hint}}", problem)], ["7", "odd"]);
  }
  const verl = (ground_truth) => read({ prompt: [user("A")], reward_model: { style: "rule", ground_truth } });
  assert.deepEqual([(await verl("3")).answer, (await verl({ target: 3 })).answer], ["3", null]);
});

test("a value that the prompt gives away is no answer, and a label that it lists is one", async () => {
  const answers = async (make, data) =>
    (await prepare(rowsOf(make), data)).train.filter(({ answer }) => answer !== null).length;
  assert.equal(await answers((i) => ({ prompt: `Make ${i + 9} from 2 and 3.`, target: i + 9 })), 0);
  assert.equal(await answers((i) => ({ target: i, nums: [2, 3] }), { template: "Make {{target}} from {{nums}}" }), 0);
  assert.equal(await answers((i) => ({ text: `Review r${"r".repeat(i)}: 0 or 1?`, target: i % 2 })), 17);
  assert.equal(await answers((i) => ({ prompt: `Double ${i + 1}.`, target: 2 * i + 2 })), 17);
});

test("one row that lacks a column, or contradicts itself, does not refuse the file", async () => {
  const rows = rowsOf((i) => ({
    question: `A${i}`,
    conversation: "Plain text",
    solution: "So.\n#### 1",
    answer: 1,
    hint: "h",
  }));
  const odd = [
    { ...rows[0], answer: 2 },
    { question: "B", answer: 1 },
    { ...rows[0], question: "[{'role': 'user', 'content': 'C'}]" },
  ];
  const { report } = await prepare([...rows, ...odd], { template: "{{question}} {{hint}}" });
  assert.deepEqual([report.problems.train, report.findings.unreadable], [17, 3]);
  assert.match(report.notes[0], /row 21: the solution ends in 1/);
});

test("replies of several kinds are text, and many odd answers among numbers are an error", async () => {
  const rows = (name, odd) => rowsOf((i) => ({ prompt: `A${i}`, [name]: i < odd ? "Many" : i }));
  assert.equal((await prepare(rows("completion", 1))).task.kind, "text");
  assert.equal((await prepare(rows("answer", 2))).report.findings.odd_answer, 2);
  await assert.rejects(
    prepare(rows("answer", 3)),
    inputError(/row 1: .* not a number.*, though 17 of the 20 answers are/),
  );
});

test("a table with no header is read by positions, and the error without them says so", async () => {
  const lines = rowsOf((i) => `Add 1, then ${i}\t${i + 1}\n`).join("");
  await assert.rejects(prepare(fileWith("a.tsv", lines)), inputError(/with no header, to its position/));
  for (const text of [lines, `My sums\n\n${lines}`, `question\tresult\n${lines}`]) {
    const { report, test: held } = await prepare(fileWith("a.csv", text), { columns: { question: 1, answer: 2 } });
    assert.equal(report.rows_read.train, 20);
    assert.equal(held[0].question, `Add 1, then ${held[0].answer - 1}`);
  }
});
