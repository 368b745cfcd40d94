import assert from "node:assert/strict";
import { test } from "node:test";
import {
  comparisonFindings,
  emptyHistory,
  newFindings,
  stepFindings,
  testFindings,
  validationFindings,
  withStep,
} from "#dist/report/health.js";
import { parseConfig } from "#dist/run/config/file.js";
import { randomStream } from "#dist/support/random.js";

const configOf = (changes) => parseConfig({ model: { base_model: "m" }, ...changes });

const HEALTHY = {
  sft: (step) => ({ loss: 0.5 + 1 / step, grad_norm: 0.3 }),
  grpo: (step) => ({
    loss: 0,
    grad_norm: 0.1,
    kl: step === 1 ? 0 : 0.02,
    reward: 0.5,
    accuracy: 0.5,
    format_rate: 0.9,
    tied_share: 0.25,
    cut_off_share: 0.05,
  }),
};

/** The findings of a stage whose steps are healthy but for `change`. */
function findingsOf(stage, steps, change, settings) {
  let history = emptyHistory({ stage, steps, settings: configOf(settings) });
  const findings = [];
  for (let step = 1; step <= steps; step++) {
    history = withStep(history, { step, ...HEALTHY[stage](step), ...change(step) });
    findings.push(...newFindings(findings, stepFindings(history)));
  }
  return findings;
}

const always = (figures) => () => figures;
const from = (first, figures) => (step) => (step >= first ? figures : {});
const summaryOf = (findings) => findings.map(({ check, step }) => `${check}@${step}`).join();

const ADAPTIVE = { grpo: { prompt_choice: "adaptive" } };

/** What is changed; the stage, its steps and the change; what is found, and at which step; other settings. */
const CASES = [
  ["nothing", "grpo", 200, always({}), ""],
  ["nothing", "sft", 200, always({}), ""],
  ["a KL of 0.5", "grpo", 20, from(5, { kl: 0.5 }), ""],
  ["a KL of 0.51", "grpo", 20, from(5, { kl: 0.51 }), "kl_high@7"],
  ["a spike of the KL", "grpo", 20, (step) => (step === 5 || step === 6 ? { kl: 90 } : {}), ""],
  ["a KL of 0.001", "grpo", 60, always({ kl: 0.001 }), ""],
  ["a KL of 0.00099", "grpo", 60, always({ kl: 0.00099 }), "kl_stuck@40"],
  ["a KL that takes 39 steps to grow", "grpo", 60, (step) => (step < 40 ? { kl: 1e-5 } : {}), ""],
  ["a small KL in a warm-up", "grpo", 100, always({ kl: 1e-5 }), "kl_stuck@90", { grpo: { warmup_ratio: 0.5 } }],
  ["no KL", "grpo", 60, always({ kl: null }), "", { grpo: { kl_coef: 0 } }],
  ...["sft", "grpo"].flatMap((stage) => [
    ["a gradient norm of 100", stage, 30, always({ grad_norm: 100 }), ""],
    ["a gradient norm of 101", stage, 30, always({ grad_norm: 101 }), "gradient_high@3"],
    ["a gradient norm of 0.01", stage, 30, always({ grad_norm: 0.01 }), ""],
    ["a gradient norm of 0.0099", stage, 30, always({ grad_norm: 0.0099 }), "gradient_low@20"],
    ["gradients that are not finite", stage, 30, from(4, { grad_norm: null }), "gradient_not_finite@4"],
  ]),
  ["89% of groups tied", "grpo", 20, always({ tied_share: 0.89 }), ""],
  ["91% of groups tied", "grpo", 20, always({ tied_share: 0.91 }), "tied_groups@5"],
  ["all tied, so no gradient or KL", "grpo", 60, always({ tied_share: 1, grad_norm: 0, kl: 0 }), "tied_groups@5"],
  ["4 tied batches of 4 updates", "grpo", 16, always({ tied_share: 1 }), "", { grpo: { updates_per_batch: 4 } }],
  ["29% cut off", "grpo", 20, always({ cut_off_share: 0.29 }), ""],
  ["31% cut off", "grpo", 20, always({ cut_off_share: 0.31 }), "cut_off@10"],
  ["a reward 9% up, alone", "grpo", 40, from(11, { reward: 0.545 }), ""],
  ["a reward 11% up, alone", "grpo", 40, from(11, { reward: 0.555 }), "reward_without_accuracy@20"],
  ["a reward up with accuracy", "grpo", 40, from(11, { reward: 1, accuracy: 0.52 }), ""],
  ["a reward up at 91% accuracy", "grpo", 40, (step) => ({ accuracy: 0.91, reward: step }), ""],
  [
    "a reward up at 89% accuracy",
    "grpo",
    40,
    (step) => ({ accuracy: 0.89, reward: step }),
    "reward_without_accuracy@20",
  ],
  ["a reward up that is the aim", "grpo", 40, from(11, { reward: 1 }), "", { eval: { metric: "reward" } }],
  ["a reward up on adaptive prompts", "grpo", 40, from(11, { reward: 1 }), "", ADAPTIVE],
  [
    "the same as accuracy falls",
    "grpo",
    40,
    from(11, { reward: 1, accuracy: 0.48 }),
    "reward_without_accuracy@20",
    ADAPTIVE,
  ],
  ["a reward up with no answers", "grpo", 40, (step) => ({ accuracy: null, reward: step }), ""],
  ["the format rate 9 points down", "grpo", 40, from(11, { format_rate: 0.81 }), ""],
  ["the format rate 11 points down", "grpo", 40, from(11, { format_rate: 0.79 }), "format_falling@20"],
  ["a loss 3% down", "sft", 50, (step) => ({ loss: step > 10 ? 0.97 : 1 }), ""],
  ["a loss 1% down", "sft", 50, (step) => ({ loss: step > 10 ? 0.99 : 1 }), "loss_flat@50"],
  ["a flat loss on its own replies", "sft", 50, always({ loss: 1 }), "", { sft: { source: "self" } }],
  ["a flat loss in a short stage", "sft", 39, always({ loss: 1 }), ""],
  ["a flat loss in a long stage", "sft", 300, always({ loss: 1 }), "loss_flat@130"],
];

/** Advice names a key that the config has. */
function assertAdvises({ message }) {
  const keys = [...message.matchAll(/\b(sft|grpo|eval|lora|prompt)\.(\w+)|\brewards\b/g)];
  assert.ok(keys.length > 0, message);
  for (const [key, section, name] of keys) assert.ok(!section || name in configOf()[section], `${key} is no key`);
}

for (const [what, stage, steps, change, expected, settings] of CASES) {
  test(`in ${stage}, ${what} gives ${expected || "no finding"}`, () => {
    const findings = findingsOf(stage, steps, change, settings);
    assert.equal(summaryOf(findings), expected);
    for (const finding of findings) assertAdvises(finding);
  });
}

test("a loss that has risen asks for a lower rate, and a flat one for a higher", () => {
  const advice = (loss) => findingsOf("sft", 50, (step) => ({ loss: step > 10 ? loss : 1 }))[0].message;
  assert.match(advice(1.21), /Lower sft\.learning_rate/);
  assert.match(advice(1.19), /Raise sft\.learning_rate/);
});

test("the noise of small batches sets nothing off in 20 steady runs of 1,000 steps", () => {
  for (let seed = 0; seed < 20; seed++) {
    const random = randomStream([seed]);
    const share = (count, chance) =>
      Array.from({ length: count }, random).filter((value) => value < chance).length / count;
    const noisy = () => {
      // Problems differ in difficulty, so four prompts vary far more than 32 completions would.
      const accuracy = share(4, 0.4);
      const reward = accuracy + 0.3 * random();
      return {
        accuracy,
        reward,
        format_rate: share(16, 0.85),
        tied_share: share(4, 0.25),
        cut_off_share: share(16, 0.15),
      };
    };
    assert.equal(summaryOf(findingsOf("grpo", 1000, noisy)), "", `seed ${seed}`);
  }
});

test("the validation loss counts as rising from 5% and 0.01 above its lowest", () => {
  const found = (...values) => validationFindings(values.map((value, i) => ({ step: i + 1, value })));
  for (const values of [[], [1], [2, 1, 1.04], [0.01, 0.019], [1, 2, 1]]) assert.deepEqual(found(...values), []);
  assert.equal(summaryOf(found(0.01, 0.021)), "validation_loss_rising@2");
  assert.match(found(2, 1, 1.06)[0].message, /from 1 at step 2 to 1\.06/);
  assertAdvises(found(2, 1, 1.06)[0]);
});

test("test scores are checked on both sides of each threshold", () => {
  const good = { metric: "accuracy", score: 0.4, total: 1000, format_rate: 0.9, cut_off_share: 0.3 };
  const found = (changes) => {
    const tests = Object.fromEntries(["base", "sft", "grpo"].map((name) => [name, { ...good, ...changes[name] }]));
    const findings = testFindings(tests, configOf().eval);
    for (const finding of findings) assertAdvises(finding);
    return findings.map(({ check, stage }) => `${stage} ${check}`).join();
  };
  assert.equal(found({}), "");
  assert.equal(found({ base: { score: 0, cut_off_share: 1, format_rate: 0 } }), "");
  assert.equal(found({ sft: { score: 0.39 } }), "sft below_threshold");
  assert.equal(found({ grpo: { cut_off_share: 0.31 } }), "grpo test_cut_off");
  assert.equal(found({ sft: { cut_off_share: 0.31 }, grpo: { cut_off_share: 0.31 } }), "sft test_cut_off");
  assert.equal(found({ grpo: { format_rate: 0.81 } }), "");
  assert.equal(found({ grpo: { format_rate: 0.79 } }), "grpo format_falling");
  assert.equal(found({ sft: { format_rate: 0.79 } }), "sft format_falling");
  assert.equal(found({ grpo: { format_rate: 0.7, total: 20 } }), "");
  const json = (json_valid) => ({ format_rate: undefined, metrics: { json_valid } });
  assert.equal(found({ base: json(0.5), sft: json(1), grpo: json(0.5) }), "grpo format_falling");
});

test("SFT counts as worse than the base only beyond noise", () => {
  const found = (verdict) => comparisonFindings({ verdict, metric: "accuracy", a: 0.54, b: 0.43 }, "data");
  assert.deepEqual([found("noise"), found("better")], [[], []]);
  assert.match(found("worse")[0].message, /fell from 54\.0% to 43\.0%.*sft\.source/);
  assertAdvises(found("worse")[0]);
});

test("episodes that are cut off are not blamed on max_new_tokens alone", () => {
  const [step] = findingsOf("grpo", 10, always({ cut_off_share: 0.5, turn_limit_share: 0.4 }));
  const summary = { metric: "reward", cut_off_share: 0.5, episodes: { turn_limit_share: 0.4 } };
  const [tested] = testFindings({ grpo: summary }, configOf().eval);
  for (const { message } of [step, tested])
    assert.match(message, /^50% .* 40% reached the turn limit.*episode\.max_turns/);
});

test("groups that are tied at the turn limit are told to raise that", () => {
  const atLimit = always({ tied_share: 1, cut_off_share: 0.9, turn_limit_share: 0.9 });
  assert.match(findingsOf("grpo", 5, atLimit)[0].message, /teach nothing.*raise episode\.max_turns\.$/);
});
