import assert from "node:assert/strict";
import { test } from "node:test";
import { train } from "#dist/index.js";
import { outcomeOf, tinyRunConfig } from "../helpers/runs.js";

/** Often the same for a whole group, so that groups are dropped and resampled. */
const coarseReward = ({ completion }) => Number(completion.includes("e"));

async function runWith(keep_activations) {
  const grpo = { max_steps: 6, updates_per_batch: 2, max_resamples: 1, kl_coef: 0, save_steps: 2, keep_activations };
  const config = tinyRunConfig({ grpo, rewards: [{ module: coarseReward }], threads: 1 });
  const phases = {};
  await train(config, { observer: { profile: (profile) => Object.assign(phases, profile.phases) } });
  return { outcome: outcomeOf(config.output_dir), fetches: "fetch" in phases.backward };
}

test("by default GRPO trains on kept activations, and a whole run has the same bytes without them", async () => {
  const [kept, plain] = [await runWith(null), await runWith(false)];
  assert.deepEqual([kept.fetches, plain.fetches], [true, false]);
  assert.ok(kept.outcome.metrics.some(({ resampled_groups, grad_norm }) => resampled_groups > 0 && grad_norm > 0));
  assert.deepEqual(kept.outcome, plain.outcome);
});
