import assert from "node:assert/strict";
import { test } from "node:test";
import { readAs, taskOfAnswers } from "#dist/tasks/kinds.js";
import { readSource } from "#dist/tasks/load.js";

const tex = String.raw;

async function read(rows) {
  const { problems } = await readSource(
    rows.map((row, i) => ({ problem: `Problem ${i}`, ...row })),
    "train",
    {},
  );
  const { kind } = taskOfAnswers(problems);
  return { kind, problems: problems.map((problem) => readAs(kind, problem)) };
}
const kindOf = async (...answers) => (await read(answers.map((answer) => ({ answer })))).kind;

test("LaTeX, algebra and a contest's padded numbers are maths, and codes and dates are not", async () => {
  assert.equal(await kindOf("3", "4", tex`\frac{1}{2}`, tex`\text{odd}`, "2k", "[2, 7]", "1,-2"), "math");
  assert.equal(await kindOf("x^2 + 1", "3x - 2"), "math");
  assert.equal(await kindOf("204", "042"), "math");
  for (const answers of [
    ["02100", "00501"],
    ["2024-01-05", "2023-12-31"],
    ["12A", "3B"],
    [tex`C:\text`, tex`a\b`],
  ])
    assert.equal(await kindOf(...answers), "text", answers[0]);
});

test("a solution that marks its answer gives it, and is trained as written", async () => {
  const solutions = [
    [tex`Halve it: $\boxed{\dfrac{\pi}{2}}$.`, tex`\frac{\pi}{2}`],
    [tex`It is \boxed{\text{odd}}.`, tex`\text{odd}`],
    ["<think>\nAdd.\n</think>\n\nIt is \\boxed{1,250}.", "1250"],
    ["<reasoning>\nAdd.\n</reasoning>\n<answer>\n3\n</answer>", "3"],
    ["First add.\n\nThen halve.\nFinal Answer: 3", "3"],
  ];
  for (const name of ["solution", "completion"]) {
    const { kind, problems } = await read(solutions.map(([text]) => ({ [name]: text })));
    assert.deepEqual([kind, problems.map(({ solution, answer }) => [solution, answer])], ["math", solutions]);
  }
});

test("only plain lines get step labels, and other working that marks nothing gets the last line", async () => {
  const rows = [{ answer: "1 + 2 = <<1+2=3>>3\n#### 3" }, { answer: 3, solution: "<think>\nAdd.\n</think>\nIt is 3." }];
  assert.deepEqual(
    (await read(rows)).problems.map(({ solution }) => solution),
    ["Step 1: 1 + 2 = 3\nFinal Answer: 3", "<think>\nAdd.\n</think>\nIt is 3.\nFinal Answer: 3"],
  );
  await assert.rejects(read([{ answer: 3, solution: tex`\boxed{4}` }]), /ends in 4, but the answer is 3/);
});
