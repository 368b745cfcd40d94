/**
 * Runs a job on rl-train or on TRL, each in a process of its own and in a new folder. Both give
 * `{ steps: [{ seconds, tokens }], peakBytes }`: loading is in no step, but counts towards the peak.
 */
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { pythonPath } from "../test/live/setup.js";

const pathOf = (name) => fileURLToPath(new URL(name, import.meta.url));

/** Calls `use` with a new folder that holds `job.json`, and removes the folder after. */
function withJobFolder(job, use) {
  const dir = mkdtempSync(join(tmpdir(), "rl-train-bench-"));
  try {
    writeFileSync(join(dir, "job.json"), JSON.stringify(job));
    return use(dir, (name) => readFileSync(join(dir, name), "utf8"));
  } finally {
    rmSync(dir, { recursive: true });
  }
}

/** A process's output is shown only if it fails. */
function run(program, args, cwd, env) {
  const result = spawnSync(program, args, { cwd, env: { ...process.env, ...env }, maxBuffer: 2 ** 28 });
  if (result.status === 0) return;
  const cause = result.error?.message ?? result.signal ?? `exit code ${result.status}`;
  throw new Error(`${[program, ...args].join(" ")} failed (${cause}).\n${result.stderr ?? ""}`);
}

/** Runs one training stage through the CLI. Paths in `config` must be absolute. */
export function runOurs(config, stage) {
  return withJobFolder({ ...config, output_dir: "run" }, (dir, read) => {
    const cli = [pathOf("../dist/cli/main.js"), "--config", "job.json", "--stages", `prepare,${stage}`];
    const hook = new URL("peak-memory.js", import.meta.url).href;
    run(process.execPath, ["--import", hook, ...cli], dir, { RL_TRAIN_BENCH_PEAK: join(dir, "peak") });
    const lines = read("run/metrics.jsonl").trim().split("\n");
    const steps = lines.map((line) => JSON.parse(line)).filter((step) => step.stage === stage);
    return { steps: steps.map(({ seconds, tokens }) => ({ seconds, tokens })), peakBytes: Number(read("peak")) };
  });
}

/** Runs one of this folder's Python scripts, which reads `job.json` and writes `result.json`. */
export function runTrl(script, job) {
  return withJobFolder(job, (dir, read) => {
    run(pythonPath(), [pathOf(script)], dir, { OMP_NUM_THREADS: String(job.threads) });
    return JSON.parse(read("result.json"));
  });
}
