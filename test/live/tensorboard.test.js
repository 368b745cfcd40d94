import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { train } from "#dist/index.js";
import { tinyRunConfig } from "../support/runs.js";
import { readLines } from "../support/scratch.js";
import { pythonPath } from "./setup.js";

test("TensorBoard reads a run's metrics", async () => {
  const config = tinyRunConfig({ monitoring: { use_tensorboard: true } });
  await train(config, { stages: ["sft", "grpo"] });
  const reader = fileURLToPath(new URL("read_tensorboard.py", import.meta.url));
  const scalars = JSON.parse(execFileSync(pythonPath(), [reader, join(config.output_dir, "tensorboard")]));
  const logged = (stage, pick) =>
    readLines(config.output_dir, "metrics.jsonl")
      .filter((line) => line.stage === stage)
      .map((line) => [line.step, Math.fround(pick(line))]);
  assert.deepEqual(
    scalars["sft/loss"],
    logged("sft", ({ loss }) => loss),
  );
  assert.deepEqual(
    scalars["grpo/reward_terms/lengthReward"],
    logged("grpo", ({ reward_terms }) => reward_terms.lengthReward),
  );
  assert.deepEqual(scalars["grpo/validation_accuracy"], [
    [2, 0],
    [3, 0],
  ]);
});
