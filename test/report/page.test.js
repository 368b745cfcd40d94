import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { Trace } from "#dist/report/curves.js";
import { groupOf, leftOutNote } from "#dist/report/groups.js";
import { linked } from "#dist/report/html.js";
import { sampledPlaces } from "#dist/report/logs.js";
import { pointReading } from "#dist/report/page/readings.js";
import { problemsMatching } from "#dist/report/page/sample-filter.js";
import { heardAgain, isSilent } from "#dist/report/page/state.js";
import { markPage, writePage } from "#dist/report/page-file.js";
import { reportData, reportStatus } from "../helpers/reports.js";
import { fileWith, scratchFolder } from "../helpers/scratch.js";

test("each page's code links into one valid module, so no two of its files declare the same name", () => {
  for (const entry of ["report/page/main", "report/page/sweep", "synth/review/page/main"]) {
    const code = linked(new URL(import.meta.resolve(`#dist/${entry}.js`)));
    assert.doesNotMatch(code, /^import\b/m);
    assert.equal(spawnSync(process.execPath, ["--check", fileWith("page.mjs", code)]).stderr.toString(), "");
  }
});

test("every point's label is true of the steps that it names", () => {
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 2000 }), (steps) => {
      const trace = new Trace();
      for (let step = 1; step <= steps; step++) trace.add(step, 3 * step);
      for (const point of trace.points()) {
        const { title, text } = pointReading("y", point, String);
        const [first, last] = title.match(/\d+/g).map(Number);
        assert.equal(
          text,
          last ? `y: mean ${1.5 * (first + last)}, from ${3 * first} to ${3 * last}` : `y: ${3 * first}`,
        );
      }
    }),
    { seed: 1, numRuns: 20 },
  );
});

const reply = (category, more) => ({
  completion: "",
  predicted: null,
  reward: 0,
  tokens: 1,
  correct: !category,
  error: category && { category, evidence: "" },
  ...more,
});
const tests = {
  policies: [{ name: "base" }, { name: "SFT" }, { name: "GRPO" }],
  problems: [
    [reply("format"), reply(undefined, { completion: "Cafe\u0301\n  au lait" }), reply("calculation")],
    [reply("calculation"), reply("format", { turns: [{ speaker: "lookup", text: "Oslo" }] }), reply()],
    [reply(), reply(), reply(undefined, { verdicts: [{ headline: "judge", reasons: "Terse." }] })],
  ].map((replies, i) => ({ id: "abc"[i], question: "?", answer: null, level: i ? "hard" : "easy", replies })),
};

test("filters hold together of one reply, and a search covers all that a problem shows", () => {
  const [fixed, broken] = ["Fixed by its stage", "Broken by its stage"];
  for (const [filter, expected] of [
    [{ outcome: fixed }, "ab"],
    [{ outcome: fixed, category: "format" }, "ab"],
    [{ outcome: fixed, category: "calculation" }, ""],
    [{ outcome: fixed, category: "format", model: "GRPO" }, "b"],
    [{ outcome: fixed, level: "easy" }, "a"],
    [{ outcome: broken, category: "calculation" }, "a"],
    [{ model: "GRPO", phrase: "CAFÉ au" }, "a"],
    [{ phrase: "oslo" }, "b"],
    [{ phrase: "terse", outcome: "Wrong" }, ""],
    [{ phrase: "terse" }, "c"],
  ]) {
    const found = problemsMatching(tests, { phrase: "", ...filter });
    assert.equal(found.map(({ id }) => id).join(""), expected, JSON.stringify(filter));
  }
});

const RULES = {
  weights: new Map(Object.entries({ accuracy: 1, judge: 0.5 })),
  advantage: "centred",
  masksCutOff: true,
  unpaidWhenCutOff: ["accuracy", "judge"],
};
const sample = (accuracy, judge, advantage, more) => ({
  completion: "",
  finish_reason: "stop",
  reward: advantage === null ? null : accuracy + judge / 2,
  reward_terms: { accuracy, judge },
  advantage,
  ...more,
});
const judged = (reason) => ({ judgements: { judge: { score: 2, criteria: { clarity: { score: 2, reason } } } } });
const groupWith = (...samples) => groupOf({ step: 1, id: "a", question: "?", answer: null, samples }, 1, RULES);

test("a group says which terms made the winner, what the judge said, and what was left out", () => {
  const { why, samples } = groupWith(
    sample(0, null, null, { reward_error: "judge timed out" }),
    sample(0, 1, -0.0417),
    sample(1, 0.25, 0.583, judged("Muddled.")),
    sample(0, 0, -0.542, { finish_reason: "length" }),
  );
  assert.equal(
    why,
    "The winner earned 1.13, against 0.5 for the next best: +1 from accuracy and -0.375 from judge. An advantage is " +
      "the reward minus the group's mean of 0.542. 1 of the 4 got no reward, and took no part.",
  );
  assert.deepEqual(samples[0].verdicts, [{ headline: "judge: 2.00 of 5", reasons: "clarity 2.00: Muddled." }]);
  assert.deepEqual(
    samples.map(({ notes }) => notes.join()),
    [
      "",
      "",
      "Cut off by a limit, so it gets no credit from accuracy and judge, and grpo.mask_cut_off leaves it out of the loss.",
      "Left out of training, as it got no reward: judge timed out",
    ],
  );
});

test("a group explains a tie, a failed episode and a judge that gave no reason", () => {
  assert.match(
    groupWith(sample(1, 0, 0), sample(1, 0, 0, judged(null))).why,
    /every reward is 1\. .*writes no reasons/,
  );
  assert.match(groupWith(sample(0, null, null)).why, /^No completion got a reward/);
  const failed = sample(1, 1, -0.5, { reward: 0, episode: { ending: "failed", prompt: [], messages: [] } });
  assert.match(
    groupWith(failed, sample(1, 0, 0.5)).why,
    /\+1\.5 from ranking a failed episode last and -0\.5 from judge/,
  );
});

test("the page counts the groups that it leaves out", () => {
  const numbers = sampledPlaces(200, 30).map((place) => place + 1);
  assert.match(leftOutNote(numbers, 200, 2, 4), /60 of the 200 .* latest 30, and 30 from across .* first 2 of the 4/);
  assert.equal(leftOutNote([1, 2], 2, 2, 2), "This page has all 2 groups of rollouts.jsonl.");
});

test("new marks show that a run lives, whatever its machine's clock says", () => {
  for (const skew of [-1e7, 0, 1e7]) {
    const heard = heardAgain(heardAgain(undefined, skew, 0), skew + 10_000, 10_000);
    assert.deepEqual(
      [20_000, 80_000].map((now) => isSilent(heardAgain(heard, undefined, now))),
      [false, true],
    );
  }
});

test("any error can be marked on a page without harm to its data, and no other file is marked", async () => {
  const path = join(scratchFolder(), "report.html");
  const state = { state: "running", progress: "sft", stages: [] };
  await writePage(path, { entry: "main", data: { name: "kept" }, figuresFile: "" }, state, true);
  for (const unit of ["</script>", "\u0001", "<", "\ud83d", "語"]) {
    const text = unit.repeat(2400).slice(0, 2400);
    markPage(path, { ...state, state: "failed", reason: `${text}more`, resume: { text: "Go on.", command: text } });
    assert.deepEqual([reportStatus(path).reason, reportData(path)], [`${text}\n[4 more characters]`, { name: "kept" }]);
  }
  const own = fileWith("report.html", "my own notes");
  markPage(own, state);
  assert.equal(readFileSync(own, "utf8"), "my own notes");
});
