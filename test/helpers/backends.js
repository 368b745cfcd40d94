import { cpuBackends } from "#dist/engine/device/backends.js";

/**
 * The back ends that tests run on, with the precisions of each: those this CPU runs, the two emulated ones, and `cuda`
 * when RL_TRAIN_TEST_GPU=1. RL_TRAIN_TEST_BACKENDS, a comma-separated list, narrows them.
 *
 * @returns {Promise<{ name: string, precisions: ("bf16" | "fp32")[] }[]>}
 */
export async function testBackends() {
  const names = [...(await cpuBackends()), "cpu-avx512-emulated", "cuda-emulated"];
  if (process.env.RL_TRAIN_TEST_GPU === "1") names.push("cuda");
  const wanted = process.env.RL_TRAIN_TEST_BACKENDS ? process.env.RL_TRAIN_TEST_BACKENDS.split(",") : names;
  const unknown = wanted.find((name) => !names.includes(name));
  if (unknown !== undefined) {
    throw new Error(`RL_TRAIN_TEST_BACKENDS names "${unknown}", but this machine has only ${names.join(", ")}.`);
  }
  return names
    .filter((name) => wanted.includes(name))
    .map((name) => ({ name, precisions: name.startsWith("cuda") ? ["bf16"] : ["bf16", "fp32"] }));
}
