/** `npm start`: the quick start, in a run folder of its own. Further arguments go to rl-train. */
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

let folder = "checkpoints/quick-start";
for (let n = 2; existsSync(folder); n++) folder = `checkpoints/quick-start-${n}`;

const args = ["--config", "configs/quick-start.json", "--set", `output_dir=${folder}`, ...process.argv.slice(2)];
const { status } = spawnSync(process.execPath, ["dist/cli/main.js", ...args], { stdio: "inherit" });
if (status !== 0) process.exit(status ?? 1);

console.log(`
Next, the full GSM8K run:
  npx rl-train --config configs/gsm8k-gpu.json    Qwen3-0.6B, on an NVIDIA GPU
  npx rl-train --config configs/gsm8k-cpu.json    a smaller run, on a CPU`);
