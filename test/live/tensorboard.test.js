import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { train } from "#dist/index.js";
import { tinyRunConfig } from "../helpers/runs.js";
import { readLines } from "../helpers/scratch.js";
import { pythonPath } from "./setup.js";

test("TensorBoard reads a run's metrics", async () => {
  const config = tinyRunConfig({ monitoring: { use_tensorboard: true } });
  const results = await train(config, { stages: ["sft", "grpo", "eval-grpo"] });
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
  for (const key of ["reward", "accuracy", "kl", "mean_length", "grad_norm", "format_rate"]) {
    assert.deepEqual(
      scalars[`grpo/${key}`],
      logged("grpo", (line) => line[key]),
    );
  }
  assert.deepEqual(
    scalars["grpo/tokens_per_second"],
    logged("grpo", ({ tokens, seconds }) => tokens / seconds),
  );
  assert.deepEqual(scalars["test/grpo/mean_reward"], [[3, Math.fround(results.test.grpo.mean_reward)]]);
  assert.deepEqual(scalars["grpo/validation_accuracy"], [
    [2, 0],
    [3, 0],
  ]);
});
