/**
 * Builds the libraries that the package carries, into `prebuilt/`. `npm pack` runs it, and a library that is up to date
 * is left alone. RL_TRAIN_PACK, a comma-separated list of targets, builds only those.
 *
 * The Linux libraries come from conda-forge's g++, against glibc 2.28, because the kernels are tuned for g++. Zig
 * builds those for macOS. The compilers are installed in the cache of development tools.
 */
import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { compile, fingerprint, holds, libraryIn, stampIn } from "#dist/engine/device/build.js";
import { OWN_PLATFORM, PREBUILT_ROOT } from "#dist/engine/device/prebuilt.js";
import { buildTools } from "#dist/engine/device/toolchain.js";
import { messageOf } from "#dist/support/errors.js";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { devCache, installed, installFromCondaForge, runInstaller } from "../test/live/setup.js";

const ZIG = "ziglang==0.15.2";
/** CUDA 12.9 is the one release that knows every supported card, and runs on every driver from 525 on. */
const LINUX_TOOLS = [
  ...["cuda-version=12.9", "cuda-nvcc", "cuda-cudart-dev", "libcublas-dev"],
  ...["64", "aarch64"].flatMap((cpu) => [`gxx_impl_linux-${cpu}=14`, `sysroot_linux-${cpu}=2.28`]),
];

function linuxTool(name) {
  if (OWN_PLATFORM !== "linux-x64") throw new Error("Their compiler runs only on x86-64 Linux.");
  const prefix = installed("cuda-pack", LINUX_TOOLS.join(" "), (dir) => installFromCondaForge(dir, LINUX_TOOLS));
  return join(prefix, "bin", name);
}

function forLinux(cpu, dir) {
  const compiler = linuxTool(`${cpu}-conda-linux-gnu-g++`);
  // conda's own specs would make each library look for others in the compiler's folder, on every user's machine.
  const specs = join(dir, "builtin.specs");
  writeFileSync(specs, execFileSync(compiler, ["-dumpspecs"]));
  return {
    ...(cpu !== "x86_64" && { CMAKE_SYSTEM_NAME: "Linux", CMAKE_SYSTEM_PROCESSOR: cpu }),
    CMAKE_CXX_COMPILER: compiler,
    CMAKE_MODULE_LINKER_FLAGS: `-s "-specs=${specs}"`,
    CMAKE_SKIP_RPATH: "ON",
  };
}

function forCuda(dir) {
  const host = forLinux("x86_64", dir);
  return { ...host, CMAKE_CUDA_COMPILER: linuxTool("nvcc"), CMAKE_CUDA_HOST_COMPILER: host.CMAKE_CXX_COMPILER };
}

function forMac(dir) {
  const prefix = installed("zig", ZIG, (dir) =>
    runInstaller("python3", ["-m", "pip", "install", "--quiet", "--upgrade", "--target", dir, ZIG]),
  );
  process.env.ZIG_GLOBAL_CACHE_DIR = process.env.ZIG_LOCAL_CACHE_DIR = devCache("zig-cache");
  // Zig's linker cannot make a bundle, and Node loads a dynamic library just as well.
  const linking = join(dir, "linking.cmake");
  writeFileSync(linking, "set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared)\n");
  return {
    CMAKE_SYSTEM_NAME: "Darwin",
    CMAKE_SYSTEM_PROCESSOR: "arm64",
    // Zig compiles its C++ library anew for each level of optimisation, so CMake's own trials get the same one.
    CMAKE_CXX_COMPILER: [join(prefix, "ziglang", "zig"), "c++", "-target", "aarch64-macos.11.0", "-O2", "-s"],
    CMAKE_INSTALL_NAME_TOOL: "true",
    CMAKE_PROJECT_INCLUDE: linking,
  };
}

const ANY_CPU = ["cpu-probe", "cpu-portable"];
const TARGETS = {
  "linux-x64": { libraries: [...ANY_CPU, "cpu-avx2", "cpu-avx512"], variables: (dir) => forLinux("x86_64", dir) },
  "linux-arm64": { libraries: ANY_CPU, variables: (dir) => forLinux("aarch64", dir) },
  "darwin-arm64": { libraries: ANY_CPU, variables: forMac },
  cuda: { platform: "linux-x64", family: "cuda", libraries: ["cuda"], variables: forCuda },
};

async function build(name) {
  const { platform = name, family = "cpu", libraries, variables } = TARGETS[name];
  const [out, dir] = [join(PREBUILT_ROOT, platform), join(PACKAGE_ROOT, "build", "prebuilt", name)];
  const stamp = `${fingerprint(family, platform)} ${hash("sha256", readFileSync(new URL(import.meta.url)))}\n`;
  if (libraries.every((library) => holds(out, library, stamp))) return;
  const stale = libraries.flatMap((library) => [stampIn(out, library), libraryIn(out, library)]);
  for (const path of [...stale, dir]) rmSync(path, { recursive: true, force: true });
  const missing = buildTools().find((tool) => !tool.path && !tool.name.includes("C++"));
  if (missing) throw new Error(`Building them needs ${missing.name}. Install it with: ${missing.install}`);
  console.error(`Building the ${name} kernels for the package.`);
  for (const folder of [dir, out]) mkdirSync(folder, { recursive: true });
  await compile(libraries, dir, { RL_PREBUILT: "ON", ...variables(dir) });
  for (const library of libraries) {
    copyFileSync(libraryIn(dir, library), libraryIn(out, library));
    writeFileSync(stampIn(out, library), stamp);
  }
}

function leaveOut(name, error) {
  console.error(`warning: The package gets no ${name} kernels, so its users will compile them. ${messageOf(error)}`);
  // A package that is published, or that CI tests, must be whole.
  if (process.env.npm_command === "publish" || process.env.RL_TRAIN_STRICT === "1") process.exitCode = 1;
}

// Flags that are meant for this machine, such as -march=native, must not reach a library that runs on others.
for (const name of Object.keys(process.env)) {
  if (/^(CXX|LDFLAGS|LD_RUN_PATH|CUDA|NVCC_|CPATH|CPLUS_INCLUDE_PATH|LIBRARY_PATH)/.test(name))
    delete process.env[name];
}

// Other package managers run `prepack` to install from a git URL, which compiles only what its own machine needs.
const isInstall = process.env.npm_lifecycle_event === "prepack" && !/^(pack|publish)$/.test(process.env.npm_command);
const asked = (process.env.npm_command !== "publish" && process.env.RL_TRAIN_PACK?.split(",")) || Object.keys(TARGETS);
const unknown = asked.find((name) => !Object.hasOwn(TARGETS, name));
if (unknown) throw new Error(`There is no target "${unknown}". Choose from ${Object.keys(TARGETS).join(", ")}.`);
if (!isInstall) for (const name of asked) await build(name).catch((error) => leaveOut(name, error));
