import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { SweepFolder } from "#dist/sweep/folder.js";
import { planSweep } from "#dist/sweep/plan.js";
import { rankingOf, rankingRows } from "#dist/sweep/ranking.js";
import { sftName } from "#dist/sweep/shared-sft.js";
import { assertRefused } from "../helpers/refusals.js";
import { fileWith, scratchFolder } from "../helpers/scratch.js";

const base = { model: { base_model: "owner/model" } };
const RATES = { "grpo.learning_rate": [1e-5, 1e-4] };
const rate = (values) => ({ space: { "grpo.learning_rate": values } });
const REWARDS = { rewards: [{ type: "accuracy" }, { type: "length_penalty" }] };

for (const [sweep, pattern, overrides] of [
  [{ trails: 3 }, /unknown key "trails". Did you mean "trials"/],
  [{ space: {} }, /space: must have a key to search/],
  [{ space: { "grpo.learning_rat": [1] } }, /Did you mean "grpo.learning_rate"/],
  [{ space: { "grpo..x": [1] } }, /is no config key/],
  [{ space: { grpo: { learning_rate: [1] } } }, /space.grpo must be a list of choices.*written with a dot/],
  [rate(0.1), /must be a list of choices/],
  [rate([]), /has no choices/],
  [rate([0.1, 0.1]), /has the choice 0.1 twice/],
  [rate({ log: [0, 1] }), /grpo.learning_rate.log: must start above 0/],
  [rate({ uniform: [2, 1] }), /must rise/],
  [rate({ uniform: [1, 2], log: [1, 2] }), /must have just one of/],
  [rate({ uniform: [1, 2], point: 3 }), /Did you mean "grpo.learning_rate.points"/],
  [rate({ integer: [1, 2.5] }), /must be whole numbers/],
  [rate({ uniform: [0, 1] }), /at grpo.learning_rate=0: grpo.learning_rate is 0/],
  [{ space: { "lora.rank": { uniform: [4, 16] } } }, /lora.rank is [\d.]+: expected int/],
  [{ space: { "grpo.max_steps": { integer: [2, 90] }, "grpo.loss": ["grpo", "dapo"] } }, /dapo.*must be a multiple/],
  [{ space: { "rewards.3.weight": [1, 2] } }, /rewards is a list. Give an index from 0 to 1/],
  [{ ...rate({ log: [1, 2] }), method: "grid" }, /a grid needs "points" in the range of grpo.learning_rate/],
  [{ space: { "sft.max_steps": { integer: [1, 1e12] } }, method: "grid" }, /over the limit of 1000/],
  [{ method: "grid", trials: 2 }, /trials: has no effect/],
  [{ seeds: [1, 1] }, /has a seed twice/],
  [{ seeds: [1] }, /seed is set, but "seeds" replaces it/, ["seed=2"]],
  [{}, /grpo.learning_rate is both set and searched/, ["grpo.learning_rate=1"]],
  [{ space: { seed: [1, 2] } }, /luckiest run/],
  [{ space: { "data.validation_samples": [5, 9] } }, /changes which problems are held out/],
  [{ space: { data: [{ train: [{}, {}] }, { train: [{}] }] } }, /data cannot be searched/],
  [{ space: { prompt: [{}, { template: "Q: {{question}}" }] } }, /prompt.template cannot be searched/],
  [{ space: { "eval.max_new_tokens": [5, 9] } }, /changes what the validation score means/],
  [{ space: { "bfcl.mode": ["auto"] } }, /bfcl.mode cannot be searched/],
  [{ space: { "grpo.eval_steps": [5, 9] } }, /by chance alone/],
  [{ space: { "rewards.0.weight": [1, 2] }, set: { "eval.metric": "reward" } }, /win by paying itself more/],
  [
    {
      space: { precision: ["bf16", "nf4"] },
      set: { "eval.metric": "reward", rewards: [{ type: "judge", judge: { model: "owner/judge" } }] },
    },
    /a local judge runs at that precision too/,
  ],
  [
    { space: { "rewards.0.case_sensitive": [true, false] }, set: { rewards: [{ type: "exact" }] } },
    /how answers are marked/,
  ],
  [{ space: { rewards: [[{ type: "accuracy" }], [{ type: "json" }]] } }, /how answers are marked/],
  [{ space: { threads: [1, 2] } }, /no effect, as it changes no score/],
  [{ stages: ["sft"] }, /"stages" leaves GRPO out/],
  [{ space: { "grpo.num_epochs": [1, 2] }, set: { "grpo.max_steps": 5 } }, /grpo.max_steps is set/],
]) {
  test(`a sweep is refused with ${pattern}`, () =>
    assertRefused(() => planSweep({ base, space: RATES, ...sweep }, overrides), pattern));
}

test("a run's config is not taken for a sweep", () =>
  assertRefused(() => planSweep(fileWith("config.json", JSON.stringify(base))), /has no "space", so it is no sweep/));

test("a point's defaults follow its own keys, and the caller's config is left as it was", async () => {
  const given = { ...structuredClone(base), ...structuredClone(REWARDS), sft: { output_dir: "one-place" } };
  const before = structuredClone(given);
  const space = { "grpo.loss": ["grpo", "dapo"], "rewards.1.weight": [0.25] };
  const { config, search } = await planSweep({ base: given, space, method: "grid" });
  assert.deepEqual(
    search.planned
      .map((point) => config(point))
      .map(({ grpo, rewards, sft }) => [grpo.kl_coef, rewards[1].weight, sft.output_dir]),
    [
      [0.05, 0.25, null],
      [0, 0.25, null],
    ],
  );
  assert.deepEqual(given, before);
});

test("each path starts at the file that has it, and one in --set at the working directory", async () => {
  const dir = scratchFolder();
  mkdirSync(join(dir, "sweeps"));
  writeFileSync(join(dir, "base.json"), JSON.stringify({ ...base, data: { train: "a.csv" } }));
  const sweep = { base: "../base.json", set: { "data.test": "b.csv" }, space: { "grpo.loss": ["./c.ts"] } };
  const file = join(dir, "sweeps/losses.json");
  writeFileSync(file, `\uFEFF// As Notepad saves it.\r\n${JSON.stringify(sweep)}\r\n`);
  const plan = await planSweep(file, ["model.adapter=d", "seeds=[7,8]"]);
  const { data, grpo, model, seed } = plan.config([0]);
  assert.deepEqual(
    [data.train, data.test, grpo.loss.module, model.adapter, plan.dir, seed],
    [
      join(dir, "a.csv"),
      join(dir, "sweeps/b.csv"),
      join(dir, "sweeps/c.ts"),
      resolve("d"),
      resolve("checkpoints/losses"),
      7,
    ],
  );
});

test("trials share SFT just when it reads no key that they differ in", async () => {
  const count = async (space, set) => {
    const plan = await planSweep({ base: { ...base, ...REWARDS }, space, set, method: "grid", seeds: [1, 2] });
    return new Set(plan.search.planned.flatMap((point) => plan.seeds.map((seed) => sftName(plan, point, seed)))).size;
  };
  const weights = { ...RATES, "rewards.1.weight": [0, 1, 2] };
  assert.equal(await count(weights), 2);
  assert.equal(await count(weights, { "sft.source": "self" }), 6);
  assert.equal(await count({ ...RATES, "lora.rank": [4, 8], "prompt.system": ["a", null] }), 8);
});

test("the example is a valid sweep", async () => {
  const plan = await planSweep(fileURLToPath(new URL("../../examples/sweep/sweep.json", import.meta.url)));
  assert.deepEqual([plan.search.trials, plan.config(plan.search.planned[0]).grpo.max_steps], [16, 12]);
});

/** The ranking of trials that got the first so many of 50 problems right, with each seed. */
async function rankingBy(...trials) {
  const plan = await planSweep({ base, ...rate([1, 2, 3]), seeds: [...trials[0].keys()] });
  const result = (right) => ({
    score: right / 50,
    problem_scores: Array.from({ length: 50 }, (_, i) => Number(i < right)),
  });
  const records = trials.map((seeds, i) => ({
    trial: i + 1,
    point: [i],
    checks: [],
    results: seeds.map(result),
    seconds: 1,
  }));
  return rankingOf(new SweepFolder(plan, "accuracy"), records);
}

test("a trial gains nothing by having no score on the hard problems", async () => {
  const plan = await planSweep({ base, ...rate([1, 2]) });
  const record = (trial, score, problem_scores) => {
    return { trial, point: [trial - 1], checks: [], results: [{ score, problem_scores }], seconds: 1 };
  };
  const records = [record(1, 2 / 3, [1, 1, 0, null, null]), record(2, 0.6, [1, 1, 1, 0, 0])];
  const { best, conclusion } = rankingOf(new SweepFolder(plan, "accuracy"), records);
  assert.deepEqual([best.trial, best.score], [2, 1]);
  assert.match(conclusion, /Scores leave out 2 problems/);
});

test("a sweep does not resume with a change that only a later choice would meet", async () => {
  const sweep = { base, space: { "grpo.loss": ["grpo", "dapo"] }, output_dir: scratchFolder() };
  const begin = async (...set) => new SweepFolder(await planSweep(sweep, set)).begin({ fingerprints: [] }, true);
  await begin();
  await assertRefused(() => begin("grpo.kl_coef=0.05"), /grpo.kl_coef was 0 and is now 0.05/);
});

test("a winner is within noise of the trials that the paired test cannot tell it from", async () => {
  const close = await rankingBy([25], [30], [24]);
  // The exact test of 5 problems fixed and none broken gives 2 / 2^5, and of 6 under 0.05.
  assert.match(
    close.conclusion,
    /^Trial 2 is best, .* 60.0%. It leads trial 1 by 10.0 points \(p = 0.06[23]\), and is within noise of trial 1\./,
  );
  assert.deepEqual(close.best.within_noise, [1]);
  assert.match(
    (await rankingBy([30], [30])).conclusion,
    /^Trial 1 is best, .* It ties with trial 2, and is within noise/,
  );
  assert.match((await rankingBy([24], [30])).conclusion, /more than noise over the problems. One seed/);

  assert.deepEqual((await rankingBy([40, 41, 39], [20, 21, 19])).best.within_noise, []);
  const unsteady = await rankingBy([50, 20, 50], [20, 40, 0]);
  assert.deepEqual(unsteady.best.within_noise, [2], "the same means, from seeds that disagree");
  assert.deepEqual(rankingRows(unsteady)[2].slice(0, 5), ["2", "2", "40.0%", "40.0%", "40.0% 80.0% 0.0%"]);
});
