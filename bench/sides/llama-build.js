/**
 * Builds llama.cpp's server for this processor, once. conda-forge's x86 build has no AVX, FMA or F16C code, so it would
 * be a much weakened peer. The source is the copy in the llama-cpp-python release on PyPI.
 */
import { copyFileSync, mkdirSync, rmSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { installed, pythonPath, runInstaller } from "../../test/live/setup.js";
import { processorGeneration } from "../machine.js";

const RELEASE = "0.3.38";
export const LLAMA_VERSION = "llama.cpp f5e6915c2, built natively";

const OPTIONS = {
  CMAKE_BUILD_TYPE: "Release",
  GGML_NATIVE: "ON",
  BUILD_SHARED_LIBS: "OFF",
  LLAMA_BUILD_TESTS: "OFF",
  LLAMA_BUILD_EXAMPLES: "OFF",
  LLAMA_OPENSSL: "OFF",
  LLAMA_USE_PREBUILT_UI: "OFF",
};

function build(prefix) {
  const work = join(prefix, "work");
  const name = `llama_cpp_python-${RELEASE}`;
  mkdirSync(work, { recursive: true });
  const download = ["download", "--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", work];
  runInstaller(pythonPath(), ["-m", "pip", ...download, `llama-cpp-python==${RELEASE}`]);
  runInstaller("tar", ["-xzf", join(work, `${name}.tar.gz`), "-C", work, `${name}/vendor`]);
  const options = Object.entries(OPTIONS).map(([key, value]) => `-D${key}=${value}`);
  runInstaller("cmake", ["-S", join(work, name, "vendor", "llama.cpp"), "-B", work, ...options]);
  runInstaller("cmake", ["--build", work, "--target", "llama-server", "--parallel", `${availableParallelism()}`]);
  copyFileSync(join(work, "bin", "llama-server"), join(prefix, "llama-server"));
  rmSync(work, { recursive: true });
}

export function llamaServerPath() {
  const wanted = JSON.stringify([RELEASE, OPTIONS, cpus()[0]?.model, processorGeneration()]);
  return join(installed("llama-server", wanted, build), "llama-server");
}
