import assert from "node:assert/strict";
import { test } from "node:test";
import { promptSettings } from "#dist/data/prompt.js";
import { loadProblems } from "#dist/tasks/load.js";
import { mathTask } from "#dist/tasks/maths/task.js";

const [problem] = await loadProblems([{ Question: "Is {{unit}} $& ok?", answer: 40, Unit: "kg", tags: [1] }], "test");
const task = mathTask(promptSettings.parse());

test("the default prompt asks for the marked form", () => {
  const [system, user] = task.messages(problem);
  assert.deepEqual([system.role, user], ["system", { role: "user", content: problem.question }]);
  assert.match(system.content, /"Final Answer:" followed by/);
});

test("a template fills in columns once, and leaves other braces alone", () => {
  const settings = promptSettings.parse({ system: null, template: '{{ question }} {{unit}} {{tags}} {{"a": 1}}' });
  assert.deepEqual(mathTask(settings).messages(problem), [
    { role: "user", content: 'Is {{unit}} $& ok? kg [1] {{"a": 1}}' },
  ]);
  assert.equal(promptSettings.safeParse({ template: "{question}" }).success, false);
});

test("a grade has both readings and the error", () => {
  assert.deepEqual(task.grade(problem, "Step 1: 10 + 20 = 30\nFinal Answer: 30"), {
    answer: "30",
    correct: false,
    lenientAnswer: "30",
    lenientCorrect: false,
    error: { absolute: 10, relative: 0.25 },
    steps: 1,
  });
  const { correct, lenientCorrect, error } = task.grade(problem, "It is 40.0 kg");
  assert.deepEqual([correct, lenientCorrect, error], [false, true, null]);
});

test("without a numeric reference nothing is right or wrong", () => {
  for (const answer of [null, "Paris"]) assert.equal(task.grade({ ...problem, answer }, "no idea").correct, null);
});
