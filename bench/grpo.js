/** The GRPO workload: the same problems, prompt, adapter and sampling settings on rl-train and on TRL. */

import { prepareData } from "#dist/data/prepare.js";
import { promptSettings } from "#dist/data/prompt.js";
import { dataSettings } from "#dist/data/settings.js";
import { MATH_SYSTEM } from "#dist/envs/math-task.js";
import { PROJECTIONS } from "#dist/model/types.js";
import { InputError } from "#dist/support/errors.js";
import { runOurs, runTrl } from "./sides.js";

const DTYPES = ["float32", "bfloat16"];
const PROMPT = promptSettings.parse({ system: MATH_SYSTEM });

function configOf(options, seed) {
  return {
    model: { base_model: options.modelDir },
    data: { train: options.data, max_samples: options.prompts * options.steps },
    prompt: PROMPT,
    lora: { rank: 16, alpha: 32, target_modules: PROJECTIONS },
    grpo: {
      batch_size: options.prompts,
      num_generations: options.generations,
      max_new_tokens: options.maxNewTokens,
      temperature: 0.8,
      learning_rate: 1e-5,
      kl_coef: 0.05,
      max_steps: options.steps,
      eval_steps: null,
    },
    rewards: [{ type: "accuracy" }],
    seed,
    device: "cpu",
    precision: "bf16",
    threads: options.threads,
  };
}

function trlJob({ model, lora, grpo, seed, threads }, rest) {
  return { model: model.base_model, lora, grpo, seed, threads, ...rest };
}

/**
 * The seconds that TRL takes in each type for a step of full width but few tokens. A first step, in which PyTorch
 * picks its kernels, is left out.
 */
function probe(options) {
  const config = configOf({ ...options, steps: 2, maxNewTokens: Math.min(4, options.maxNewTokens) }, 0);
  const prompt = [
    { role: "system", content: "" },
    { role: "user", content: "Count." },
  ];
  const rows = Array(2 * options.prompts).fill({ prompt, answer: "1" });
  // With so few tokens, only the whole step in one batch gives products of the real step's size.
  const microBatch = options.prompts * options.generations;
  return DTYPES.map((dtype) => {
    return { dtype, seconds: runTrl("trl_grpo.py", trlJob(config, { rows, dtype, microBatch })).steps[1].seconds };
  });
}

/** Returns what the workload is, in words, and a function for each side that runs one round of it. */
export function grpoWorkload(options, log) {
  const { prompts, generations, maxNewTokens, trlMicroBatch: microBatch } = options;
  if (generations < 2) throw new InputError("--generations must be 2 or more.");
  if ((prompts * generations) % microBatch !== 0) {
    throw new InputError(`--trl-micro-batch must divide a step's ${prompts * generations} completions.`);
  }
  let dtype = options.trlDtype;
  let why = "as asked";
  if (dtype === "auto") {
    log("Finding TRL's faster type");
    const times = probe(options).sort((a, b) => a.seconds - b.seconds);
    dtype = times[0].dtype;
    why = `probe: ${times.map((time) => `${time.dtype} ${time.seconds.toFixed(1)} s`).join(", ")}`;
  }
  return {
    notes: [
      `GRPO: ${prompts} prompts × ${generations}, up to ${maxNewTokens} new tokens, rank 16 on all projections, KL on`,
      `rl-train in bf16. TRL in ${dtype} (${why}), micro-batches of ${microBatch}, no gradient checkpointing`,
    ],
    ours: async (seed) => runOurs(configOf(options, seed), "grpo"),
    async trl(seed) {
      const config = configOf(options, seed);
      // A round is one pass over these problems, which are the ones that the CLI picks with this seed.
      const { train } = await prepareData(dataSettings.parse(config.data), { seed, prompt: PROMPT });
      const rows = train.map(({ question, answer }) => ({
        prompt: [
          { role: "system", content: PROMPT.system },
          { role: "user", content: question },
        ],
        answer,
      }));
      return runTrl("trl_grpo.py", trlJob(config, { rows, dtype, microBatch }));
    },
  };
}
