/** What is timed, as cases of the benchmark (see ../cases.js), and the ways in which the peers run them. */

const grpo = (model, prompts, generations, steps) => {
  return { work: "grpo", model, prompts, generations, limit: 512, meanLength: 200, warmUp: 1, steps };
};

const MAIN = "Qwen3-0.6B";
const WORKLOADS = {
  grpo: grpo(MAIN, 16, 8, 3),
  sft: { work: "sft", model: MAIN, batch: 40, steps: 12, warmUp: 1 },
  eval: { work: "eval", model: MAIN, problems: 1319, limit: 512, meanLength: 200 },
  "4x4": grpo(MAIN, 4, 4, 1),
  "64x8": grpo(MAIN, 64, 8, 1),
  "qwen2.5-0.5b": grpo("Qwen2.5-0.5B", 16, 8, 1),
  "qwen3-4b": grpo("Qwen3-4B", 16, 8, 1),
};
export const WORKLOAD_NAMES = Object.keys(WORKLOADS);

const TINY = {
  grpo: { prompts: 2, generations: 4, limit: 16, meanLength: 8 },
  sft: { batch: 4, steps: 2 },
  eval: { problems: 8, limit: 16, meanLength: 8 },
};

export function workloadOf(name, isTiny) {
  const spec = WORKLOADS[name];
  return { ...spec, randomWeights: true, ...(isTiny && { model: "tiny", ...TINY[spec.work] }) };
}

/**
 * By step. `settings` change the benchmark's own for a GPU, and a mode's `standIn` runs in its place where TRL cannot
 * be imported.
 */
export const PEER_MODES = {
  "trl-generate": {
    workload: "grpo",
    title: "TRL with generate",
    settings: { sampler: "generate" },
    standIn: "transformers' sampling alone",
    seconds: 90,
  },
  "trl-packed": {
    workload: "sft",
    title: "TRL, packed and compiled",
    settings: { packTo: 1024, compile: true },
    standIn: "PEFT, packed and compiled",
    seconds: 120,
  },
  generate: {
    workload: "eval",
    title: "batched generate",
    settings: { sampler: "generate" },
    seconds: 120,
  },
  "trl-continuous": {
    workload: "grpo",
    title: "TRL with continuous batching",
    settings: { sampler: "continuous" },
    seconds: 80,
  },
  "trl-static": {
    workload: "grpo",
    title: "TRL with a static cache",
    settings: { sampler: "generate-static" },
    seconds: 120,
  },
};
