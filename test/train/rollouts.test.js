import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { randomStream } from "#dist/support/random.js";
import { rolloutMetrics } from "#dist/train/grpo-metrics.js";
import { grpoSettings } from "#dist/train/grpo-settings.js";
import { Records } from "#dist/train/prompt-choice.js";
import { sampleGroups } from "#dist/train/rollouts.js";
import { problemsOf, scriptedJob } from "../helpers/objectives.js";

function jobOf(episodeOf, written, count = 40) {
  const settings = grpoSettings.parse({ batch_size: 4, num_generations: 2, ...written });
  const records = settings.prompt_choice === "adaptive" ? new Records() : undefined;
  return { ...scriptedJob(episodeOf), problems: problemsOf(count), records, settings, seed: 1 };
}

const idsOf = (groups) => groups.map(({ problem }) => problem.id);
const isMixed = ({ episodes }) => new Set(episodes.map(({ reward }) => reward)).size > 1;
const oddOnesMixed = ({ row }, sample) => ({ reward: (row.index % 2) * sample });

test("tied groups are replaced, the others stay in place, and later batches keep their problems", async () => {
  const [plain, resampling] = [0, 8].map((max_resamples) => jobOf(oddOnesMixed, { max_resamples }));
  for (let index = 0; index < 10; index++) {
    const [before, after] = [await sampleGroups(plain, index), await sampleGroups(resampling, index)];
    assert.deepEqual(after.sampled.slice(0, 4), before.sampled);
    assert.deepEqual(after.groups.map(isMixed), [true, true, true, true]);
    for (const [g, group] of before.groups.entries()) if (isMixed(group)) assert.deepEqual(after.groups[g], group);
  }
});

test("with no tied group, nothing more is sampled", async () => {
  const job = jobOf((_, sample) => ({ reward: sample }), { max_resamples: 3 });
  assert.equal((await sampleGroups(job, 0)).sampled.length, 4);
});

const USELESS = {
  "equal rewards": () => ({ reward: 1 }),
  "rewards that are equal in fp32": (_, sample) => ({ reward: 1 + 1e-12 * sample }),
  "one reward": (_, sample) => ({ reward: sample === 0 ? null : 1 }),
  "only masked completions": (_, sample) => ({ reward: sample, cutOff: true }),
};
for (const [name, episodeOf] of Object.entries(USELESS)) {
  test(`groups with ${name} are resampled up to the bound, and then kept`, async () => {
    const { groups, sampled } = await sampleGroups(jobOf(episodeOf, { loss: "dapo" }), 0);
    assert.equal(new Set(idsOf(sampled)).size, 4 + 3 * 4);
    assert.deepEqual(groups, sampled.slice(0, 4));
  });
}

test("once every problem has been tried, the tied ones are tried again with new random numbers", async () => {
  const episodeOf = (_, sample, key) => ({ reward: Math.round(randomStream(key)()) * sample });
  const { groups, sampled } = await sampleGroups(jobOf(episodeOf, { max_resamples: 30 }, 4), 0);
  assert.ok(sampled.length > 4);
  assert.deepEqual(groups.map(isMixed), [true, true, true, true]);
});

test("the reward is of all that was sampled, and the tied share of what is trained on", async () => {
  const first = new Set();
  const job = jobOf(({ id }, sample) => ({ reward: first.has(id) ? 0 : sample }), { max_resamples: 1 });
  for (const id of idsOf((await sampleGroups(job, 0)).groups)) first.add(id);
  const batch = { ...(await sampleGroups(job, 0)), advantages: Array(4).fill([-0.5, 0.5]) };
  const { reward, tied_share, resampled_groups } = rolloutMetrics(batch, job.settings);
  assert.deepEqual([reward, tied_share, resampled_groups], [0.25, 0, 4]);
});

test("a batch keeps its size and its bound, and follows from the outcomes before it", async () => {
  const written = fc.record({
    batch_size: fc.integer({ min: 1, max: 6 }),
    max_resamples: fc.nat(4),
    prompt_choice: fc.constantFrom("shuffled", "adaptive"),
  });
  const episodeOf = (_, __, key) => ({ reward: Number(randomStream(key)() < 0.25) });
  const property = fc.asyncProperty(written, fc.integer({ min: 1, max: 20 }), async (settings, count) => {
    const job = jobOf(episodeOf, settings, count);
    await sampleGroups(job, 0);
    const records = job.records && new Records(job.records.outcomes);
    const resumed = await sampleGroups({ ...jobOf(episodeOf, settings, count), records }, 1);
    const before = job.records?.outcomes.length;
    const { groups, sampled } = await sampleGroups(job, 1);
    assert.deepEqual(resumed, { groups, sampled });
    assert.ok(groups.length <= settings.batch_size && new Set(groups).size === groups.length);
    assert.ok(sampled.length <= groups.length + settings.max_resamples * settings.batch_size);
    assert.equal(groups.filter(isMixed).length, Math.min(groups.length, sampled.filter(isMixed).length));
    if (job.records) assert.equal(job.records.outcomes.length - before, sampled.length);
  });
  await fc.assert(property, { seed: 3, numRuns: 150 });
});
