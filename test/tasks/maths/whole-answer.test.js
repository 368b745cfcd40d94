import assert from "node:assert/strict";
import { test } from "node:test";
import { promptSettings } from "#dist/data/prompt.js";
import { mathTask } from "#dist/tasks/maths/task.js";

const tex = String.raw;
const task = mathTask(promptSettings.parse({}));
const paid = (answer, replies, question = "How many?") =>
  replies.filter((reply) => task.grade({ question, answer }, reply).correct);

test("a number that is part of something else, struck out or taken back earns nothing", () => {
  const wrong = [
    ...[tex`\boxed{18}\pi`, tex`-\boxed{18}`, tex`x = - \boxed{18}`, tex`\boxed{18}^2`, tex`$\boxed{18}x$`],
    ...[tex`\sqrt{\boxed{18}}`, tex`\frac{1}{\boxed{18}}`, tex`\boxed{18} + 1`, tex`\boxed{18}? No.`],
    ...["18 grand", "18 (in thousands)", "18, in millions", "~~18~~", "<s>18</s>", "18? No.", "18? Nope"].map(
      (said) => `Final Answer: ${said}`,
    ),
    "Final Answer: 17.9999999999999999999",
  ];
  assert.deepEqual(paid("18", wrong), []);
  const right = [
    ...[tex`- \boxed{18}`, tex`20-2=\boxed{18}`, tex`$\boxed{18}^\circ$`, tex`**\boxed{18}**`, tex`\boxed{18} eggs`],
    ...[tex`\boxed{18}!`, "Final Answer: ~~17~~ 18", "Final Answer: 18 grand pianos"],
  ];
  assert.deepEqual(paid("18", right), right);
});

test("the expression that a question asks to have rewritten is not its answer", () => {
  const boxes = (...answers) => answers.map((answer) => tex`\boxed{${answer}}`);
  for (const [question, answer, copy, other] of [
    ["Expand $(x+2)^2$.", "x^2+4x+4", "(x + 2)^2", "4+4x+x^2"],
    ["Factor the polynomial x^2 - 9 completely. Show your work.", "(x-3)(x+3)", "x^2-9", "(x+3)(x-3)"],
    [tex`Simplify \(\sqrt{12}\)`, tex`2\sqrt3`, tex`\sqrt{12}`, "2√3"],
  ])
    assert.deepEqual(paid(answer, boxes(copy, other), question), boxes(other), question);
});
