import assert from "node:assert/strict";
import { test } from "node:test";
import { problemOf } from "#dist/data/layouts.js";
import { readAs, taskOfAnswers } from "#dist/tasks/kinds.js";

const read = (row, columns, line = 1) =>
  readAs("math", problemOf({ row, origin: `f line ${line}` }, "train-1", { columns }));
const refused = (message) => ({ name: "InputError", message });
const say = (role, content) => ({ role, content });
const withAnswers = (...answers) => answers.map((answer, i) => read({ question: "q", answer }, {}, i + 1));

test("every form of a row gives the same question and answer", () => {
  const messages = [say("user", "q"), say("assistant", "a")];
  const forms = [
    [{ Question: "q", ANSWER: "a" }],
    [{ Prompt: "q", Completion: "a" }],
    [{ input: "q", output: "a" }],
    [{ Messages: messages }],
    [{ messages: JSON.stringify(messages) }],
    [{ prompt: messages.slice(0, 1), completion: messages.slice(1) }],
    [{ chat: JSON.stringify(messages), prompt: "other" }, { messages: "chat" }],
    [
      { Text: "q", Gold: "a", question: "other", answer: "other" },
      { question: "text", answer: "gold" },
    ],
  ];
  for (const [row, columns] of forms) {
    const { question, answer, solution, row: kept } = readAs("text", read(row, columns));
    assert.deepEqual([question, answer, solution, kept], ["q", "a", "a", row]);
  }
});

test("the messages before the last question are kept, and a row may end without a reply", () => {
  const history = [say("system", "s"), say("user", "u"), say("assistant", "a")];
  const problem = read({ messages: [...history, say("user", "q")] });
  assert.deepEqual([problem.history, problem.question, problem.answer], [history, "q", null]);
});

test("ambiguous, missing and malformed columns name the line and the cure", () => {
  const cases = [
    [{ question: "q", prompt: "p" }, {}, /line 1: "question" and "prompt".*\["question","prompt"\].*columns\.question/],
    [{ prompt: "q", answer: 1, completion: "1" }, {}, /"answer" and "completion".*data\.columns\.answer/],
    [{ instruction: "i", text: "x", output: "y" }, {}, /"instruction" and "text"/],
    [{ body: "q" }, {}, /\["body"\].*data\.columns\.question/],
    [{ question: "q" }, { answer: "gold" }, /no "gold".*\["question"\].*data\.columns\.answer/],
    [{ messages: "hello" }, {}, /line 1: "messages" is not a JSON list/],
    [{ messages: [say("user", "q"), say("tool", "t")] }, {}, /at message 2/],
    [{ messages: [say("assistant", "a")] }, {}, /asks nothing/],
    [{ question: "q", answer: 3, solution: "1 + 1\n#### 2" }, {}, /ends in 2, but the answer is 3/],
  ];
  for (const [row, columns, message] of cases) assert.throws(() => read(row, columns), refused(message));
});

test("a worked solution may stand in a column of its own, or in the assistant's message", () => {
  const rows = [
    [{ question: "q", answer: 2, Solution: "1 + 1 = 2" }],
    [{ question: "q", answer: "1 + 1 = 2\n#### 2", solution: "unused" }],
    [{ question: "q", answer: "unused\n#### 2", why: "1 + 1 = 2\n#### 2" }, { solution: "why" }],
    [{ messages: [say("user", "q"), say("assistant", "1 + 1 = 2")], answer: 2 }],
  ];
  for (const [row, columns] of rows) assert.equal(read(row, columns).solution, "Step 1: 1 + 1 = 2\nFinal Answer: 2");
  assert.equal(read({ question: "q", answer: 2 }).solution, null);
});

test("outside maths an answer stays as it is written", () => {
  const answers = withAnswers("007", "a\n#### b", { a: [1] }, false, 0).map((each) => readAs("text", each).answer);
  assert.deepEqual(answers, ["007", "a\n#### b", '{"a":[1]}', "false", "0"]);
});

test("the answers decide the task, and a mix is refused at the odd row", () => {
  assert.equal(taskOfAnswers(withAnswers(1, "$2", "x\n#### 3", "")).kind, "math");
  assert.equal(taskOfAnswers(withAnswers("Paris", "[sic]", "#### Title\nBody")).kind, "text");
  assert.equal(taskOfAnswers(withAnswers({ a: 1 }, "[1]")).kind, "json");
  assert.equal(taskOfAnswers([read({ question: "q" })]).kind, "math");
  assert.equal(taskOfAnswers([read({ prompt: "q" })]).kind, "text");
  assert.throws(() => taskOfAnswers(withAnswers(1, "1O", 3)), refused(/^f line 2: .*"1O" is not a number.*"task"/));
  assert.throws(() => taskOfAnswers(withAnswers("{}", "[]", '{"a":')), refused(/^f line 3: .*not a JSON object/));
});
