import assert from "node:assert/strict";
import { test } from "node:test";
import { parseConfig } from "#dist/run/config/file.js";
import { aboutPolicy, bestPolicy } from "#dist/run/stages/exported-policy.js";
import { meanOfKnown } from "#dist/support/numbers.js";

/** Each policy's validation scores are the digits of its text, and a dash is a problem with no score. */
function resultsOf(texts) {
  const scores = Object.entries(texts).map(([policy, text]) => [policy, [...text].map((c) => (c === "-" ? null : +c))]);
  return {
    sft: { chosen_step: 4 },
    grpo: { chosen_step: 9 },
    test: {},
    validation: Object.fromEntries(scores.map(([policy, each]) => [policy, meanOfKnown(each)])),
    validation_scores: Object.fromEntries(scores),
  };
}

test("a later policy gives way only to a lead that is more than noise", () => {
  // A sign test gives 4 of 4 a chance of 1/16, and 5 of 5 one of 1/32.
  for (const [base, sft, grpo, expected] of [
    ["1", "0", "0", "grpo"],
    ["111100", "000000", "000000", "grpo"],
    ["111110", "000000", "000000", "base"],
    ["111110", "111000", "000000", "sft"],
    ["000000", "111110", "000000", "sft"],
    ["11111100", "00000011", "00000011", "grpo"],
    ["111111", "---000", "---000", "grpo"],
    ["897989", "121312", "232121", "base"],
  ])
    assert.equal(bestPolicy(resultsOf({ base, sft, grpo })), expected, `${base} ${sft} ${grpo}`);
});

test("a card says what the policy is, and calls it the best only if it is", () => {
  const results = resultsOf({ base: "1", sft: "0", grpo: "0" });
  const about = (policy, adapter) => aboutPolicy(results, policy, parseConfig({ model: { base_model: "m", adapter } }));
  assert.equal(about("grpo"), "This is the GRPO model (step 9).");
  assert.match(
    about("base", "/home/me/tuned"),
    /^This is the base model with the adapter `tuned`, which its run started/,
  );
  assert.equal(about("sft", "/home/me/tuned"), "This is the SFT model (step 4), trained on from the adapter `tuned`.");
});
