/** Finds and loads cuBLASLt for the prebuilt CUDA kernels. At hundreds of megabytes, it is too large for the package. */
import { existsSync, realpathSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { messageOf } from "../../support/errors.js";
import { cacheDir } from "../../support/package.js";
import { cublasMajors, cublasObstacle, type NvidiaDriver } from "./nvidia.js";
import { findNvcc, findProgram, pythonFolders } from "./toolchain.js";

export interface CublasLoader {
  nvidiaDriver(): NvidiaDriver | undefined;
  /** Returns its version. Libraries that are loaded later take the symbols of the first that is shared. */
  loadCublas(path: string, isShared: boolean): number;
}

/** Where the libraries are in a toolkit or a conda environment, in NVIDIA's HPC SDK, and among Python's packages. */
const IN_A_HOME = ["lib64", "lib", "../math_libs/lib64"];
const IN_WHEELS = ["nvidia/cublas/lib", "nvidia/cu13/lib", "torch/lib"];

const ownFolder = () => join(cacheDir(), "cublas");

/** One command that needs no root and no activated environment. CUDA 12's last cuBLASLt suits every card and driver. */
function installCublas(): string {
  const folder = /^[\w/.-]+$/.test(ownFolder()) ? ownFolder() : `'${ownFolder().replaceAll("'", "'\\''")}'`;
  const installer = ["pip3", "pip", "micromamba", "mamba", "conda"].find((name) => findProgram(name)) ?? "pip3";
  return installer.startsWith("pip")
    ? `${installer} install --upgrade --no-deps --target ${folder} "nvidia-cublas-cu12>=12.9"`
    : `${installer} create --yes --prefix ${folder} --channel conda-forge libcublas=12.9`;
}

export class NoCublasError extends Error {
  readonly fix: string;

  constructor(refusals: string[]) {
    const fix = installCublas();
    const cause = refusals.length > 0 ? `none that was found will do: ${refusals.join("; ")}` : "it was not found";
    super(`The GPU needs NVIDIA's cuBLASLt library, and ${cause}. Install it with: ${fix}`);
    this.fix = fix;
  }
}

/** The folders that it may be in, best first. "" stands for the system loader's. Python is started only if need be. */
function* folders(): Generator<string> {
  const { CUDA_HOME, CUDA_PATH, CONDA_PREFIX } = process.env;
  const within = (names: string[], ...homes: (string | undefined)[]) =>
    homes.flatMap((home) => (home ? names.map((name) => resolve(home, name)) : []));
  const nvcc = findNvcc();
  yield* within(IN_A_HOME, CUDA_HOME, CUDA_PATH, CONDA_PREFIX);
  yield* within(["lib", ...IN_WHEELS], ownFolder());
  yield "";
  yield* within(IN_A_HOME, nvcc && dirname(dirname(realpathSync(nvcc))), "/usr/local/cuda");
  yield* within(IN_WHEELS, ...pythonFolders());
}

let loaded: string | undefined;

/** Loads the first cuBLASLt that suits the driver and the cards, and returns its path. */
export function loadCublas(loader: CublasLoader): string {
  if (loaded) return loaded;
  const driver = loader.nvidiaDriver();
  const refusals = new Set<string>();
  const obstacleOf = (path: string, major: number) => {
    if (!cublasMajors(driver).includes(major)) return isAbsolute(path) ? "needs a newer driver" : "";
    try {
      return cublasObstacle(loader.loadCublas(path, false), driver);
    } catch (error) {
      return isAbsolute(path) ? `does not load (${messageOf(error).replace(`${path}: `, "")})` : "";
    }
  };
  for (const folder of folders()) {
    for (const major of cublasMajors(undefined)) {
      const path = join(folder, `libcublasLt.so.${major}`);
      if (folder && !existsSync(path)) continue;
      const obstacle = obstacleOf(path, major);
      if (obstacle) refusals.add(`${path} ${obstacle}`);
      if (obstacle !== undefined) continue;
      loader.loadCublas(path, true);
      loaded = path;
      return path;
    }
  }
  throw new NoCublasError([...refusals]);
}
