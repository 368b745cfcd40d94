/** Our maths task on MATH-500, against Math-Verify. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { evaluate } from "#dist/index.js";
import { math500, math500Path, ourVerdicts, theirVerdicts } from "./math-verify.js";

const skip = !process.env.RL_TRAIN_TEST_DATA && "needs RL_TRAIN_TEST_DATA";

/** Checks that 99% of the verdicts agree, lists the rest, and gives ours. */
function compared(t, pairs) {
  const [ours, theirs] = [ourVerdicts(pairs).verdicts, theirVerdicts(pairs).verdicts];
  const differing = pairs.flatMap((pair, i) => (ours[i] === theirs[i] ? [] : `${pair.join(" | ")} | ours: ${ours[i]}`));
  for (const line of differing) t.diagnostic(line);
  t.diagnostic(`${pairs.length - differing.length} of ${pairs.length} agree`);
  assert.ok(differing.length <= pairs.length / 100);
  return ours;
}

test("all of MATH-500 loads with no settings, and each solution earns 1", { skip }, async () => {
  const predictions = math500("test.json").map(({ solution }) => solution);
  const config = { data: { test: math500Path("test.json") }, eval: { max_samples: null } };
  const { summary } = await evaluate({ predictions }, config);
  assert.deepEqual([summary.correct, summary.mean_reward, summary.format_rate], [500, 1, 1]);
});

test("Qwen3's answers get Math-Verify's verdicts", { skip }, (t) => {
  compared(
    t,
    math500("qwen3_answers.json").map(({ answer, prediction }) => [answer, prediction]),
  );
});

/** Each changes the value of any reference that it changes at all. */
const SPOILERS = [
  (answer) => answer.replace(/\d(?=\D*$)(?<![_^]\{?\d)/, (digit) => (Number(digit) + 1) % 10),
  (answer) => answer.replace(/[1-9]/, (digit) => (Number(digit) % 9) + 1),
  (answer) => answer.replace(/ ?[-+](?!.*pm)/, (sign) => (sign.endsWith("-") ? "+" : "-")),
  (answer) => answer.replace(/\\frac\{(\d+)\}\{(\d+)\}/, "\\frac{$2}{$1}"),
  (answer) => answer.replace(/\\sqrt|\\pi/, (name) => (name === "\\pi" ? " e" : "\\sqrt[3]")),
  (answer) => answer.replace(/\]$/, ")"),
  (answer, i) => {
    const wrapped = [
      `\\pm ${answer}`,
      `\\ln ${answer}`,
      `y + ${answer}`,
      `${answer}i`,
      `${answer}\\pi`,
      `y \\ge ${answer}`,
    ];
    return /^[1-9]\d*$/.test(answer) ? [...wrapped, `(${answer}, \\infty)`][i % 7] : answer;
  },
];

test("no wrong answer that is made from a reference is paid", { skip }, (t) => {
  const pairs = math500("test.json").flatMap(({ answer }, i) =>
    [...new Set(SPOILERS.map((spoil) => spoil(answer, i)))]
      .filter((wrong) => wrong !== answer)
      .map((wrong) => [answer, `\\boxed{${wrong}}`]),
  );
  const ours = compared(t, pairs);
  assert.deepEqual(
    pairs.filter((_, i) => ours[i]),
    [],
  );
});
