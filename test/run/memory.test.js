import assert from "node:assert/strict";
import { test } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { train } from "#dist/index.js";
import { tinyRunConfig } from "../helpers/runs.js";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

test("memory stays flat over 2,000 steps", async () => {
  const grpo = {
    max_steps: 2000,
    num_generations: 2,
    max_new_tokens: 4,
    learning_rate: 1e-4,
    eval_steps: 100,
    save_steps: 100,
  };
  const used = new Map();
  const progress = ({ unit, done }) => {
    if (unit !== "steps" || (done !== 1000 && done !== 2000)) return;
    collectGarbage();
    used.set(done, process.memoryUsage());
  };
  await train(tinyRunConfig({ grpo, threads: 1 }), { stages: ["grpo"], observer: { progress } });
  const growth = (kind) => (used.get(2000)[kind] - used.get(1000)[kind]) / 2 ** 20;
  // Losing 2 KiB of heap a step, or one adapter of 32 KiB, would fail this. The bounds
  // leave room for compiled code and for the allocators' own slack.
  assert.ok(
    growth("heapUsed") < 2 && growth("rss") < 24,
    `the heap grew by ${growth("heapUsed")} MiB, and the process by ${growth("rss")}`,
  );
});
