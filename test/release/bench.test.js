/** The benchmark's Python peers on a tiny model. `measureCase` fails unless each does exactly the planned work. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { withCeilings } from "../../bench/ceilings.js";
import { measureCase } from "../../bench/measure.js";

const OPTIONS = { device: "cpu", threads: 1, machine: "test", problems: "generated", log: console.error };
const dtype = "float32";

async function assertSameWork(spec, peer, settings, ceilings = () => ({ flops: 1e15, bandwidth: 1e15 })) {
  const options = { ...OPTIONS, ceilings, peerSettings: { [peer]: settings } };
  const { sides } = await measureCase({ ...spec, model: "tiny", peers: [peer] }, options);
  assert.equal(sides[peer].error, undefined);
  assert.equal(sides[peer].tokens, sides.ours.tokens);
}

test("TRL's GRPO replays the same lengths, and no side beats the measured ceilings", () =>
  withCeilings(OPTIONS, (ceilings) => {
    const spec = { work: "grpo", prompts: 2, generations: 2, limit: 8 };
    return assertSameWork(spec, "trl", { dtype, sampler: "generate", batch: 2, microBatch: 1 }, ceilings);
  }));

test("TRL's tool loop replays the same turns, from the same token ids", () => {
  const spec = { work: "grpo", prompts: 2, generations: 2, turns: 3, limit: 40 };
  return assertSameWork(spec, "trl", { dtype, sampler: "generate", batch: 4, microBatch: 2 });
});

test("TRL's packed SFT trains the same tokens", () =>
  assertSameWork({ work: "sft", batch: 2, steps: 2 }, "trl", { dtype, packTo: 512, microBatch: 1 }));

test("TRL's DPO trains the same tokens", () =>
  assertSameWork({ work: "dpo", batch: 2, steps: 2, warmUp: 1 }, "trl", { dtype, microBatch: 1 }));

test("transformers' continuous batching replays the same lengths", () =>
  assertSameWork({ work: "eval", problems: 3, limit: 8 }, "transformers", { dtype, sampler: "continuous", batch: 2 }));
