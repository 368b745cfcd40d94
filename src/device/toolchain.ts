/** Finds the programs that build the native libraries. */
import { accessSync, constants } from "node:fs";
import { delimiter, join, resolve } from "node:path";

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
  return [
    { name: "CMake", path: findProgram("cmake"), install: `${command} cmake` },
    { name: "make", path: findProgram("make", "gmake"), install: `${command} make` },
    {
      name: "a C++ compiler",
      path: findProgram(process.env.CXX, "c++", "g++", "clang++"),
      install: `${command} ${compiler}`,
    },
  ];
}

export const INSTALL_CUDA = "conda install -c conda-forge cuda-nvcc cuda-cudart-dev libcublas-dev";
