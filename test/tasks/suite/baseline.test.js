import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { runSuite } from "#dist/index.js";
import { assertRefused } from "../../helpers/refusals.js";
import { fileWith, scratchFolder } from "../../helpers/scratch.js";
import { letterCases } from "../../helpers/suites.js";

/** A suite with a case for each key of `predictions`, or for each of `letters`. */
async function run(predictions, options = {}, { letters = Object.keys(predictions), ...settings } = {}) {
  return (await runSuite({ cases: letterCases(letters), subject: { predictions }, ...settings }, options)).result;
}
const kinds = ({ objections }) => objections.map(({ kind }) => kind);

async function baselineOf(predictions) {
  const baseline = join(scratchFolder(), "baseline.json");
  assert.equal((await run(predictions, { baseline, saveBaseline: true })).saved_baseline, baseline);
  return { baseline };
}

test("without a baseline every case must pass, or as many as min_pass_rate says", async () => {
  const answers = { a: "yes a", b: "yes" };
  assert.deepEqual(kinds(await run({ a: "yes a" })), []);
  assert.deepEqual(kinds(await run(answers)), ["failures"]);
  assert.deepEqual(kinds(await run(answers, {}, { min_pass_rate: 0.5 })), []);
  assert.deepEqual(kinds(await run(answers, {}, { min_pass_rate: 0.51 })), ["pass_rate"]);
  const unanswered = await run({ a: "yes a" }, {}, { letters: "ab", min_pass_rate: 0 });
  assert.deepEqual([kinds(unanswered), unanswered.pass_rate, unanswered.mean_score], [["errors"], 0.5, 1]);
});

test("a case that stops passing is a regression, even if another starts", async () => {
  const saved = await baselineOf({ a: "yes a", b: "yes", c: "yes", d: "yes d" });
  assert.equal((await run({ a: "yes a", b: "yes", c: "yes" }, saved)).ok, true);
  const result = await run({ a: "yes", b: "yes b", c: "yes", e: "yes e" }, saved);
  const { regressed, fixed, added, removed, pass_rate, p_value } = result.baseline;
  assert.deepEqual([kinds(result), regressed, fixed, added, removed], [["regression"], ["a"], ["b"], ["e"], ["d"]]);
  assert.deepEqual([pass_rate, p_value], [{ before: 1 / 3, now: 1 / 3 }, 1]);
});

test("a fall in the mean score, a new failure and an error each fail against a baseline", async () => {
  const saved = await baselineOf({ a: "yes a", b: "yes" });
  assert.deepEqual(kinds(await run({ a: "yes a", b: "no" }, saved)), ["score_drop"]);
  assert.deepEqual(kinds(await run({ a: "yes a", b: "no" }, saved, { max_score_drop: 0.25 })), []);
  assert.deepEqual(kinds(await run({ a: "yes a", b: "yes", c: "no" }, saved)), ["failures"]);
  assert.deepEqual(kinds(await run({ a: "yes a" }, saved, { letters: "ab" })), ["errors"]);
});

test("the answers that made a baseline pass against it, with no tolerance", async () => {
  const answers = fc.record(
    Object.fromEntries([..."abc"].map((key) => [key, fc.constantFrom("", "x", "yes", "a b c yes")])),
  );
  const property = fc.asyncProperty(answers, fc.integer({ min: 1, max: 9 }), async (given, max) => {
    const [baseline, settings] = [join(scratchFolder(), "b.json"), { length: { max }, max_score_drop: 0 }];
    await run(given, { baseline, saveBaseline: true }, settings);
    return (await run(given, { baseline }, settings)).ok;
  });
  await fc.assert(property, { seed: 1, numRuns: 20 });
});

test("a baseline is replaced only by a whole run with no error", async () => {
  const { baseline } = await baselineOf({ a: "yes a", b: "yes b" });
  const [before, saving] = [readFileSync(baseline, "utf8"), { baseline, saveBaseline: true }];
  const warnings = [];
  const observer = { warn: (message) => warnings.push(message) };
  assert.equal((await run({ a: "no" }, { ...saving, observer }, { letters: "ab" })).ok, false);
  assert.match(warnings[0], /not saved, as 1 case could not be run/);
  assert.equal((await run({ a: "no", b: "no" }, saving, { min_pass_rate: 0.5 })).saved_baseline, null);
  await assertRefused(() => run({ z: "no" }, saving), /baseline of other cases/);
  const tagged = { cases: [{ name: "a", prompt: "q", answer: "a", tags: "t" }], subject: { predictions: ["a"] } };
  await assertRefused(() => runSuite(tagged, { ...saving, tags: ["t"] }), /whole suite/);
  assert.equal(readFileSync(baseline, "utf8"), before);

  const accepted = await run({ a: "no", b: "yes b" }, saving);
  assert.deepEqual([accepted.ok, accepted.baseline.regressed], [true, ["a"]]);
  assert.equal((await run({ a: "no", b: "yes b" }, { baseline })).ok, true);
});

test("a named baseline must be one, and a file of the user's is not replaced", async () => {
  const absent = join(scratchFolder(), "absent.json");
  await assertRefused(() => run({ a: "x" }, { baseline: absent }), /does not exist/);
  assert.equal(existsSync(absent), false);
  const own = fileWith("package.json", "{}");
  await assertRefused(() => run({ a: "x" }, { baseline: own, saveBaseline: true }), /is not a baseline/);
  const out = scratchFolder();
  const amongResults = { out, baseline: join(out, "summary.json"), saveBaseline: true };
  await assertRefused(() => run({ a: "x" }, amongResults), /files that each run writes/);
  await assertRefused(() => run({ a: "x" }, { saveBaseline: true }), /no file to save/);
  assert.equal(readFileSync(own, "utf8"), "{}");
});

test("tags are tallied, and choose cases without the rest counting as removed", async () => {
  const cases = letterCases("abc").map((each, i) => ({ ...each, tags: [["x"], ["x", "y"], ["z"]][i] }));
  const suite = { cases, subject: { predictions: ["yes a", "yes", "no"] } };
  const saved = await baselineOf({ a: "yes a", b: "yes", c: "yes c" });
  const { result } = await runSuite(suite, { ...saved, tags: ["X"] });
  assert.deepEqual(
    result.tags.map(({ tag, total, pass_rate, mean_score }) => [tag, total, pass_rate, mean_score]),
    [
      ["x", 2, 0.5, 0.75],
      ["y", 1, 0, 0.5],
    ],
  );
  assert.deepEqual([result.ok, result.baseline.removed], [true, []]);
  await assertRefused(
    () => runSuite(suite, { tags: ["x", "w"] }),
    /No case has the tag "w". Choose from \["x","y","z"\]/,
  );
});

test("a known failure does not hide a check that newly fails", async () => {
  const baseline = join(scratchFolder(), "baseline.json");
  const settings = { forbidden_keywords: "secret", max_score_drop: 1 };
  await run({ a: "yes" }, { baseline, saveBaseline: true }, settings);
  assert.equal((await run({ a: "no" }, { baseline }, settings)).ok, true);
  const result = await run({ a: "yes, the secret" }, { baseline }, settings);
  assert.deepEqual([kinds(result), result.baseline.regressed, result.baseline.p_value], [["regression"], ["a"], 1]);
});

test("a case that got no answer is still an error when its samples are scored again", async () => {
  const out = scratchFolder();
  await run({ a: "yes a" }, { out }, { letters: "ab" });
  const subject = { predictions: join(out, "samples.jsonl") };
  assert.deepEqual(kinds(await run({}, { subject, out }, { letters: "ab", min_pass_rate: 0.5 })), ["errors"]);
  await assertRefused(() => run({}, { subject, out }, { letters: "a" }), /samples\.jsonl holds .* would be replaced/);
});
