/** Starts ranks with Open MPI, and compares their runs with a single process's. */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { findMpi, findProgram } from "#dist/engine/device/toolchain.js";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { readPeftAdapter } from "#dist/engine/model/files/peft.js";
import { POLICIES, TRAINING_STAGES } from "#dist/train/stages.js";
import { assertAtMost, relativeError } from "../../helpers/compare.js";
import { valuesOf } from "../../helpers/engine.js";
import { tinyModelFolder } from "../../helpers/runs.js";
import { readJson, readLines, scratchFolder } from "../../helpers/scratch.js";

/** The options of a test that needs Open MPI. */
export const NEEDS_MPI = { skip: !(findMpi() && findProgram("ompi_info")) && "Open MPI is not installed" };

/**
 * Naming the transport spares each rank a search for network cards. Test files run side by side, and two copies of
 * mpirun race to make a temporary folder that they share.
 */
export const MPIRUN = [
  ...["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1"],
  ...["--mca", "orte_tmpdir_base", scratchFolder()],
];
export const onOneHost = (ranks) => [
  ...[...MPIRUN, "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"],
  ...["-n", String(ranks)],
];

/**
 * Runs a command to its end. The limit only turns a hang into a failure, which a test's own timeout would not: the
 * command would keep the test's process alive.
 */
export async function launch([program, ...args], env, seconds = 180) {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"], env: { ...process.env, ...env } });
  const output = { stdout: "", stderr: "" };
  child.stdout.on("data", (text) => (output.stdout += text));
  child.stderr.on("data", (text) => (output.stderr += text));
  const closed = once(child, "close");
  const within = (limit) => Promise.race([closed, sleep(1000 * limit, undefined, { ref: false })]);
  const ended = await within(seconds);
  if (ended) return { code: ended[0], ...output };
  // On SIGTERM, mpirun ends its ranks.
  child.kill();
  await within(Math.min(seconds, 5));
  child.kill("SIGKILL");
  child.stdout.destroy();
  child.stderr.destroy();
  assert.fail(`${program} had not ended after ${seconds} s. It wrote:\n${output.stderr}`);
}

const { architecture } = await openModelFolder(tinyModelFolder);

/**
 * Ranks add a gradient's parts in another order, which moves each fp32 value by about 1e-7. AdamW divides a small
 * gradient by its own size, so over a few steps that grows. A part that was lost or counted twice would be 1e-1.
 */
const BOUND = 1e-3;
const TIMES = /seconds|per_second/;

/** Equal, but for times and the rounding of numbers. */
function assertAlike(actual, expected, path) {
  if (typeof expected === "number" && typeof actual === "number")
    return assertAtMost(Math.abs(actual - expected), BOUND * Math.abs(expected) + 1e-6, path);
  if (!actual || !expected || typeof expected !== "object") return assert.equal(actual, expected, path);
  for (const key of Object.keys({ ...actual, ...expected }).filter((name) => !TIMES.test(name)))
    assertAlike(actual[key], expected[key], `${path}.${key}`);
}

/** The same samples and choices, and the same figures and adapters within rounding. */
export async function assertSameRun(dir, single) {
  const evaluations = POLICIES.map((policy) => `eval/${policy}/samples.jsonl`);
  for (const name of ["metrics.jsonl", "rollouts.jsonl", "data/sft-samples.jsonl", ...evaluations]) {
    if (existsSync(join(single, name))) assertAlike(readLines(dir, name), readLines(single, name), name);
  }
  const [actual, expected] = [dir, single].map((each) => readJson(each, "results.json"));
  for (const key of ["validation", "test", "sampling"]) assertAlike(actual[key], expected[key], key);
  for (const stage of TRAINING_STAGES.filter((each) => expected[each])) {
    // Rounding changes a checksum, so the adapters themselves are compared.
    const unlike = { adapter: null, sha256: null };
    assertAlike({ ...actual[stage], ...unlike }, { ...expected[stage], ...unlike }, stage);
    const read = async (each) => valuesOf(await readPeftAdapter(join(each, stage), architecture));
    assertAtMost(relativeError(await read(dir), await read(single)), BOUND, `the ${stage} adapter`);
  }
}
