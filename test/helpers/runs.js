/** Whole runs on a tiny model, through the library or the executable. */

import { execFile } from "node:child_process";
import { hash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { jsonLines, readJson, readLines, scratchFolder } from "./scratch.js";
import { writeTinyChatModel } from "./tiny-chat-model.js";

export const tinyModelFolder = await writeTinyChatModel(scratchFolder());

export const sumRows = (count, first = 0) =>
  Array.from({ length: count }, (_, i) => first + i).map((n) => ({
    question: `${n} + 2?`,
    answer: `${n} + 2 = ${n + 2}\n#### ${n + 2}`,
  }));

export const sumPairs = (count, first = 0) =>
  sumRows(count, first).map(({ question, answer }) => ({ prompt: question, chosen: answer, rejected: "No idea." }));

export const lengthReward = ({ completion }) => completion.length / 10;

/** A run of a few steps. Each section of `changes` is merged into the section of its name. */
export function tinyRunConfig(changes = {}) {
  const config = {
    model: { base_model: tinyModelFolder },
    data: { train: sumRows(20), test: sumRows(6, 100), validation_samples: 4 },
    prompt: { system: "Add." },
    lora: { rank: 4 },
    sft: { max_steps: 4, batch_size: 4, learning_rate: 1e-2, eval_steps: 2 },
    grpo: { max_steps: 3, batch_size: 2, num_generations: 4, max_new_tokens: 12, learning_rate: 1e-2, eval_steps: 2 },
    rewards: [{ type: "accuracy" }, { module: lengthReward }],
    eval: { max_new_tokens: 12 },
    device: "cpu",
    output_dir: join(scratchFolder(), "run"),
  };
  const isSection = (value) => typeof value === "object" && !Array.isArray(value);
  for (const [key, value] of Object.entries(changes))
    config[key] = isSection(value) ? { ...config[key], ...value } : value;
  return config;
}

/** A folder with `job.json`, and the data and the TypeScript reward that it names by relative paths. */
export function tinyProject(changes = {}) {
  const dir = scratchFolder();
  const files = {
    data: { train: "train.jsonl", test: "test.jsonl" },
    // Each further process of the reward would take longer to start than all the steps do.
    rewards: [{ type: "accuracy" }, { module: "./size.ts", concurrency: 1 }],
  };
  writeFileSync(join(dir, "train.jsonl"), jsonLines(sumRows(20)));
  writeFileSync(join(dir, "test.jsonl"), jsonLines(sumRows(6, 100)));
  writeFileSync(
    join(dir, "size.ts"),
    "export default ({ completion }: { completion: string }): number => completion.length / 10;\n",
  );
  writeFileSync(join(dir, "job.json"), JSON.stringify(tinyRunConfig({ ...files, output_dir: "run", ...changes })));
  return dir;
}

export const EXECUTABLE = fileURLToPath(import.meta.resolve("#dist/cli/main.js"));

export function cli(args, { cwd = scratchFolder(), env } = {}) {
  return new Promise((resolve) => {
    execFile(
      process.execPath,
      [EXECUTABLE, ...args],
      { cwd, env: { ...process.env, ...env } },
      (error, stdout, stderr) => resolve({ code: error ? error.code : 0, stdout, stderr }),
    );
  });
}

/** All that a whole run gives that does not depend on time. Large files are hashed. */
export function outcomeOf(dir) {
  const hashed = ["sft/adapter_model.safetensors", "grpo/adapter_model.safetensors", "export/model.safetensors"];
  const texts = ["rollouts.jsonl", ...["base", "sft", "grpo"].map((policy) => `eval/${policy}/samples.jsonl`)];
  const { sft, grpo, validation } = readJson(dir, "results.json");
  return {
    ...Object.fromEntries(hashed.map((name) => [name, hash("sha256", readFileSync(join(dir, name)))])),
    ...Object.fromEntries(texts.map((name) => [name, readFileSync(join(dir, name), "utf8")])),
    metrics: readLines(dir, "metrics.jsonl").map(({ seconds, ...line }) => line),
    choices: [sft.chosen_step, sft.validation, grpo.chosen_step, grpo.validation, validation],
  };
}
