import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { promptSettings } from "#dist/data/prompt.js";
import { readChoice } from "#dist/tasks/choice/reply.js";
import { readAs, taskOfAnswers } from "#dist/tasks/kinds.js";
import { readSource } from "#dist/tasks/load.js";
import { TASKS } from "#dist/tasks/table.js";

const question = "Which is a bird?";
const ANIMALS = ["cod", "wren", "sea lion", "lion"];
const open = (prompt) => TASKS.choice.open({ prompt: promptSettings.parse(prompt) });

async function read(row) {
  const { problems } = await readSource([{ question, ...row }], "test", {});
  return { kind: taskOfAnswers(problems).kind, problem: readAs("choice", problems[0]) };
}

test("each layout is a choice with no settings, and is sent with letters", async () => {
  const rows = [
    { choices: ["cod", "wren"], answer: 1 },
    { Choices: '["cod", "wren"]', answer: "1" },
    { options: ["cod", "wren"], answer: "Wren" },
    { options: ["A) cod", "B) wren"], answer: "(b)" },
    { options: { A: "cod", B: "wren", C: null }, answer: "B" },
    { choices: { text: ["cod", "wren"], label: ["A", "B"] }, answerKey: "B" },
    { choices: { text: ["cod", "wren"], label: ["1", "2"] }, answerKey: "2" },
    { choices: ["cod", "wren"].map((text, i) => ({ text, label: "AB"[i] })), answerKey: "B" },
    { A: "cod", B: "wren", C: "", answer: "B" },
  ];
  for (const row of rows) {
    const { kind, problem } = await read(row);
    const sent = open().messages(problem).at(-1).content;
    assert.deepEqual(
      [kind, problem.answer, problem.solution, sent],
      ["choice", "B", "B", `${question}\n\nA. cod\nB. wren`],
    );
  }
  assert.equal((await read({ a: 3, b: 1, answer: 1 })).kind, "math");
});

test("a template may place the options", async () => {
  const { problem } = await read({ choices: ["cod", "wren"], answer: 1 });
  const [, user] = open({ template: "{{choices}}\n{{question}}" }).messages(problem);
  assert.equal(user.content, `A. cod\nB. wren\n${question}`);
});

test("a number is an index, and an answer that names no one option says why", async () => {
  const choices = ["1", "2", "4"];
  assert.equal((await read({ choices, answer: 1 })).problem.answer, "B");
  assert.equal((await read({ choices, answer: "4" })).problem.answer, "C");
  const why = async (row) => open().whyUngradable((await read(row)).problem);
  assert.match(await why({ choices, answer: "1" }), /index or its text/);
  assert.match(await why({ choices, answer: 3 }), /counted from 0/);
  assert.match(await why({ answer: "B" }), /"choices" or "options"/);
});

test("a reply chooses by a letter or by an option's text", () => {
  const replies = [
    ...[
      "B",
      "b",
      "(B)",
      "B.",
      "**B**",
      "B) wren",
      "Option B",
      "Wren.",
      "B, because a cod is a fish.",
      "B. A cod is a fish.",
    ],
    ...[
      "The answer is B.",
      "Answer: b",
      "The correct option is (B) wren, not C.",
      "**Answer:**\nB",
      "The answer is a wren.",
    ],
    ...["\\boxed{\\text{B}}", "<answer>B</answer>", "<think>A or C</think>B", "A is a fish.\nFinal Answer: B"],
    "A. cod is a fish\nB. wren is a bird\nSo the answer is B",
  ];
  for (const reply of replies) assert.equal(readChoice(reply, ANIMALS).strict, 1, reply);
  assert.equal(readChoice("sea lion", ANIMALS).strict, 2);
  assert.equal(readChoice("C. A and B", ["cod", "wren", "A and B"]).strict, 2);
  assert.equal(readChoice("The answer is 1.5", ["1", "5", "1.5"]).strict, 2);
  assert.deepEqual(readChoice("A wren has feathers.", ANIMALS), { strict: null, lenient: 1 });
});

test("a hedge or a denial chooses nothing", () => {
  const replies = [
    ...[
      "B or C",
      "b or c",
      "B, C",
      "B/C",
      "BC",
      "B C",
      "B and A",
      "B or A because",
      "B. cod",
      "wren or lion",
      "B\nC",
      "A. cod\nB. wren",
    ],
    ...[
      "B. Or maybe C.",
      "B, but it could also be D",
      "Answer: B\nAnswer: C",
      "The answer is not B",
      "Answer: anything but B",
    ],
    ...[
      "\\boxed{B} or \\boxed{C}",
      "\\boxed{B, C}",
      "B is wrong",
      "B is not right",
      "<think>B",
      "E",
      "I do not know",
      "",
    ],
  ];
  for (const reply of replies) assert.deepEqual(readChoice(reply, ANIMALS), { strict: null, lenient: null }, reply);
});

test("no list of several options earns a reading", () => {
  const several = fc.uniqueArray(fc.nat(3), { minLength: 2 });
  const between = fc.constantFrom(" or ", ", ", "; ", " and ", " ", "\n", " / ", ". ");
  const property = fc.property(
    several,
    between,
    fc.constantFrom("", "Answer: "),
    fc.boolean(),
    (all, gap, lead, spelt) => {
      const reply = lead + all.map((at) => (spelt ? ANIMALS[at] : "ABCD"[at])).join(gap);
      assert.equal(readChoice(reply, ANIMALS).strict, null, reply);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 400 });
});
