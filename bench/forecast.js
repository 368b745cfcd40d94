/**
 * Sets what `--dry-run` predicts beside what the run then takes, each in a process of its own. Replies run to their
 * limit, as a random model seldom stops. The peak is the process's resident memory, so it says nothing of a GPU's.
 */
import { execFileSync } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, Option } from "commander";
import { PRECISIONS } from "#dist/engine/device/open.js";
import { applySetting } from "#dist/run/config/file.js";
import { writeRandomModel } from "./random-model.js";
import { SHAPES } from "./shapes.js";

const MEASURE = `
import { dryRun, train } from ${JSON.stringify(import.meta.resolve("#dist/index.js"))};
const [config, stages, isDry] = JSON.parse(process.argv[1]);
config.rewards = [{ module: ({ completion }) => completion.length / 100 }];
const start = performance.now();
const { peakBytes, seconds, stages: done } = await (isDry ? dryRun : train)(config, { stages });
const { maxRSS, userCPUTime, systemCPUTime } = process.resourceUsage();
const times = Object.entries(isDry ? seconds : done).map(([name, part]) => [name, part.seconds ?? part]);
const own = { wall: (performance.now() - start) / 1000, cpu: (userCPUTime + systemCPUTime) / 1e6 };
console.log(JSON.stringify({ GB: (peakBytes ?? 1024 * maxRSS) / 1e9, ...Object.fromEntries(times), ...own }));`;

const options = new Command()
  .addOption(new Option("--model <shape>", "the model").choices(Object.keys(SHAPES)).default("Qwen3-0.6B"))
  .addOption(new Option("--precision <types...>", "each is run in turn").choices(PRECISIONS).default(["nf4"]))
  .option("--stages <names...>", "the stages", ["grpo"])
  .option("--set <key=value...>", "changes to the config", [])
  .parse()
  .opts();

const dir = await mkdtemp(join(tmpdir(), "rl-train-forecast-"));
try {
  await writeRandomModel(dir, SHAPES[options.model]);
  for (const precision of options.precision) {
    const config = {
      model: { base_model: dir },
      data: { train: "arithmetic", test: "arithmetic", max_samples: 64, validation_samples: 8 },
      sft: { max_steps: 2, eval_steps: null },
      grpo: { max_steps: 1, batch_size: 2, num_generations: 4, max_new_tokens: 32, eval_steps: null },
      eval: { max_samples: 8, max_new_tokens: 32 },
      precision,
      output_dir: join(dir, precision),
    };
    for (const setting of options.set) applySetting(config, setting);
    for (const [name, isDry] of Object.entries({ predicted: true, measured: false })) {
      const args = ["--input-type=module", "-e", MEASURE, JSON.stringify([config, options.stages, isDry])];
      const figures = Object.entries(
        JSON.parse(execFileSync(process.execPath, args, { stdio: ["ignore", "pipe", 2] })),
      );
      console.log(
        options.model,
        precision,
        name,
        figures.map(([key, value]) => `${key} ${value.toFixed(2)}`).join(", "),
      );
    }
  }
} finally {
  await rm(dir, { recursive: true });
}
