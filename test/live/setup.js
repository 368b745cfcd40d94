/**
 * Installs the programs that the live tests and the benchmark compare with. Run as a script, it makes the Python
 * environment and prints the interpreter's path. With `runtimes`, it installs those that run exports instead.
 */
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const CONDA_PACKAGES = ["python=3.12", "pytorch-cpu=2.13", "pip"];
const GGUF_RUNTIMES = { "llama-server": "llama.cpp=9222=cpu*", ollama: "ollama=0.24.0=cpu*" };
export const TRANSFORMERS_JS = "4.3.2";
const REQUIREMENTS = fileURLToPath(new URL("requirements.txt", import.meta.url));

/** A path in the folder that holds the development tools and what they make. */
export function devCache(...names) {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "rl-train-dev", ...names);
}

/** Runs an installer. `advice` ends the error, if it fails. */
export function runInstaller(program, args, { env, advice = "" } = {}) {
  // Standard output is kept for the caller's results.
  const { error, status } = spawnSync(program, args, { stdio: ["ignore", 2, 2], env: { ...process.env, ...env } });
  if (status === 0) return;
  const cause = error?.code === "ENOENT" ? "is not installed. Install it" : "failed. Fix the cause above";
  throw new Error(`${program} ${cause}${advice}.`);
}

/** The folder of a cached tool. `install` first fills it, unless it has done so before for the same text `wanted`. */
export function installed(name, wanted, install) {
  const prefix = devCache(name);
  const stamp = join(prefix, "rl-train.stamp");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === wanted) return prefix;
  install(prefix);
  writeFileSync(stamp, wanted);
  return prefix;
}

export function installFromCondaForge(prefix, packages, advice) {
  const action = existsSync(join(prefix, "conda-meta")) ? "install" : "create";
  const flags = ["--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge"];
  runInstaller("micromamba", [action, ...flags, ...packages], { advice });
}

/** The path of conda-forge's `llama-server` or `ollama`. They stay apart, as Ollama crashes on the other's libraries. */
export function ggufRuntime(program) {
  const wanted = GGUF_RUNTIMES[program];
  const prefix = installed(`conda-${program}`, wanted, (dir) => installFromCondaForge(dir, [wanted]));
  return join(prefix, "bin", program);
}

/** A folder whose `node_modules` has Transformers.js and ONNX Runtime. They stay apart from ours, as they take 400 MB. */
export function transformersJsPrefix() {
  // ONNX Runtime would report its use to its makers, from this process or from one that it starts.
  process.env.ORT_DISABLE_TELEMETRY = "1";
  return installed("transformers.js", TRANSFORMERS_JS, (prefix) => {
    const args = [
      "install",
      "--prefix",
      prefix,
      "--no-audit",
      "--no-fund",
      `@huggingface/transformers@${TRANSFORMERS_JS}`,
    ];
    // The CPU runtime is in the package. Its install script would only fetch the GPU one.
    runInstaller("npm", args, { env: { ONNXRUNTIME_NODE_INSTALL: "skip" } });
  });
}

/** RL_TRAIN_PYTHON, or else the interpreter of the cached environment, which is first made or brought up to date. */
export function pythonPath() {
  if (process.env.RL_TRAIN_PYTHON) return process.env.RL_TRAIN_PYTHON;
  const python = devCache("python", "bin", "python");
  const advice = `, or set RL_TRAIN_PYTHON to a Python with PyTorch and ${REQUIREMENTS}`;
  installed("python", `${CONDA_PACKAGES.join("\n")}\n${readFileSync(REQUIREMENTS, "utf8")}`, (prefix) => {
    installFromCondaForge(prefix, CONDA_PACKAGES, advice);
    runInstaller(python, ["-m", "pip", "install", "--quiet", "--requirement", REQUIREMENTS], { advice });
  });
  return python;
}

const script = process.argv[1];
if (script && realpathSync(script) === fileURLToPath(import.meta.url)) {
  const paths =
    process.argv[2] === "runtimes"
      ? [transformersJsPrefix(), ...Object.keys(GGUF_RUNTIMES).map(ggufRuntime)]
      : [pythonPath()];
  console.log(paths.join("\n"));
}
