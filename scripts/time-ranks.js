/**
 * How much faster two one-thread ranks take the same steps than one process does. It needs two idle cores and `mpirun`.
 * Further arguments are `--set KEY=VALUE` pairs for both sides.
 */
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { sum } from "#dist/support/numbers.js";
import { problemRows } from "../bench/problems.js";
import { HUB_NAMES } from "../bench/shapes.js";
import { fileWith, jsonLines, readLines, scratchFolder } from "../test/helpers/scratch.js";

const TARGET = 1.7;
const STAGES = ["sft", "grpo"];

const config = {
  model: { base_model: HUB_NAMES["SmolLM2-135M"] },
  data: { train: fileWith("train.jsonl", jsonLines((await problemRows("generated", "train")).slice(0, 200))) },
  sft: { max_steps: 8, batch_size: 8, eval_steps: null },
  grpo: { max_steps: 3, batch_size: 8, num_generations: 8, max_new_tokens: 32, eval_steps: null },
  rewards: [{ type: "length", min: 1000, reward_cut_off: true }],
  device: "cpu",
  threads: 1,
};

function stepsUnder(launcher) {
  const dir = join(scratchFolder(), "run");
  const file = fileWith("config.json", JSON.stringify({ ...config, output_dir: dir }));
  const executable = fileURLToPath(import.meta.resolve("#dist/cli/main.js"));
  const [program, ...args] = [...launcher, process.execPath, executable, "--config", file, "--stages", STAGES.join()];
  execFileSync(program, [...args, ...process.argv.slice(2)], { stdio: ["ignore", "ignore", "inherit"] });
  // A stage's first step also pays for touching its memory.
  return readLines(dir, "metrics.jsonl").filter(({ step }) => step > 1);
}

const [one, two] = [stepsUnder([]), stepsUnder(["mpirun", "--allow-run-as-root", "-n", "2"])];
for (const stage of STAGES) {
  const total = (steps, key) => sum(steps.filter((step) => step.stage === stage).map((step) => step[key]));
  const [alone, together] = [one, two].map((steps) => total(steps, "tokens") / total(steps, "seconds"));
  const waited = (100 * total(two, "wait_seconds")) / total(two, "seconds");
  console.log(
    `${stage}: ${alone.toFixed(1)} trained tokens/s in one process, and ${together.toFixed(1)} on two ranks, which wait ` +
      `${waited.toFixed(0)}% of the time. That is ${(together / alone).toFixed(2)} times as fast, of ${TARGET} wanted.`,
  );
  if (!(together / alone >= TARGET)) process.exitCode = 1;
}
