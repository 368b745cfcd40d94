/** Makes the Python environment of the live tests and the benchmark. Run as a script, it prints the interpreter's path. */
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const CONDA_PACKAGES = ["python=3.12", "pytorch-cpu=2.13", "pip"];
const REQUIREMENTS = fileURLToPath(new URL("requirements.txt", import.meta.url));

function run(program, args) {
  // Standard output is kept for the interpreter's path.
  const { error, status } = spawnSync(program, args, { stdio: ["ignore", 2, 2] });
  if (status === 0) return;
  const cause = error?.code === "ENOENT" ? "is not installed. Install it" : "failed. Fix the cause above";
  throw new Error(`${program} ${cause}, or set RL_TRAIN_PYTHON to a Python with PyTorch and ${REQUIREMENTS}.`);
}

/** RL_TRAIN_PYTHON, or else the interpreter of the cached environment, which is first made or brought up to date. */
export function pythonPath() {
  if (process.env.RL_TRAIN_PYTHON) return process.env.RL_TRAIN_PYTHON;
  const prefix = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "rl-train-dev", "python");
  const python = join(prefix, "bin", "python");
  const stamp = join(prefix, "rl-train.stamp");
  const wanted = `${CONDA_PACKAGES.join("\n")}\n${readFileSync(REQUIREMENTS, "utf8")}`;
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === wanted) return python;
  const action = existsSync(join(prefix, "conda-meta")) ? "install" : "create";
  run("micromamba", [action, "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge", ...CONDA_PACKAGES]);
  run(python, ["-m", "pip", "install", "--quiet", "--requirement", REQUIREMENTS]);
  writeFileSync(stamp, wanted);
  return python;
}

if (realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) console.log(pythonPath());
