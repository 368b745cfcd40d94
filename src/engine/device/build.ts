/** Compiles a native library when it is first needed, and again when its sources, CXXFLAGS or its toolkit change. */
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { constants, existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { cacheDir, PACKAGE_ROOT } from "../../support/package.js";
import {
  buildTools,
  canAccess,
  findMpi,
  findNccl,
  findNvcc,
  INSTALL_CUDA,
  INSTALL_MPI,
  INSTALL_NCCL,
} from "./toolchain.js";

export type Library =
  "cpu-probe" | "cpu-portable" | "cpu-avx2" | "cpu-avx512" | "cpu-avx512-emulated" | Exclude<Family, "cpu">;

/** Called before a library is compiled. */
export type OnBuild = (library: Library) => void;

const SOURCES = {
  cpu: ["native/cpu"],
  cuda: ["native/cuda"],
  "cuda-emulated": ["native/cuda", "test/engine/emulator"],
  mpi: ["native/ranks"],
  nccl: ["native/ranks"],
};
type Family = keyof typeof SOURCES;

/** What a family needs besides a C++ compiler, and the CMake variable that is told where it is. */
interface Need {
  variable: string;
  path: string | undefined;
  absence: string;
}

function needsOf(family: Family): Need[] {
  if (family === "mpi") {
    const absence = `No MPI (mpicxx) was found. Load its module, or install one with: ${INSTALL_MPI}`;
    return [{ variable: "MPI_CXX_COMPILER", path: findMpi(), absence }];
  }
  if (family === "nccl") {
    const absence = `Its nccl.h was not found. Set NCCL_HOME, or install it with: ${INSTALL_NCCL}`;
    return [...needsOf("cuda"), { variable: "RL_NCCL_INCLUDE", path: findNccl()?.include, absence }];
  }
  if (family !== "cuda") return [];
  const absence = `No CUDA toolkit (nvcc) was found. Install one with: ${INSTALL_CUDA}`;
  return [{ variable: "CMAKE_CUDA_COMPILER", path: findNvcc(), absence }];
}

/** A system's `mpicxx` is a link, which may be turned to another MPI. */
function toolkitStamp(family: Family, [first]: Need[]): string {
  if (!first?.path) return "";
  const detail = family === "cuda" ? process.env.CUDAARCHS : realpathSync(first.path);
  return `${first.path} ${statSync(first.path).mtimeMs} ${detail}`;
}

const require = createRequire(import.meta.url);

function fingerprint(family: Family): string {
  const hash = createHash("sha256").update(`${process.platform} ${process.arch} ${process.env.CXXFLAGS ?? ""}`);
  hash.update(readFileSync(join(PACKAGE_ROOT, "CMakeLists.txt")));
  for (const folder of ["native/addon", "native/common", ...SOURCES[family]]) {
    for (const name of readdirSync(join(PACKAGE_ROOT, folder), { recursive: true, encoding: "utf8" }).sort()) {
      if (/\.(h|cuh|cpp|cu|txt)$/.test(name)) hash.update(name).update(readFileSync(join(PACKAGE_ROOT, folder, name)));
    }
  }
  return hash.digest("hex").slice(0, 16);
}

/** The options that CMake needs to find Node's headers. */
export function headerOptions(): string[] {
  const headers = [require("node-api-headers").include_dir, dirname(require.resolve("node-addon-api"))];
  return [`-DRL_NODE_INCLUDES=${headers.join(";")}`];
}

export function describeLibrary(library: Library): string {
  return library === "mpi" || library === "nccl" ? `${library.toUpperCase()} binding` : `${library} kernels`;
}

async function compile(library: Library, family: Family, dir: string, needs: Need[]): Promise<void> {
  const absent = needs.find(({ path }) => !path);
  if (absent) throw new Error(absent.absence);
  const missing = buildTools().find((tool) => !tool.path);
  if (missing) throw new Error(`Building the kernels needs ${missing.name}. Install it with: ${missing.install}`);
  const options = [`-DRL_FAMILY=${family}`, ...headerOptions(), `-DRL_STRICT=${process.env.RL_TRAIN_STRICT ?? 0}`];
  options.push(...needs.map(({ variable, path }) => `-D${variable}=${path}`));
  const cmake = (...args: string[]) => promisify(execFile)("cmake", args, { maxBuffer: 1 << 28 });
  try {
    // CMake's cache remembers paths, which go stale when the package moves.
    await rm(join(dir, "CMakeCache.txt"), { force: true });
    await cmake("-S", PACKAGE_ROOT, "-B", dir, ...options);
    await cmake("--build", dir, "--target", library, "--parallel", String(availableParallelism()));
  } catch (error) {
    const { stdout = "", stderr = "" } = error as { stdout?: string; stderr?: string };
    const log = join(dir, `${library}.log`);
    await writeFile(log, stdout + stderr);
    const cause = stderr.split("\n").find((line) => /error/i.test(line)) ?? "the build failed";
    throw new Error(`The ${describeLibrary(library)} did not compile: ${cause.trim()} (the whole output is in ${log})`);
  }
}

/** The path of an up-to-date library. `onBuild` is called if it has to be compiled first. */
export async function builtLibrary(library: Library, onBuild?: OnBuild): Promise<string> {
  const family = library in SOURCES ? (library as Family) : "cpu";
  const needs = needsOf(family);
  const sources = fingerprint(family);
  // With no toolkit in sight, as on a cluster's compute node, a library that any toolkit built will do.
  const stamp = `${sources} ${toolkitStamp(family, needs)}`;
  const stampIn = (dir: string) => join(dir, `${library}.stamp`);
  const libraryIn = (dir: string) => join(dir, `${library}.node`);
  const matches = (path: string) => existsSync(path) && readFileSync(path, "utf8").startsWith(stamp);
  const isFresh = (dir: string) => existsSync(libraryIn(dir)) && matches(stampIn(dir));

  const inPackage = join(PACKAGE_ROOT, "build", family);
  const usePackage = isFresh(inPackage) || canAccess(PACKAGE_ROOT, constants.W_OK);
  const dir = usePackage ? inPackage : join(cacheDir(), "native", sources, family);
  if (isFresh(dir)) return libraryIn(dir);

  await mkdir(dir, { recursive: true });
  const { lock } = await import("proper-lockfile");
  const unlock = await lock(dir, { stale: 30_000, retries: { retries: 3600, factor: 1, minTimeout: 500 } });
  try {
    if (!isFresh(dir)) {
      if (library !== "cpu-probe") onBuild?.(library);
      // make goes by modification times, which copying or unpacking can set back. So old objects are never reused.
      const objectsStamp = join(dir, "objects.stamp");
      if (!matches(objectsStamp)) {
        for (const name of await readdir(dir)) await rm(join(dir, name), { recursive: true });
        await writeFile(objectsStamp, stamp);
      }
      await compile(library, family, dir, needs);
      await writeFile(stampIn(dir), stamp);
    }
  } finally {
    await unlock();
  }
  return libraryIn(dir);
}
