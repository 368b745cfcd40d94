import assert from "node:assert/strict";
import { describe, test } from "node:test";
import fc from "fast-check";
import { readAnswer } from "#dist/tasks/maths/answer.js";
import { parseNumber } from "#dist/tasks/maths/number.js";
import { numberOf } from "#dist/tasks/maths/statement.js";
import { countSteps } from "#dist/tasks/maths/steps.js";

const tex = String.raw;

function numbersIn(text) {
  const { strict, lenient } = readAnswer(text);
  return { strict: numberOf(strict), lenient: numberOf(lenient) };
}

const MARKED = [
  ["Final Answer: $1,250.00", 1250],
  ["Final Answer: 3/4", 0.75],
  ["Final Answer: N = 7", 7],
  ["**Final Answer:**\n18", 18],
  [tex`\boxed{2{,}500}`, 2500],
  [tex`\boxed{\frac{1}{2}}`, 0.5],
  ["#### Step 1: add\n30 + 34\n#### 64", 64],
  ["Final Answer: 9\nWait.\nFinal Answer: 11", 11],
  ["Final Answer: −7 degrees", -7],
  ["Final Answer: 15\n\nNote that 3 or 4 boxes of 20 would give 60, and then the answer is 2.", 15],
  ["Final Answer: 15. Note that 3 or 4 boxes hold 20 = 2 * 10.", 15],
  ["Final Answer: 15, and note that she needs 3 or 4 boxes, with x = 20 in each", 15],
  ["Final Answer: 15 (3 boxes of 5)", 15],
  ["Final Answer: 15, because 20 - 15 = 5", 15],
  ["Final Answer: 15\nThe final answer is based on 3 boxes. I hope this final answer helps 2 people.", 15],
  ["Final Answer: 15\nFinal Answer:", 15],
  ["Final Answer: 15 Final Answer: 16", 16],
  ["final answer: 15\r\n", 15],
  ["**Final Answer**: **$18**", 18],
  ["__Final Answer:__ _18_", 18],
  ["### ✅ Final Answer\n\nJanet makes **$18** every day from 9 eggs.", 18],
  ["### Final Answer:\n$$\n\\boxed{18}\n$$", 18],
  ["Final Answer: Mr. Lee has 12 apples.", 12],
  ["Final Answer: 18 dollars for 9 eggs", 18],
  ["Final Answer: 18 in 3 days", 18],
  ["Final Answer: $18/day", 18],
  ["Final Answer: 30 + 12 = 42", 42],
  ["Final Answer: (3 + 4) * (1 + 1) = 14", 14],
  ["Final Answer: 20% of 50 = 10", 10],
  ["Final Answer: 3/4 or 0.75", 0.75],
  ["Final Answer: 25%", 25],
  ["Final Answer: -$5", -5],
  ["Final Answer: .5", 0.5],
  ["Final Answer: 1 1/2 hours", 1.5],
  ["Final Answer: 2½", 2.5],
  ["Final Answer: 1.1 million", 1100000],
  ["Final Answer: 12 cm^2", 12],
  ["Final Answer: 12 m2", 12],
  [tex`\boxed{12 \text{ cm}^2}`, 12],
  ["Final Answer: N = 7, since 14 / 2 = 7 and 7 + 1 = 8", 7],
  ["Final Answer: 15 (20 - 5)", 15],
  ["Final Answer: She needs to eat at least 21 buns.", 21],
  ["Final Answer: 0", 0],
  ["Final Answer: -0", 0],
  ["Final Answer - 8", 8],
  ["The final answer is 8.", 8],
  [tex`The final answer is $\boxed{8}$. I hope it is correct.`, 8],
  [tex`So \(\boxed{\$1,\!200 \text{ dollars}}\) for 3 days`, 1200],
  [tex`\boxed{-\dfrac{3}{4}}`, -0.75],
  [tex`\boxed{90^\circ}`, 90],
  [tex`\boxed{5}, so the answer is \boxed{5}`, 5],
  ["\\boxed{5}\nNo: \\boxed{6}", 6],
  ["So the answer is **72** clips.", 72],
  ["The answer is: 72", 72],
  ["**Answer:** Tom has 72 clips.", 72],
  ["<answer>72</answer>", 72],
  ["<SOLUTION>72</SOLUTION>", 72],
  [tex`\boxed{\sqrt{4}}`, 2],
  ["The answer is 72\nFinal Answer: N", 72],
  ["Final Answer:\n- 72 clips", 72],
  ["3 + 4 = 7\nA: 7", 7],
  ["3 + 4 = 7 #### 7", 7],
  ["#### 64\n#### 2. Check the sum", 64],
  ["<think>Final Answer: 1</think>Final Answer: 2", 2],
];

/** No answer is marked, or the marked one is unclear: only the last number is left. */
const UNMARKED = [
  ["Therefore, 30 + 12 = 42", 42],
  ["the total is 3,400.", 3400],
  ["so 16-3", 3],
  ["#### 1. Add the apples\nThere are 5", 5],
  ["To get the final answer, add 3 and 4", 4],
  ["Steps to the final answer:\n1. Add 3 to get 9", 9],
  ["Final Answer: 3 + 4", 4],
  ["Final Answer: 3 * 3", 3],
  ["Final Answer: If she buys 3, she pays 12", 12],
  ["Final Answer: 5 6 7", 7],
  ["Final Answer: 5-7", 7],
  ["Final Answer: 2 hours 30 minutes", 30],
  ["Final Answer: The cost of 3 shirts is $45", 45],
  ["Final Answer: not 5", 5],
  ["Final Answer: more than 5", 5],
  ["Final Answer: 10+John's age", 10],
  ["The answer is 46\n<answer>Cannot be determined</answer>", 46],
  [tex`\boxed{12`, 12],
];

const NONE = [
  "",
  "Final Answer: N",
  "Final Answer: 5 or 6 or 7",
  "Final Answer: 5 apples or maybe even 6 apples",
  "Final Answer: either 5 or 6",
  "Final Answer: 5, 6, 7",
  "Final Answer: 5 (or 6)",
  "Final Answer: 5, or perhaps 6",
  "Final Answer: 5. Or 6.",
  "Final Answer: 5. Actually, 6.",
  "Final Answer: 5\nor 6",
  "Final Answer: x = 5 or x = 6",
  "Final Answer: between 5 and 7",
  "Final Answer: 5\nFinal Answer: 5 or 6",
  tex`Final Answer: \boxed{5} or \boxed{6}`,
  tex`\boxed{5} or 6`,
  "Final Answer: 1/0",
  `Final Answer: ${"9".repeat(400)}`,
  "<think>Final Answer: 42",
  "<think>Final Answer: 42</think>I do not know.",
];

describe("reading an answer", () => {
  const cases = [
    ...MARKED.map(([text, value]) => [text, value, value]),
    ...UNMARKED.map(([text, value]) => [text, null, value]),
    ...NONE.map((text) => [text, null, null]),
  ];
  for (const [text, strict, lenient] of cases) {
    test(JSON.stringify(text.slice(0, 80)), () => assert.deepEqual(numbersIn(text), { strict, lenient }));
  }
});

const pieces = [
  "Final Answer:",
  "####",
  "\\boxed{",
  "}",
  "\\frac",
  "{",
  "\n",
  " ",
  "or",
  "=",
  "-",
  "1",
  "0",
  ",",
  ".",
  "/",
  "e",
  "**",
  "(",
  "$",
  "answer is ",
  "Step 1:",
];
const noise = fc
  .array(fc.oneof(fc.constantFrom(...pieces), fc.string({ maxLength: 3 })), { size: "medium" })
  .map((parts) => parts.join(""));

test("a last marked answer is read whatever comes before it", () => {
  const property = fc.property(noise, fc.integer(), fc.boolean(), (before, value, commas) => {
    const written = commas ? value.toLocaleString("en-US") : value;
    assert.equal(numbersIn(`${before}\nFinal Answer: ${written}`).strict, value);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("any text reads as a finite number or as none, and a strict reading is the lenient one too", () => {
  const property = fc.property(noise, (text) => {
    const { strict, lenient } = numbersIn(text);
    assert.ok(lenient === null || Number.isFinite(lenient));
    assert.ok(strict === null || strict === lenient);
  });
  fc.assert(property, { seed: 2, numRuns: 1000 });
});

test("a list of guesses never earns a reading", () => {
  const guesses = fc.uniqueArray(fc.nat(99), { minLength: 2 });
  const property = fc.property(guesses, fc.constantFrom(" or ", ", ", "; ", " and ", " ", " | "), (values, between) => {
    assert.equal(readAnswer(`Final Answer: ${values.join(between)}`).strict, null);
  });
  fc.assert(property, { seed: 3, numRuns: 300 });
});

test("a reference is a number only if it is nothing else", () => {
  const texts = [
    "1,250",
    "$3.50",
    "-7",
    "25%",
    "3/4",
    "0.30000000000000004",
    "1e+21",
    "1,5",
    "0,500",
    "3 pigs",
    "Paris",
    "",
  ];
  assert.deepEqual(texts.map(parseNumber), [1250, 3.5, -7, 25, 0.75, 0.3, 1e21, null, null, null, null, null]);
});

test("steps count once each, and only if they say something before the answer", () => {
  const steps = (text) => countSteps(readAnswer(text).working);
  assert.equal(steps("Step 1: a + b\nStep 2: Halve the sum.\nFinal Answer: 3"), 2);
  assert.equal(steps("**Step 1:** add the two\n### Step 2\n6 / 2 = 3\n3. 先把两个数加起来"), 3);
  assert.equal(steps("Step 1: Then add 2.\nStep 2: then add  2\nStep 3: ...\nStep 4:\nFinal Answer: 3"), 1);
  assert.equal(steps("<think>Step 1: 1 + 2 = 3</think>It is 3.5 in all"), 0);
  assert.equal(steps("1. a\n2. b\n3. ok\n4. 4\n5. go go go\nFinal Answer: 18"), 0);
  assert.equal(steps("1. one\n2. two words\n3. 1 2 3\n4. add 9\nFinal Answer: 18"), 1);
  for (const answer of ["Final Answer: 18", "\\boxed{18}", "#### 18", "The answer is 18."])
    assert.equal(steps(`1. 9 + 9 = 18\n${answer}\n2. 9 * 2 = 18\n3. That is all of it.`), 1, answer);
});
