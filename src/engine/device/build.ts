/**
 * Gives a native library: the package's prebuilt one, if that loads here. Otherwise it is compiled when it is first
 * needed, and again when its sources, CXXFLAGS, its toolkit or the cards change.
 */
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { constants, existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { briefly, messageOf } from "../../support/errors.js";
import { takeLock } from "../../support/lock.js";
import { cacheDir, PACKAGE_ROOT } from "../../support/package.js";
import { type CublasLoader, loadCublas, NoCublasError } from "./cublas.js";
import { installCuda, isSupported, type NvidiaDriver, toolkitObstacle } from "./nvidia.js";
import { OWN_PLATFORM, prebuiltFolder } from "./prebuilt.js";
import {
  buildTools,
  canAccess,
  findMpi,
  findNccl,
  findNvcc,
  INSTALL_MPI,
  INSTALL_NCCL,
  nvccRelease,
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

/** How long another process's build is waited for. */
const WAIT_SECONDS = 1800;

const require = createRequire(import.meta.url);

interface Probe extends CublasLoader {
  avx2: boolean;
  avx512: boolean;
}

/** What this machine can run. Asking for the driver starts it. */
export async function probe(): Promise<Probe> {
  return require(await builtLibrary("cpu-probe"));
}

/** What a family needs besides a C++ compiler, and the CMake variable that is told where it is. */
interface Need {
  variable: string;
  path: string | undefined;
  absence: string;
  /** Why the one that was found will not do. */
  obstacle?(path: string): string | undefined;
}

function needsOf(family: Family, driver: NvidiaDriver | undefined): Need[] {
  if (family === "mpi") {
    const absence = `No MPI (mpicxx) was found. Load its module, or install one with: ${INSTALL_MPI}`;
    return [{ variable: "MPI_CXX_COMPILER", path: findMpi(), absence }];
  }
  if (family === "nccl") {
    const absence = `Its nccl.h was not found. Set NCCL_HOME, or install it with: ${INSTALL_NCCL}`;
    return [...needsOf("cuda", driver), { variable: "RL_NCCL_INCLUDE", path: findNccl(), absence }];
  }
  if (family !== "cuda") return [];
  const absence = `No CUDA toolkit (nvcc) was found. Set CUDA_HOME, or install one with: ${installCuda(driver)}`;
  const obstacle = (path: string) => toolkitObstacle({ path, release: nvccRelease(path) }, driver);
  return [{ variable: "CMAKE_CUDA_COMPILER", path: findNvcc(), absence, obstacle }];
}

interface Build {
  library: Library;
  family: Family;
  needs: Need[];
  /** The compute capabilities to make machine code for. With none, CMake chooses. */
  cards: number[];
}

const familyOf = (library: Library): Family => (library in SOURCES ? (library as Family) : "cpu");

async function buildOf(library: Library): Promise<Build> {
  const family = familyOf(library);
  const driver = family === "cuda" || family === "nccl" ? (await probe()).nvidiaDriver() : undefined;
  const cards = driver && family === "cuda" && !process.env.CUDAARCHS ? driver.cards.filter(isSupported) : [];
  const capabilities = [...new Set(cards.map(({ capability }) => capability))].sort((a, b) => a - b);
  return { library, family, needs: needsOf(family, driver), cards: capabilities };
}

/** Empty with no toolkit in sight, as on a cluster's compute node: then a library that any toolkit built will do. */
function toolsStamp({ family, needs: [first] }: Build): string {
  const { CXXFLAGS = "", CUDAARCHS } = process.env;
  if (!first) return `${CXXFLAGS}\n`;
  if (!first.path) return "";
  // A system's `mpicxx` is a link, which may be turned to another MPI.
  const detail = family === "cuda" ? CUDAARCHS : realpathSync(first.path);
  return `${CXXFLAGS} ${first.path} ${statSync(first.path).mtimeMs} ${detail}\n`;
}

/** A library's stamp begins with this digest of its sources. */
export function fingerprint(family: Family, platform = OWN_PLATFORM): string {
  const hash = createHash("sha256").update(platform);
  hash.update(readFileSync(join(PACKAGE_ROOT, "CMakeLists.txt")));
  for (const folder of ["native/addon", "native/common", ...SOURCES[family]]) {
    for (const name of readdirSync(join(PACKAGE_ROOT, folder), { recursive: true, encoding: "utf8" }).sort()) {
      if (/\.(h|cuh|cpp|cu|txt|cmake)$/.test(name))
        hash.update(name).update(readFileSync(join(PACKAGE_ROOT, folder, name)));
    }
  }
  return hash.digest("hex").slice(0, 16);
}

/** Each set of cards has a folder of its own, so nodes with different cards can share one install. */
const folderOf = ({ family, cards }: Build) => [family, ...cards].join("-sm");

/**
 * The folders under `root` whose library would do, best first: its own, and one that was built beside no card, for
 * every generation. Where nothing can be compiled, so would one for other cards, whose PTX the driver may take.
 */
function usableFolders(build: Build, root: string): string[] {
  const canCompile = build.needs.every(({ path }) => path);
  const others = canCompile || !existsSync(root) ? [] : readdirSync(root).sort();
  return [folderOf(build), build.family, ...others].map((name) => join(root, name));
}

export function describeLibrary(library: Library): string {
  return library === "mpi" || library === "nccl" ? `${library.toUpperCase()} binding` : `${library} kernels`;
}

function checkTools({ needs }: Build): void {
  for (const { path, absence, obstacle } of needs) {
    const cause = path ? obstacle?.(path) : absence;
    if (cause) throw new Error(cause);
  }
  const missing = buildTools().find((tool) => !tool.path);
  if (missing) throw new Error(`Building the kernels needs ${missing.name}. Install it with: ${missing.install}`);
}

/** Compiles libraries of one family in `dir`, with the given CMake variables. */
export async function compile(libraries: Library[], dir: string, variables: Record<string, unknown>): Promise<void> {
  const library = libraries.at(-1)!;
  const headers = [require("node-api-headers").include_dir, dirname(require.resolve("node-addon-api"))];
  const options = Object.entries({
    RL_FAMILY: familyOf(library),
    RL_NODE_INCLUDES: headers,
    RL_STRICT: process.env.RL_TRAIN_STRICT ?? 0,
    ...variables,
  }).map(([name, value]) => `-D${name}=${[value].flat().join(";")}`);
  const cmake = (...args: string[]) => promisify(execFile)("cmake", args, { maxBuffer: 1 << 28 });
  try {
    // CMake's cache remembers paths, which go stale when the package moves.
    await rm(join(dir, "CMakeCache.txt"), { force: true });
    await cmake("-S", PACKAGE_ROOT, "-B", dir, ...options);
    await cmake("--build", dir, "--target", ...libraries, "--parallel", String(availableParallelism()));
  } catch (error) {
    const { stdout = "", stderr = "" } = error as { stdout?: string; stderr?: string };
    const log = join(dir, `${library}.log`);
    await writeFile(log, stdout + stderr);
    const cause = stderr.split("\n").find((line) => /error/i.test(line)) ?? "the build failed";
    throw new Error(`The ${describeLibrary(library)} did not compile: ${cause.trim()} (the whole output is in ${log})`);
  }
}

export const libraryIn = (dir: string, library: Library): string => join(dir, `${library}.node`);
export const stampIn = (dir: string, library: Library): string => join(dir, `${library}.stamp`);
const matches = (path: string, stamp: string) => existsSync(path) && readFileSync(path, "utf8").startsWith(stamp);

/** Whether `dir` holds the library, with a stamp that begins so. */
export function holds(dir: string, library: Library, stamp: string): boolean {
  return existsSync(libraryIn(dir, library)) && matches(stampIn(dir, library), stamp);
}

async function compiledLibrary(build: Build, onBuild?: OnBuild): Promise<string> {
  const { library, needs, cards } = build;
  const sources = fingerprint(build.family);
  const stamp = `${sources} ${toolsStamp(build)}`;
  const isFresh = (dir: string) => holds(dir, library, stamp);

  const [inPackage, inCache] = [join(PACKAGE_ROOT, "build"), join(cacheDir(), "native", sources)];
  const fresh = [inPackage, inCache].flatMap((root) => usableFolders(build, root)).find(isFresh);
  if (fresh) return libraryIn(fresh, library);

  checkTools(build);
  const dir = join(canAccess(PACKAGE_ROOT, constants.W_OK) ? inPackage : inCache, folderOf(build));
  await mkdir(dir, { recursive: true });
  const lock = await takeLock(`${dir}.lock`, WAIT_SECONDS);
  if (!lock) throw new Error(`Another process has been compiling in ${dir} for half an hour. End it, and try again.`);
  try {
    if (!isFresh(dir)) {
      if (library !== "cpu-probe") onBuild?.(library);
      // make goes by modification times, which copying or unpacking can set back. So old objects are never reused.
      const objectsStamp = join(dir, "objects.stamp");
      if (!matches(objectsStamp, stamp)) {
        for (const name of await readdir(dir)) await rm(join(dir, name), { recursive: true });
        await writeFile(objectsStamp, stamp);
      }
      const paths = Object.fromEntries(needs.map(({ variable, path }) => [variable, path]));
      await compile([library], dir, { RL_CARDS: cards, ...paths });
      lock.lost.throwIfAborted();
      await writeFile(stampIn(dir, library), stamp);
    }
  } finally {
    await lock.release();
  }
  return libraryIn(dir, library);
}

/** The package's own library for this platform, if it has one that was made from the sources beside it. */
export function prebuiltLibrary(library: Library): string | undefined {
  const dir = prebuiltFolder();
  return dir && holds(dir, library, fingerprint(familyOf(library))) ? libraryIn(dir, library) : undefined;
}

/** Only loading it tells whether it fits this system's C library. */
async function tryLoading(library: Library, path: string): Promise<void> {
  if (library === "cuda") loadCublas(await probe());
  try {
    require(path);
  } catch (error) {
    throw new Error(`The package's ${describeLibrary(library)} do not load on this system (${briefly(error)}).`);
  }
}

/** The path of an up-to-date library. `onBuild` is called if it has to be compiled first. */
export async function builtLibrary(library: Library, onBuild?: OnBuild): Promise<string> {
  const prebuilt = prebuiltLibrary(library);
  if (!prebuilt) return compiledLibrary(await buildOf(library), onBuild);
  try {
    await tryLoading(library, prebuilt);
    return prebuilt;
  } catch (refusal) {
    return compiledLibrary(await buildOf(library), onBuild).catch((error) => {
      // No one is sent for a whole toolkit where one library is enough.
      if (refusal instanceof NoCublasError) throw refusal;
      throw new Error(`${messageOf(refusal)} ${messageOf(error)}`);
    });
  }
}
