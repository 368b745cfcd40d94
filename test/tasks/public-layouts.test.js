/** Rows of our own, laid out as well-known data sets lay theirs out. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { promptSettings } from "#dist/data/prompt.js";
import { dataSettings } from "#dist/data/settings.js";
import { openTask } from "#dist/run/task.js";
import { prepareData } from "#dist/tasks/prepare.js";
import { ownSettings, TASK_KINDS } from "#dist/tasks/table.js";

const tex = String.raw;
const [user, reply] = ["user", "assistant"].map((role) => (content) => ({ role, content }));
const prompt = promptSettings.parse({});
const sections = Object.fromEntries(TASK_KINDS.map((kind) => [kind, ownSettings(kind)]));

/** Every problem that is asked can be graded. `rows` are those problems by the number of their row, from 0. */
async function prepared(make) {
  const train = Array.from({ length: 24 }, (_, i) => make(i));
  const data = await prepareData(dataSettings.parse({ train }), { seed: 1, task: "auto", prompt });
  const task = await openTask(data.task.kind, { ...sections, prompt, rewards: [] });
  const asked = [...data.train, ...data.validation, ...data.test];
  for (const problem of asked) assert.equal(task.whyUngradable(problem), null);
  const rows = Object.fromEntries(asked.map((problem) => [problem.id.slice("train-".length) - 1, problem]));
  return { ...data, kind: data.task.kind, task, rows, findings: data.report.findings };
}

test("multiple choice is read with its own names, and with its own way to number the answers", async () => {
  const texts = ["cod", "wren"];
  const labelled = texts.map((text, i) => ({ text, label: "AB"[i] }));
  for (const make of [
    (i) => ({ ctx_a: "Q", ctx: `Q${i}`, endings: texts, label: String(i % 2) }),
    (i) => ({ question: { stem: `Q${i}`, choices: labelled }, answerKey: "AB"[i % 2] }),
    (i) => ({ question_stem: `Q${i}`, choices: { text: texts, label: ["A", "B"] }, answerKey: "AB"[i % 2] }),
    (i) => ({ question: `Q${i}`, choices: texts, answer: 1 + (i % 2) }),
    (i) => ({ question: `Q${i}`, option1: "cod", option2: "wren", answer: String(1 + (i % 2)) }),
  ]) {
    const { rows, task } = await prepared(make);
    assert.deepEqual([rows[0].answer, rows[1].answer], ["A", "B"], String(make));
    assert.equal(task.messages(rows[1]).at(-1).content, "Q1\n\nA. cod\nB. wren");
  }
  const indices = await prepared((i) => ({ question: i, choices: i ? texts : ["1", "0"], answer: String(i % 2) }));
  const spelt = await prepared((i) => ({ question: i, choices: [1, i + 2], answer: i % 2 ? i + 2 : 1 }));
  assert.deepEqual([indices.rows[0].answer, spelt.rows[0].answer, spelt.rows[1].answer], ["A", "A", "B"]);
});

test("a collection of maths stays maths among proofs, letters and yes or no", async () => {
  const answers = ["proof", "B", "Yes"];
  const given = await prepared((i) => ({ problem: `P${i}`, answer: answers[i % 8] ?? tex`\frac{${i}}{7}` }));
  assert.deepEqual([given.kind, given.findings.odd_answer], ["math", 3]);
  const isRight = (row, answer) => given.task.grade(given.rows[row], tex`\boxed{${answer}}`).correct;
  assert.deepEqual([isRight(1, "B"), isRight(1, "C"), isRight(2, "yes"), isRight(2, "No")], [true, false, true, false]);

  const solved = await prepared((i) => {
    const solution = i % 6 ? tex`So $x=\boxed{${i}}$.` : "It holds by induction.";
    return { problem: `P${i}`, solution, messages: [user(`P${i}`), reply(solution)] };
  });
  assert.deepEqual([solved.kind, solved.rows[1].answer, solved.rows[6]], ["math", "1", undefined]);
  assert.equal(solved.taught.train.filter(({ solution }) => solution === "It holds by induction.").length, 4);
});

test("a solution that is only the answer is the answer, and no working", async () => {
  for (const make of [
    (i) => ({ prompt: [user(`P${i}`)], solution: `$${i}$` }),
    (i) => ({ prompt: `P${i}`, solution: `${i}`, reward_model: { ground_truth: `${i}` } }),
    (i) => ({ question: `P${i}`, final_answer: i }),
    (i) => ({ messages: [user(`P${i}`)], reference_answer: i }),
  ]) {
    const { kind, task, rows } = await prepared(make);
    assert.deepEqual([kind, task.grade(rows[7], "#### 7").correct, rows[7].solution], ["math", true, null]);
  }
});

test("a logged request that failed or was cut off is dropped and named", async () => {
  const ends = ["length", "content_filter"];
  const response = (i) => ({ choices: [{ message: reply(`R${i}`), finish_reason: ends[i] ?? "stop" }] });
  const { findings, rows, report } = await prepared((i) => ({
    request: { messages: [user(`Q${i}`)], functions: [{ name: "dim", parameters: { type: "object" } }] },
    response: i === 2 ? { error: { message: "Slow down" } } : response(i),
  }));
  assert.deepEqual([findings.unreadable, rows[3].answer, rows[3].tools[0].name], [3, "R3", "dim"]);
  assert.match(report.notes[0], /row 1: .*no finished reply.*"length"/);
});

test("a tool's results lose the tags that the template puts around them", async () => {
  const results = "<tool_response>\n1\n</tool_response>\n<tool_response>\n2\n</tool_response>\n";
  const call = '<tool_call>\n{"name": "dim", "arguments": {}}\n</tool_call>';
  const { rows } = await prepared((i) => ({
    conversations: Object.entries({ human: `Q${i}`, gpt: call + call, tool: results, model: "Done." }).map(
      ([from, value]) => ({ from, value }),
    ),
  }));
  assert.deepEqual(
    rows[0].since.slice(1).map(({ content }) => content),
    ["1", "2"],
  );
});
