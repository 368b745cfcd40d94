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
  // One reading can be 20 MiB high, as V8 gives pages back some time after a collection. So the least of ten counts.
  const used = { 1000: [], 2000: [] };
  const progress = ({ unit, done }) => {
    const mark = Math.ceil(done / 1000) * 1000;
    if (unit !== "steps" || done === 0 || mark - done >= 50 || done % 5 !== 0) return;
    collectGarbage();
    used[mark].push(process.memoryUsage());
  };
  await train(tinyRunConfig({ grpo, threads: 1 }), { stages: ["grpo"], observer: { progress } });
  const least = (mark, kind) => Math.min(...used[mark].map((reading) => reading[kind]));
  const growth = (kind) => (least(2000, kind) - least(1000, kind)) / 2 ** 20;
  // Losing 2 KiB of heap a step, or one adapter of 32 KiB, would fail this. The bounds
  // leave room for compiled code and for the allocators' own slack.
  assert.ok(
    growth("heapUsed") < 2 && growth("rss") < 24,
    `the heap grew by ${growth("heapUsed")} MiB, and the process by ${growth("rss")}`,
  );
});
