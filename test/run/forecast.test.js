/** How near a forecast comes is measured by bench/forecast.js. These check what it counts. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { dryRun } from "#dist/index.js";
import { parseConfig } from "#dist/run/config/file.js";
import { withJob } from "#dist/run/job.js";
import { secondsOfJob } from "#dist/run/planning/forecast.js";
import { stagesWith } from "#dist/train/stages.js";
import { sumPairs, tinyModelFolder, tinyRunConfig } from "../helpers/runs.js";

/** A second for each sampled token, for each example's score, and for an update. A gradient takes two, less what is kept. */
const PROBE = {
  loading: 5,
  sampling: async (_prompts, replies, _each, length) => replies * length,
  pass: async (examples, kind) => examples.length * (kind === "score" ? 1 : 2),
  update: async () => 1,
  keptShare: () => 0.25,
  engine: { model: { device: { info: { isBatchInvariant: true } } } },
};

/** Only the weights count, and a teacher has three times the model's. */
const planOf = ({ teaching }) => ({
  bytes: { weights: 1 },
  teacher: Object.fromEntries(Object.keys(teaching).map((stage) => [stage, { bytes: { weights: 3 } }])),
});

const counted = (changes, stages = stagesWith(["sft", "grpo"])) =>
  withJob(parseConfig(tinyRunConfig(changes)), stages, {}, (job) => secondsOfJob(job, PROBE, planOf(job)));

test("a whole run's time is that of its steps, validations and tests", async () => {
  // SFT: 4 steps of 4 examples, and 2 checks of 4. GRPO: 3 steps of 8 replies of 12 tokens.
  const [sft, grpo] = [4 * (8 + 1) + 2 * 4, 3 * (96 + 8 + 14 + 1)];
  // Three policies on 6 test problems. GRPO validates twice, and the export stage does so for the base and SFT.
  const evaluation = 12 * (3 * 6 + 4 * 4);
  assert.deepEqual(await counted({}), {
    loading: 5,
    sft,
    dpo: 0,
    grpo,
    evaluation,
    total: 5 + sft + grpo + evaluation,
  });
});

test("it follows the stages, the KL term, repeated updates and SFT's own sampling", async () => {
  const grpo = { kl_coef: 0, updates_per_batch: 3, eval_steps: null };
  assert.deepEqual(await counted({ grpo }, ["grpo"]), {
    loading: 5,
    sft: 0,
    dpo: 0,
    grpo: 145,
    evaluation: 0,
    total: 150,
  });
  const self = { source: "self", max_samples: 5, self: { num_generations: 2, max_new_tokens: 7 } };
  const { sft, evaluation } = await counted({ sft: self }, ["sft"]);
  assert.deepEqual([sft, evaluation], [5 * 2 * 7 + 4 * (8 + 1), 2 * 4 * 12]);
});

test("it counts a teacher's replies and passes, and the choice of GRPO's start", async () => {
  const sft = { source: "teacher", max_samples: 5, self: { num_generations: 2, max_new_tokens: 7 }, eval_steps: null };
  const seconds = await counted({ teacher: { model: tinyModelFolder }, sft, grpo: { distill_coef: 1 } }, [
    "sft",
    "grpo",
  ]);
  assert.deepEqual(
    [seconds.sft, seconds.grpo, seconds.evaluation],
    [3 * 5 * 2 * 7 + 4 * (8 + 1), 3 * (96 + 8 + 3 * 8 + 14 + 1), (2 + 2) * 4 * 12],
  );
});

test("it counts the reference's pass over each of DPO's pairs once", async () => {
  const dpo = { data: sumPairs(10, 200), batch_size: 4, max_steps: 6, eval_steps: 3 };
  // 8 pairs are trained. One is validated twice and one is tested, and the reference scores all 10.
  assert.equal((await counted({ dpo }, ["dpo", "eval-dpo"])).dpo, 6 * (16 + 1) + 2 * (2 + 1 + 10));
});

test("a dry run times every part, and its peak is above the plan", async () => {
  const { seconds, peakBytes, memory } = await dryRun(tinyRunConfig({ precision: "int8", threads: 1 }));
  const { dpo, ...timed } = seconds;
  for (const value of Object.values(timed)) assert.ok(value > 0 && Number.isFinite(value));
  assert.ok(peakBytes > memory.bytes.total);
  assert.equal((await dryRun(tinyRunConfig(), { stages: ["prepare"] })).seconds.grpo, 0);
});
