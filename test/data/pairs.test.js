import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parseEvalConfig } from "#dist/run/config/file.js";
import { pairsOf } from "#dist/run/pairs.js";
import { dataOf } from "#dist/run/task.js";
import { readSource } from "#dist/tasks/load.js";
import { assertRefused } from "../helpers/refusals.js";
import { scratchFolder } from "../helpers/scratch.js";

const [system, user, reply] = ["system", "user", "assistant"].map((role) => (content) => ({ role, content }));

async function read(source, columns = {}) {
  const { problems } = await readSource(source, "train", { pairs: columns });
  return problems.map(({ history, question, sides, unusable }) =>
    unusable ? (unusable.message ?? unusable.kind) : { prompt: [...history, user(question)], ...sides },
  );
}

async function assertReadAs(prompt, rows, [chosen, rejected] = ["Good.", "Bad."]) {
  for (const row of rows)
    assert.deepEqual(
      await read([row]),
      [{ prompt, chosen: [reply(chosen)], rejected: [reply(rejected)] }],
      JSON.stringify(row),
    );
}

const whole = (prompt) => ({ chosen: [...prompt, reply("Good.")], rejected: [...prompt, reply("Bad.")] });
const replies = { chosen: [reply("Good.")], rejected: [reply("Bad.")] };
const texts = { chosen: " Good.", rejected: "Bad.\r\n" };

test("one question, in the layouts of TRL, UltraFeedback, Argilla, OpenAI and LLaMA-Factory", () => {
  const prompt = [user("Why?")];
  const [chosen, rejected] = ["Good.", "Bad."].map((value) => ({ from: "gpt", value }));
  return assertReadAs(prompt, [
    { prompt: "Why?", ...texts },
    { prompt, ...replies },
    { prompt, ...texts },
    { Prompt: "Why?", Chosen: replies.chosen, " REJECTED": replies.rejected },
    whole(prompt),
    { prompt, ...whole(prompt) },
    { prompt: "Why?", prompt_id: "a1", ...whole(prompt), messages: whole(prompt).chosen, score_chosen: 8 },
    { messages: whole(prompt).chosen, ...texts },
    { chosen: "Why? Good.", rejected: "Why? Bad." },
    { instruction: "Why?", chosen_response: "Good.", rejected_response: "Bad." },
    { question: "Why?", response_j: "Good.", response_k: "Bad." },
    { input: { messages: prompt }, preferred_output: replies.chosen, non_preferred_output: replies.rejected },
    { conversations: [{ from: "human", value: "Why?" }], chosen, rejected },
    { prompt: JSON.stringify(prompt), chosen: JSON.stringify(chosen), rejected: JSON.stringify(replies.rejected) },
  ]);
});

test("a system message and earlier turns: Orca's columns, Anthropic's text and ChatML", async () => {
  await assertReadAs(
    [system("S"), user("Why?")],
    [
      { system: "S", question: "Why?", ...texts },
      { system: "S", input: "Why?", ...texts },
      { system: "S", ...whole([user("Why?")]) },
      { prompt: [system("S")], ...whole([user("Why?")]) },
      {
        system: "<|im_start|>system\nS<|im_end|>\n",
        prompt: "<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\n",
        chosen: "Good.<|im_end|>\n",
        rejected: "Bad.<|im_end|>\n",
      },
    ],
  );
  const written = "\n\nHuman: Hi\n\nAssistant: Say:\nHuman: yes\n\nAssistant: More.\n\nHuman: Why?\n\nAssistant:";
  const prompt = [user("Hi"), reply("Say:\nHuman: yes\n\nMore."), user("Why?")];
  await assertReadAs(prompt, [
    { chosen: `${written} Good.`, rejected: `${written} Bad.`.replaceAll("\n", "\r\n") },
    { prompt: written, ...texts },
    { prompt: written, ...replies },
    { prompt: written, chosen: `${written} Good.`, rejected: `${written} Bad.` },
    whole(prompt),
  ]);
});

test("a prompt within two texts ends at a line, a sentence or a word, and a dialogue may be a reply", async () => {
  const implicit = (start) => [{ chosen: `${start}blue.`, rejected: `${start}black.` }];
  await assertReadAs([user("The sky is")], implicit("The sky is "), ["blue.", "black."]);
  await assertReadAs([user("Look. Which?")], implicit("Look. Which?\nWell. It is "), [
    "Well. It is blue.",
    "Well. It is black.",
  ]);
  const [chosen, rejected] = ["Yes", "No"].map((word) => `User: Hi\nAssistant: ${word}`);
  await assertReadAs([user("Write a chat.")], [{ prompt: "Write a chat.", chosen, rejected }], [chosen, rejected]);
});

test("sides that part before their last turn keep all that follows, up to their last reply", async () => {
  const rest = [reply("A"), user("And?"), reply("B")];
  const [pair] = await read([{ chosen: [user("Hi"), ...rest, user("Bye")], rejected: [user("Hi"), reply("C")] }]);
  assert.deepEqual(pair, { prompt: [user("Hi")], chosen: rest, rejected: [reply("C")] });
});

test("a CSV file as a spreadsheet saves it, with columns by name or by position", async () => {
  const path = join(scratchFolder(), "pairs.csv");
  const expected = [{ prompt: [user("Why?")], ...replies }];
  writeFileSync(path, "\ufeffMy pairs;;\r\nPrompt;Chosen;Rejected\r\n\r\nWhy?;Good.;Bad.\r\n");
  assert.deepEqual(await read(path), expected);
  writeFileSync(path, "ask,worse,better\nWhy?,Bad.,Good.\n");
  assert.deepEqual(await read(path, { question: "ask", chosen: "better", rejected: "worse" }), expected);
  await assertRefused(() => read(path), /pairs\.csv.*no "chosen" field.*dpo\.columns\.chosen/);
  writeFileSync(path, "Why?,Bad.,Good.\n");
  assert.deepEqual(await read(path, { question: 1, chosen: 3, rejected: 2 }), expected);
});

const pairRows = (count, first = 0) =>
  Array.from({ length: count }, (_, i) => ({ prompt: `Question ${first + i}?`, chosen: "Good.", rejected: "Bad." }));

async function prepared(input) {
  const config = parseEvalConfig(input);
  const data = await dataOf(config, {});
  return { data, pairs: await pairsOf(config, data, {}) };
}

test("rows of no use are counted and named, and a fault of most rows is refused", async () => {
  const bad = [
    { prompt: "a", chosen: "Same", rejected: " Same\n" },
    { chosen: [user("b"), reply("x")], rejected: [user("b"), reply("x ")] },
    { prompt: "c", chosen: " ", rejected: "x" },
    { prompt: "d", chosen: "x", rejected: null },
    { chosen: "\n\nHuman: e\n\nAssistant: x", rejected: "\n\nHuman: e\n\nAssistant: " },
    { chosen: [user("f"), reply("x")], rejected: [user("f")] },
    { chosen: [user("g"), reply("x")], rejected: [user("h"), reply("y")] },
    { prompt: "", chosen: "x", rejected: "y" },
    ...pairRows(1),
  ];
  const { data } = await prepared({
    dpo: { data: [...pairRows(12), ...bad, { ...pairRows(1)[0], rejected: "Worse." }] },
  });
  const { findings, rows_read, train, validation, test: tested } = data.report.pairs;
  const found = Object.fromEntries(Object.entries(findings).filter(([, count]) => count > 0));
  assert.deepEqual(found, { same_sides: 2, empty_side: 4, unreadable: 1, empty_question: 1, duplicate: 1 });
  assert.deepEqual([rows_read, train + validation + tested], [22, 13]);
  assert.match(data.report.notes.join("\n"), /dpo\.data row 19: "chosen" and "rejected" part at message 1/);
  for (const [rows, message] of [
    [[{ prompt: "a", completion: "b", label: true }], /no "chosen" field/],
    [[{ chosen: "Yes", rejected: "No" }], /no "prompt" field.*dpo\.columns\.question/],
    [[{ prompt: "a", question: "b", ...texts }], /could both be the question.*dpo\.columns\.question/],
    [[{ prompt: "a", chosen: "[{'role': 'assistant', 'content': 'b'}]", rejected: "c" }], /double quotes/],
    [bad.slice(0, 2), /dpo\.data has no usable row\. 2 rows dropped for having the same reply/],
    [pairRows(2), /dpo\.data has too few usable problems \(2\)/],
    [[], /dpo\.data has no rows/],
  ])
    await assertRefused(() => prepared({ dpo: { data: rows } }), message);
  await assertRefused(() => prepared({ data: { train: null } }), /data\.train is null, and so is dpo\.data/);
});

test("notes name the settings of pairs, and never advise sending a reply or its score", async () => {
  const rows = pairRows(12).map(({ prompt, ...sides }) => ({ instruction: prompt, input: "Be brief.", ...sides }));
  const notesOf = async (input) => (await prepared(input)).data.report.notes.join("\n");
  const paired = await notesOf({ dpo: { data: rows.map((row) => ({ ...row, score_chosen: 8.5, topic: "cats" })) } });
  assert.match(paired, /set dpo\.columns\.question/);
  assert.match(paired, /The column "topic" is not sent/);
  const alone = await notesOf({ data: { train: rows } });
  assert.match(alone, /"rejected" is not used .* dpo\.data trains on both replies/);
  assert.doesNotMatch(alone, /prompt\.template/);
});

test("chosen replies that mark a maths answer lose no pair whose reply marks none", async () => {
  const rows = pairRows(20).map((row, i) => ({ ...row, chosen: i % 10 ? `It is \\boxed{${i}}.` : "I cannot tell." }));
  const { data, pairs } = await prepared({ dpo: { data: rows } });
  assert.deepEqual([data.task.kind, Object.values(pairs).flat().length], ["math", 20]);
});

const questionsOf = (rows) => rows.map(({ question }) => question.toLowerCase());

test("no pair is trained whose prompt is held out, among the pairs or in the other data", async () => {
  const rows = [...pairRows(40), ...pairRows(40).map((row) => ({ ...row, rejected: "Worse." }))];
  const others = pairRows(60, 20).map(({ prompt }) => ({ question: prompt.toUpperCase(), answer: "yes" }));
  for (const data of [{}, { train: rows }, { test: pairRows(5) }, { train: others }]) {
    const { data: problems, pairs } = await prepared({ data, dpo: { data: rows } });
    const heldOut = questionsOf([problems.validation, problems.test, pairs.validation, pairs.test].flat());
    assert.deepEqual(
      questionsOf(pairs.train).filter((question) => heldOut.includes(question)),
      [],
    );
    assert.ok(pairs.train.length > 40 && pairs.validation.length > 0 && pairs.test.length > 0);
    assert.equal(problems.report.pairs.findings.overlap > 0, "test" in data || data.train === others);
  }
});
