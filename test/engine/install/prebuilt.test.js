/** Which library an installed package takes, and the search for cuBLASLt. Small C programs stand in for NVIDIA's. */
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { appendFileSync, copyFileSync, cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { builtLibrary, fingerprint, libraryIn, stampIn } from "#dist/engine/device/build.js";
import { cublasObstacle } from "#dist/engine/device/nvidia.js";
import { OWN_PLATFORM } from "#dist/engine/device/prebuilt.js";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { beside } from "../../helpers/nvidia-driver.js";
import { KEEP_LINKS, linkPackage } from "../../helpers/package-copy.js";
import { fileWith, scratchFolder } from "../../helpers/scratch.js";

const A100 = { name: "A100", capability: 80 };
const B200 = { name: "B200", capability: 100 };
const CPU = "cpu-portable";
const BUILT = { "cpu-probe": await builtLibrary("cpu-probe"), [CPU]: await builtLibrary(CPU) };

/** An installed package on a machine with no compiler. `ask` gives a library's path, or the error's message. */
function install(libraries = BUILT) {
  const [root, home] = [linkPackage(scratchFolder()), scratchFolder()];
  const dir = join(root, "prebuilt", OWN_PLATFORM);
  mkdirSync(dir, { recursive: true });
  for (const [library, path] of Object.entries(libraries)) {
    copyFileSync(path, libraryIn(dir, library));
    writeFileSync(stampIn(dir, library), fingerprint(library === "cuda" ? "cuda" : "cpu"));
  }
  const node = (args, env) => {
    const options = {
      cwd: root,
      env: { HOME: home, PATH: home, RL_TRAIN_CPU_KERNELS: "portable", ...env },
      encoding: "utf8",
    };
    return spawnSync(process.execPath, [...KEEP_LINKS, ...args], options);
  };
  const ask = (library, env, show = "path") => {
    const program = `import("./dist/engine/device/build.js").then(({ builtLibrary }) => builtLibrary("${library}"))
      .then((path) => console.log(${show}), ({ message }) => console.log(message))`;
    return node(["--eval", program], env).stdout.trim();
  };
  return { root, home, dir, node, ask };
}

test("a prebuilt library is used whatever the flags are, but not in a clone or when it is turned down", () => {
  const { root, dir, ask } = install();
  assert.equal(ask(CPU, { CXXFLAGS: "-march=nocona" }), libraryIn(dir, CPU));
  assert.match(ask(CPU, { RL_TRAIN_PREBUILT: "0" }), /^Building the kernels needs CMake/);
  assert.match(ask(CPU, { RL_TRAIN_PREBUILT: "no" }), /^RL_TRAIN_PREBUILT is "no"/);
  mkdirSync(join(root, "src"));
  assert.match(ask(CPU), /^Building the kernels needs CMake/);
  assert.equal(ask(CPU, { RL_TRAIN_PREBUILT: "1" }), libraryIn(dir, CPU));
});

test("it is not used once the sources beside it have changed", () => {
  const { root, dir, ask } = install();
  rmSync(join(root, "native"));
  cpSync(join(PACKAGE_ROOT, "native"), join(root, "native"), { recursive: true });
  assert.equal(ask(CPU), libraryIn(dir, CPU));
  appendFileSync(join(root, "native", "cpu", "simd.h"), "\n");
  assert.match(ask(CPU), /^Building the kernels needs CMake/);
});

test("one that does not load gives way to a compiled one, or else is named", () => {
  const { root, ask } = install({ ...BUILT, [CPU]: fileWith("other.node", "for another system") });
  assert.match(ask(CPU), /^The package's cpu-\w+ kernels do not load on this system \(.+\)\. Building .* needs CMake/);
  const compiled = join(root, "build", "cpu");
  cpSync(dirname(BUILT[CPU]), compiled, { recursive: true, filter: (path) => /(cpu|\.node|\.stamp)$/.test(path) });
  assert.equal(ask(CPU, { CXXFLAGS: process.env.CXXFLAGS }), libraryIn(compiled, CPU));
});

test("a card needs a cuBLASLt that knows it", () => {
  const firstFor = (capability) =>
    [120000, 120604, 120804, 120901].find((each) => !cublasObstacle(each, { cards: [{ name: "", capability }] }));
  assert.deepEqual(
    [80, 89, 90, 100, 103, 120, 121].map(firstFor),
    [120000, 120000, 120000, 120804, 120901, 120804, 120901],
  );
});

const skip = process.platform !== "linux" && "NVIDIA's driver is for Linux";

describe("the search for cuBLASLt", { skip }, () => {
  function sharedLibrary(source) {
    const path = join(scratchFolder(), "library.so");
    execFileSync("c++", ["-x", "c", "-shared", "-fPIC", "-Wl,-z,now", fileWith("library.c", source), "-o", path]);
    return path;
  }
  const stand = (version) => sharedLibrary(`long cublasLtGetVersion() { return ${version}; }`);
  const CUBLAS = { 12.4: stand(120405), 12.9: stand(120901), 13.1: stand(130100) };
  // Like the real kernels, it is linked to no cuBLASLt. It exports the version of the one that it was given.
  const cuda = sharedLibrary(`long cublasLtGetVersion(); int napi_create_int32(void*, int, void**);
    void* napi_register_module_v1(void* env, void* made) { napi_create_int32(env, cublasLtGetVersion(), &made); return made; }`);
  const { home, node, ask } = install({ ...BUILT, cuda });
  const versionWith = (env) => ask("cuda", env, "String(require(path))");

  /** A folder that holds that release at `inside`. */
  function layout(inside, release, dir = scratchFolder()) {
    mkdirSync(join(dir, inside), { recursive: true });
    copyFileSync(CUBLAS[release], join(dir, inside, `libcublasLt.so.${Math.floor(release)}`));
    return dir;
  }

  /** A PATH whose Python has its packages in `folder`. */
  function pythonWith(folder) {
    const dir = scratchFolder();
    writeFileSync(join(dir, "python3"), `#!/bin/sh\nprintf '\\n/nowhere\\n${folder}\\n'`, { mode: 0o755 });
    return dir;
  }

  // A machine that has a cuBLASLt of its own would find that one.
  const isBare = { skip: /^\d+$/.test(versionWith(beside(A100, 13000))) && "this machine has a cuBLASLt" };

  test("it is found in a toolkit, a conda environment, the loader's folders and each kind of wheel", isBare, () => {
    const driver = beside(A100, 13000);
    const places = [
      [{ CUDA_HOME: layout("lib64", 12.4) }, 120405],
      [{ CONDA_PREFIX: layout("lib", 13.1) }, 130100],
      [{ LD_LIBRARY_PATH: `${driver.LD_LIBRARY_PATH}:${layout("", 12.9)}` }, 120901],
      [{ PATH: pythonWith(layout("nvidia/cublas/lib", 12.4)) }, 120405],
      [{ PATH: pythonWith(layout("nvidia/cu13/lib", 13.1)) }, 130100],
    ];
    for (const [env, version] of places) assert.equal(versionWith({ ...driver, ...env }), `${version}`);
  });

  test("one that is too old for the card, too new for the driver or damaged is passed over, and named", isBare, () => {
    const damaged = layout("lib", 12.9);
    writeFileSync(join(damaged, "lib", "libcublasLt.so.12"), "half a download");
    const homes = { CUDA_HOME: layout("lib64", 12.4), CUDA_PATH: layout("lib64", 13.1), CONDA_PREFIX: damaged };
    const env = { ...beside(B200, 12080), ...homes };
    assert.match(
      versionWith(env),
      /\.12 is version 12\.4, and the B200 needs 12\.8 or newer; .*\.13 needs a newer driver; .*\.12 does not load \(file too short\)\. Install it with: /,
    );
    assert.equal(versionWith({ ...env, PATH: pythonWith(layout("nvidia/cublas/lib", 12.9)) }), "120901");
  });

  test("doctor asks for no compiler, and gives a command whose folder is then searched", isBare, () => {
    const { stdout, status } = node(["dist/cli/main.js", "doctor", "--json"], beside(A100));
    const checks = JSON.parse(stdout);
    const statuses = checks.map(({ name, status }) => `${status} ${name}`);
    assert.deepEqual([status, ...statuses], [1, "ok Node.js", "ok Kernels", "ok CPU", "failed cuBLASLt", "failed GPU"]);
    const [, target] = /^pip3 install .*--target (\S+) "nvidia-cublas-cu12/.exec(checks[3].fix);
    assert.ok(target.startsWith(home) && checks[4].detail.endsWith(checks[3].fix));
    layout("nvidia/cublas/lib", 12.9, target);
    assert.equal(versionWith(beside(A100)), "120901");
  });
});
