/** What a run of `test/fixtures/version-1` is compared by. The recording and the test share it. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { readJson, readLines } from "../helpers/scratch.js";

/** Every fp32 value of a safetensors file, in the order of the tensors' names and to five decimals. */
function adapterValues(path) {
  const bytes = readFileSync(path);
  const start = 8 + bytes.readUInt32LE(0);
  const { __metadata__, ...tensors } = JSON.parse(bytes.subarray(8, start));
  return Object.keys(tensors)
    .sort()
    .flatMap((name) => {
      const [begin, end] = tensors[name].data_offsets;
      return Array.from({ length: (end - begin) / 4 }, (_, i) =>
        Number(bytes.readFloatLE(start + begin + 4 * i).toFixed(5)),
      );
    });
}

/** `anywhere` is the same with any kernels, and `withinRounding` nearly so. */
export function storedOutcome(dir) {
  const { sft, grpo, system, data, test } = readJson(dir, "results.json");
  const metrics = readLines(dir, "metrics.jsonl");
  const samples = ["eval/base", "eval/sft", "eval/grpo", "validation"]
    .filter((name) => existsSync(join(dir, name)))
    .map((name) => readLines(dir, name, "samples.jsonl"));
  const numbersOf = (name, { chosen_step, validation }) => ({
    steps: metrics.filter(({ stage }) => stage === name).flatMap(({ loss, reward = 0 }) => [loss, reward]),
    choice: [chosen_step, ...validation.map(({ value }) => value)],
    adapter: adapterValues(join(dir, name, "adapter_model.safetensors")),
  });
  return {
    anywhere: {
      system,
      problems: data.problems,
      metric: test.grpo?.metric ?? null,
      sftTokens: metrics.filter(({ stage }) => stage === "sft").map(({ tokens }) => tokens),
      rolledOut: readLines(dir, "rollouts.jsonl").map(({ id, question }) => `${id} ${question}`),
      completions: readLines(dir, "rollouts.jsonl").map((line) => line.samples.map(({ completion }) => completion)),
      answers: samples.map((lines) => lines.map(({ id, correct, completion }) => `${id} ${correct} ${completion}`)),
    },
    withinRounding: { sft: numbersOf("sft", sft), grpo: numbersOf("grpo", grpo) },
  };
}
