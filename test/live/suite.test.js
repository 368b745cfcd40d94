/** Token F1 against SQuAD's scorer, and a suite's reports in parsers that we did not write. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { runSuite, tokenF1 } from "#dist/index.js";
import { readLines, scratchFolder } from "../helpers/scratch.js";
import { installed, pythonPath, runInstaller } from "./setup.js";

/** The scorer left transformers after version 4, so these stand apart from the other tests' Python. */
const PACKAGES = ["transformers==4.57.6", "junitparser==5.0.3", "markdown-it-py==4.4.0", "mdurl==0.1.2"];
const packages = installed("suite-references", PACKAGES.join(), (prefix) => {
  const flags = ["--quiet", "--no-deps", "--no-compile", "--upgrade", "--target", prefix];
  runInstaller(pythonPath(), ["-m", "pip", "install", ...flags, ...PACKAGES]);
});

function python(...call) {
  const args = ["-X", "utf8", fileURLToPath(new URL("suite_reference.py", import.meta.url)), packages];
  return JSON.parse(execFileSync(pythonPath(), args, { input: JSON.stringify(call), maxBuffer: 2 ** 26 }));
}

/** Gives the number of pairs compared. SQuAD drops a reference that has no token, so those are left out. */
function assertAgrees(pairs, context) {
  const scored = python("squad_f1", pairs).flatMap((score, i) => (score === null ? [] : [[score, pairs[i]]]));
  // The two take the same ratio by other formulas.
  for (const [score, pair] of scored)
    assert.ok(Math.abs(tokenF1(...pair) - score) < 1e-12, `${JSON.stringify(pair)} is ${score} in SQuAD (${context})`);
  return scored.length;
}

test("token F1 is SQuAD's on generated text", () => {
  const seed = Number(process.env.RL_TRAIN_TEST_SEED ?? Date.now());
  const words = fc.constantFrom(
    "a",
    "An",
    "the",
    "THE",
    "then",
    "cat",
    "Cat",
    "café",
    "Straße",
    "кот",
    "3.14",
    "1,000",
  );
  const piece = fc.oneof(words, fc.constantFrom(" ", " ", " ", "\n", "\t"), fc.string({ maxLength: 2 }));
  const text = fc.array(piece, { maxLength: 24, size: "max" }).map((pieces) => pieces.join(""));
  assert.ok(assertAgrees(fc.sample(fc.tuple(text, text), { seed, numRuns: 10_000 }), `seed ${seed}`) > 8000);
});

const data = process.env.RL_TRAIN_TEST_DATA;
test("token F1 is SQuAD's on GSM8K's ASCII rows", { skip: !data && "RL_TRAIN_TEST_DATA is not set" }, () => {
  const pairs = readLines(data, "gsm8k", "test.jsonl").map(({ question, answer }) => [answer, question]);
  const plain = pairs.filter((pair) => /^[\n -~]*$/.test(pair.join("")));
  assert.ok(assertAgrees(plain, "GSM8K") > 1000);
});

const ODD = '</testcase> ]]> "&amp;" <b>x</b> [a](b) `` | \\| *y* 北京😀';

async function oddRun() {
  const [out, baseline] = [scratchFolder(), join(scratchFolder(), "baseline.json")];
  const cases = [ODD, "good", "absent"].map((name) => ({
    name,
    prompt: `# ${ODD}\n\`\`\``,
    keywords: [ODD],
    tags: [ODD],
  }));
  await runSuite({ cases, subject: { predictions: [ODD, ODD, ODD] } }, { baseline, saveBaseline: true });
  const predictions = { [ODD]: "one\r\n````\n<img src=x>\u0000\u001b\ud800", good: ODD };
  await runSuite({ name: ODD, cases, subject: { predictions } }, { baseline, out });
  return out;
}

test("junitparser reads every case, its outcome and its text", async () => {
  const { stated, counted, cases } = python("junit", join(await oddRun(), "junit.xml"));
  assert.deepEqual([stated, counted], [[4, 2, 1], stated]);
  assert.deepEqual(
    cases.map(([name, results]) => [name, results[0]?.[0]]),
    [
      [ODD, "Failure"],
      ["good", undefined],
      ["absent", "Error"],
      ["(mean score)", "Failure"],
    ],
  );
  const [, message, text] = cases[0][1][0];
  assert.equal(message, `missing ${JSON.stringify(ODD)}`);
  assert.ok(text.endsWith("one\r\n````\n<img src=x>\uFFFD\uFFFD\uFFFD"));
});

test("in the Markdown, text from the suite and the model is only ever code", async () => {
  const tokens = python("markdown", join(await oddRun(), "report.md"));
  const contents = (...types) => tokens.filter(([type]) => types.includes(type)).map(([, content]) => content);
  assert.deepEqual(contents("html_inline", "html_block", "link_open", "image", "em_open"), [
    "<!-- Written by rl-train suite. -->\n",
  ]);
  assert.doesNotMatch(contents("text").join(), /testcase|北京|img/);
  // The title, the tag's row, the list of regressions and the case's heading.
  assert.equal(contents("code_inline").filter((content) => content === ODD).length, 4);
  assert.equal(contents("td_open").length, 16);
  assert.equal(contents("fence").length, 3);
});
