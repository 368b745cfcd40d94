/** What a run of `test/fixtures/version-1` is compared by. The recording and the test share it. */
import { hash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { readJson, readLines } from "../helpers/scratch.js";

/** `anywhere` follows from the data and the settings alone, and `onSameKernels` from the arithmetic too. */
export function storedOutcome(dir) {
  const { sft, grpo, system, data, test } = readJson(dir, "results.json");
  const metrics = readLines(dir, "metrics.jsonl");
  const samples = ["eval/base", "eval/sft", "eval/grpo", "validation"]
    .filter((name) => existsSync(join(dir, name)))
    .map((name) => readLines(dir, name, "samples.jsonl"));
  return {
    anywhere: {
      system,
      problems: data.problems,
      metric: test.grpo?.metric ?? null,
      sftTokens: metrics.filter(({ stage }) => stage === "sft").map(({ tokens }) => tokens),
      rolledOut: readLines(dir, "rollouts.jsonl").map(({ id, question }) => `${id} ${question}`),
      asked: samples.map((lines) => lines.map(({ id }) => id).join()),
    },
    onSameKernels: {
      adapters: ["sft", "grpo"].map((name) =>
        hash("sha256", readFileSync(join(dir, name, "adapter_model.safetensors"))),
      ),
      steps: metrics.map(({ stage, step, loss, reward = null }) => `${stage} ${step} ${loss} ${reward}`),
      choices: [sft.chosen_step, sft.validation, grpo.chosen_step, grpo.validation],
      answers: samples.map((lines) => lines.map(({ completion, correct }) => `${correct} ${completion}`)),
    },
  };
}
