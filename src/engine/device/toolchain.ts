/** Finds the programs that build the native libraries. */
import { spawnSync } from "node:child_process";
import { accessSync, constants, existsSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join, resolve } from "node:path";

export function canAccess(path: string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}

/** The first of `names` that is on the PATH, or is itself a path to a program. */
export function findProgram(...names: (string | undefined)[]): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return names
    .flatMap((name) => (!name ? [] : name.includes("/") ? [resolve(name)] : folders.map((dir) => join(dir, name))))
    .find((path) => canAccess(path, constants.X_OK));
}

/** The CUDA compiler. It is looked for at every start, so a toolkit that is installed later gets used. */
export function findNvcc(): string | undefined {
  const { CUDACXX, CUDA_HOME, CUDA_PATH } = process.env;
  const inside = (home: string | undefined) => home && join(home, "bin", "nvcc");
  return findProgram(CUDACXX, inside(CUDA_HOME), inside(CUDA_PATH), "nvcc", inside("/usr/local/cuda"));
}

/** Such as "12.4". */
export function nvccRelease(nvcc: string): string {
  return /release ([\d.]+)/.exec(spawnSync(nvcc, ["--version"], { encoding: "utf8" }).stdout ?? "")?.[1] ?? "unknown";
}

/** The compiler wrapper of the MPI on the PATH, which is the one that its `mpirun` belongs to. */
export function findMpi(): string | undefined {
  return findProgram("mpicxx", "mpic++");
}

/** The folders of the Python on the PATH that its packages may be in. PyTorch brings NVIDIA's wheels there. */
export function pythonFolders(): string[] {
  // Python would otherwise import from the working folder first.
  const options = { cwd: "/", encoding: "utf8", timeout: 60_000 } as const;
  const { stdout } = spawnSync("python3", ["-c", "import sys; print(*sys.path, sep='\\n')"], options);
  return (stdout ?? "").split("\n").filter(isAbsolute);
}

/** The folders that NCCL may be in, best first. Python is started only if the others will not do. */
function* ncclHomes(): Generator<string | undefined> {
  const { NCCL_HOME, NCCL_ROOT, CONDA_PREFIX } = process.env;
  if (NCCL_HOME || NCCL_ROOT) return yield NCCL_HOME || NCCL_ROOT;
  const nvcc = findNvcc();
  yield* new Set([nvcc && dirname(dirname(nvcc)), CONDA_PREFIX, "/usr/local", "/usr"]);
  yield* pythonFolders().map((folder) => join(folder, "nvidia", "nccl"));
}

function* withNcclHeader(): Generator<string> {
  for (const home of ncclHomes()) if (home && existsSync(join(home, "include", "nccl.h"))) yield resolve(home);
}

/** The folder of `nccl.h`. */
export function findNccl(): string | undefined {
  const [home] = withNcclHeader();
  return home && join(home, "include");
}

/** Each NCCL's library. Where it does not lie beside its header, the system's loader is left to find it. */
export function* ncclLibraries(): Generator<string> {
  const name = "libnccl.so.2";
  let isFound = false;
  for (const home of withNcclHeader()) {
    isFound = true;
    yield ["lib", "lib64"].map((folder) => join(home, folder, name)).find(existsSync) ?? name;
  }
  if (!isFound) yield name;
}

export interface BuildTool {
  name: string;
  path: string | undefined;
  /** The command that installs it on this machine. */
  install: string;
}

const INSTALLERS = [
  { program: "apt-get", command: "sudo apt-get install -y", compiler: "g++" },
  { program: "dnf", command: "sudo dnf install -y", compiler: "gcc-c++" },
  { program: "pacman", command: "sudo pacman -S", compiler: "gcc" },
  { program: "zypper", command: "sudo zypper install", compiler: "gcc-c++" },
  { program: "apk", command: "apk add", compiler: "g++" },
  { program: "brew", command: "brew install", compiler: "llvm" },
];

export function buildTools(): BuildTool[] {
  const { command, compiler } = INSTALLERS.find(({ program }) => findProgram(program)) ?? {
    command: "conda install -c conda-forge",
    compiler: "cxx-compiler",
  };
  // Apple's command line tools have both make and the compiler.
  const install = (name: string) => (process.platform === "darwin" ? "xcode-select --install" : `${command} ${name}`);
  return [
    { name: "CMake", path: findProgram("cmake"), install: `${command} cmake` },
    { name: "make", path: findProgram("make", "gmake"), install: install("make") },
    {
      name: "a C++ compiler",
      path: findProgram(process.env.CXX, "c++", "g++", "clang++"),
      install: install(compiler),
    },
  ];
}

export const INSTALL_MPI = "sudo apt-get install -y libopenmpi-dev openmpi-bin";
export const INSTALL_NCCL = "pip install nvidia-nccl-cu12";
