import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { isBareFormula, mathSpans } from "#dist/data/math-spans.js";
import { readDraft } from "#dist/synth/draft.js";
import { objectsIn } from "#dist/synth/latex-json.js";
import { QuestionIndex, similarity } from "#dist/synth/near-copies.js";
import { STYLES, styleOf } from "#dist/synth/styles.js";
import { workedOf } from "#dist/synth/worked.js";
import { loadProblems } from "#dist/tasks/load.js";

const seeded = { seed: 7, numRuns: 300 };
const stringIn = (written) => objectsIn(`{"a": "${written}"}`)[0].a;

const FORMULAS = String.raw`\frac{1}{2} | 2\times 3 | a \neq b | \boxed{42} | \sqrt{2} | \left(x\right) | \underline{x}
  \binom{5}{2} | \text{cm} | \theta | \tan x | x \ne 0 | \nu | \nabla f | \beta\rho | \triangle ABC | x \to 0 | 3 \nmid n
  \{1, 2\} | 50\% | \forall x | a \not\in S | \upsilon | \tfrac12 | \bmod 7 | \neg p | \angle B = 90^\circ | a\,b`.split(
  / \| |\n +/,
);

test("LaTeX survives in JSON, with backslashes single, double or mixed", () => {
  const formula = fc.tuple(fc.constantFrom(...FORMULAS), fc.constantFrom(["$", "$"], ["\\(", "\\)"], ["\\[", "\\]"]));
  const piece = fc.oneof(
    formula.map(([tex, [open, close]]) => open + tex + close),
    fc.constantFrom("\nThen", "\nequal parts", "\nnot so", "\nu = 3", '"so"', "é 中", "\n\n", "\tend"),
  );
  const pieces = fc.array(fc.tuple(piece, fc.boolean()), { minLength: 1, maxLength: 8 });
  fc.assert(
    fc.property(pieces, (list) => {
      const written = list.map(([text, isSingle]) => {
        const proper = JSON.stringify(text).slice(1, -1);
        return isSingle ? proper.replaceAll("\\\\", "\\") : proper;
      });
      assert.equal(stringIn(written.join(". ")), list.map(([text]) => text).join(". "));
    }),
    seeded,
  );
  for (const tex of [
    String.raw`so \frac{a}{b} \times 2 \neq 1 and x \ne 0: \boxed{7}`,
    String.raw`\begin{cases} x \\ y \end{cases}`,
  ]) {
    assert.equal(stringIn(tex), tex);
    assert.equal(stringIn(JSON.stringify(tex).slice(1, -1)), tex);
  }
  assert.equal(stringIn(String.raw`$$\nu = 3\n$$ \u00e9`), "$$\nu = 3\n$$ é");
});

test("objects are found among prose and fences, and no text makes the reader throw", () => {
  const reply =
    'Let {x} be "odd.\n```json\n{"a": "one\ntwo}", "b": 042, "c": [0.05, 0],}\n```\n{"bad": x} {"d": 1} {"e';
  assert.deepEqual(objectsIn(reply), [{ a: "one\ntwo}", b: 42, c: [0.05, 0] }, { d: 1 }]);
  const junk = fc.array(fc.constantFrom('{"', '"', "}", "{", ":", "[", "\\", "\\n", "\\u", "$", "0", "a", ",", "\n"));
  fc.assert(
    fc.property(junk, (parts) => objectsIn(parts.join("")).every((object) => typeof object === "object")),
    seeded,
  );
  for (const text of [`{"a":${"[".repeat(50_000)}}`, '{"a":'.repeat(30_000)]) assert.deepEqual(objectsIn(text), []);
});

test("a draft is read, or dropped for its cause", () => {
  const good = { problem: "Add 3 and 4.", solution: "3 + 4 = 7", answer: 7 };
  const read = (changes, style = STYLES.gsm8k) =>
    readDraft({ text: JSON.stringify({ ...good, ...changes }), finishReason: "stop" }, style, "sums");
  const draft = { question: "Add 3 and 4.", solution: "3 + 4 = 7", answer: "7", topic: "sums" };
  assert.deepEqual(read({}), draft);
  assert.deepEqual(read({ solution: ["1. 3 + 4 = <<3+4=7>>7", "#### 7"], answer: "$7.00" }), draft);
  assert.equal(read({ Topic: " Number\nTheory" }).topic, "number theory");
  assert.equal(
    read({ solution: "So\n$$a\n= 7$$", answer: "\\boxed{007}" }, STYLES.aime).solution,
    "So\n$$a = 7$$",
    "a formula stays one step",
  );
  for (const answer of [1000, -1, 7.5, "seven", "7 or 8"]) assert.equal(read({ answer }, STYLES.aime), "bad_answer");
  for (const solution of ["3 + 4 = 7\nFinal Answer: 8", "3 + 5 = 7", "3 + 5 = 8"])
    assert.equal(read({ solution }), "inconsistent", solution);
  assert.equal(read({ solution: "So $\\boxed{8}$." }, STYLES.aime), "inconsistent");
  assert.equal(read({ problem: "Add 3 and 4. Answer: 7" }), "inconsistent");
  for (const changes of [{ solution: "" }, { solution: "7" }, { problem: {} }, { problem: "Add\u001b[2J" }])
    assert.equal(read(changes), "unreadable");
  const cut = (text) => readDraft({ text, finishReason: "length" }, STYLES.gsm8k, "sums");
  assert.equal(cut('{"problem": "Add'), "cut_off");
  assert.equal(cut(`<think>${JSON.stringify(good)}`), "cut_off");
});

test("formulas are told from prices", () => {
  const found = (text) => mathSpans(text).map(({ tex }) => tex);
  assert.deepEqual(found("It costs $5 and then $10, or $2+$3. Pay \\$4 or \\$5."), []);
  for (const sum of ["$1-$.44=$.56", "$.50+$.25", "4*$2=$(8)", "$3/$x", "5$+3$=8$", "$2*($3+$4)"])
    assert.deepEqual(found(sum), [], sum);
  assert.deepEqual(found("A pen is $20, so four are 4*20 = $80$."), []);
  assert.deepEqual(found("Share $80$ pens among $4$ boxes, at \\$2 each."), ["80", "4"]);
  assert.deepEqual(found("For $5, buy $80$ pens or $x$ pads."), ["80", "x"]);
  assert.deepEqual(found("$1-x$ and $-3$, $.5$ or $(1,2)$"), ["1-x", "-3", ".5", "(1,2)"]);
  assert.deepEqual(found("For $5, buy $x$ pens, $2n$ or $ y^2 $ or \\(z\\).\n$$a$$ \\[b\\]"), [
    "x",
    "2n",
    " y^2 ",
    "z",
    "a",
    "b",
  ]);
});

test("an answer with no delimiters is a formula only if TeX would draw it as it is meant", () => {
  const formulas = ["\\frac{2}{3}", "2\\sqrt{2}", "50\\%", "x^2+1", "\\text{(B) or none}", "4210_5"];
  const texts = ["50%", "2/3", "2^10", "$5", "file_1", "Use \\n to end a line", "C:\\temp\\old files"];
  assert.deepEqual([...formulas, ...texts].filter(isBareFormula), formulas);
});

test("other numbers, other names or another order make a near-copy, and another problem does not", () => {
  const original =
    "Omar picks 48 plums on Monday. His sister Lena picks half as many. They pack them in boxes of 6. How many boxes do they fill?";
  const index = new QuestionIndex(0.7);
  index.add("plums", original);
  index.add("apples", "小明有12个苹果，他给了小红5个，还剩多少个苹果？");
  for (const copy of [
    original.toUpperCase().replace("48", "1,200").replace("6", "2.5"),
    "Ana picks 30 pears on Friday. Her sister Kim picks half as many. They pack them in bags of 5. How many bags do they fill?",
    "How many boxes do they fill? They pack them in boxes of 6. His sister Lena picks half as many. Omar picks 48 plums on Monday.",
  ])
    assert.equal(index.find(copy)?.of, "plums", copy);
  assert.equal(index.find("小刚有30个苹果，他给了小丽8个，还剩多少个苹果？")?.of, "apples");
  assert.equal(
    index.find("Omar has 6 boxes. Lena gives him 48 more, and he sells half. How many are left?"),
    undefined,
  );
});

test("the index finds what comparing with every question finds", () => {
  const question = fc.array(fc.constantFrom("a", "b", "c", "d", "7", "+"), { minLength: 1 }).map((w) => w.join(" "));
  fc.assert(
    fc.property(fc.array(question), question, fc.constantFrom(0.3, 0.7, 1), (known, asked, threshold) => {
      const index = new QuestionIndex(threshold);
      for (const each of known) index.add(each, each);
      assert.equal(
        index.find(asked)?.of,
        known.find((each) => similarity(asked, each) >= threshold),
      );
    }),
    seeded,
  );
});

const data = process.env.RL_TRAIN_TEST_DATA;

test("the filters drop few of GSM8K's own test problems, and no price there is taken for a formula", {
  skip: !data,
}, async () => {
  const [train, problems] = await Promise.all(
    ["train", "test"].map((split) => loadProblems(join(data, `gsm8k/${split}.jsonl`), split)),
  );
  assert.equal(styleOf(train), "gsm8k");
  const index = new QuestionIndex(0.7);
  for (const { id, question } of train) index.add(id, question);
  const count = (counts) => problems.map(workedOf).filter(counts).length;
  const isDropped = (worked) =>
    typeof readDraft({ text: JSON.stringify(worked), finishReason: "stop" }, STYLES.gsm8k, "") === "string";
  assert.deepEqual(
    {
      copies: count(({ question }) => index.find(question)),
      dropped: count(isDropped),
      formulas: count(({ question, solution }) => mathSpans(question).length + mathSpans(solution).length),
    },
    { copies: 9, dropped: 8, formulas: 0 },
  );
});
