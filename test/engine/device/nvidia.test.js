/** The way to a GPU, with a mock of the driver's library, and scripts in place of nvcc and CMake. */
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { builtLibrary } from "#dist/engine/device/build.js";
import { cardObstacle, toolkitObstacle } from "#dist/engine/device/nvidia.js";
import { deviceSettings, openDevice } from "#dist/engine/device/open.js";
import { beside } from "../../helpers/nvidia-driver.js";
import { KEEP_LINKS, linkPackage } from "../../helpers/package-copy.js";
import { cli, tinyProject } from "../../helpers/runs.js";
import { scratchFolder } from "../../helpers/scratch.js";

const T4 = { name: "Tesla T4", capability: 75 };
const A100 = { name: "NVIDIA A100", capability: 80 };
const H100 = { name: "NVIDIA H100", capability: 90 };
const driverOf = (version, ...cards) => ({ version, cards });

test("each thing that keeps a job from its card is named, with a remedy", () => {
  assert.equal(cardObstacle(driverOf(12000, A100), 0), undefined);
  assert.equal(cardObstacle(driverOf(13000, T4, H100), 1), undefined);
  assert.match(cardObstacle(driverOf(12040, T4), 0), /Tesla T4 is too old: .* 7\.5, and 8\.0 .* A100/);
  assert.match(cardObstacle(driverOf(12040, T4, H100), 0), /Choose the NVIDIA H100 with CUDA_VISIBLE_DEVICES/);
  assert.match(cardObstacle(driverOf(11080, A100), 0), /only CUDA 11\.8, .* Update it/);
  assert.match(cardObstacle(driverOf(12040, A100), 1), /no GPU 1: CUDA sees 1/);
  assert.match(cardObstacle(undefined, 0), /libcuda\.so\.1, was not found.* --gpus all/);
  assert.match(cardObstacle({ ...driverOf(12040), failure: "no device" }, 0, ""), /no device.*_DEVICES, which is ""/);
});

test("a toolkit is refused only if it is too old, or a major version ahead of the driver", () => {
  const obstacle = (release, driver) => toolkitObstacle({ path: "nvcc", release }, driver);
  for (const release of ["12.0", "12.9", "unknown"]) assert.equal(obstacle(release, driverOf(12020, A100)), undefined);
  for (const driver of [undefined, driverOf(12020), driverOf(13000, A100)]) {
    assert.equal(obstacle("13.2", driver), undefined);
  }
  assert.match(obstacle("13.2", driverOf(12020, A100)), /is CUDA 13\.2, .* only CUDA 12\.2.*"cuda-version<=12\.2"$/);
  assert.match(obstacle("11.5", undefined), /is CUDA 11\.5, and 12 or newer/);
});

/** It notes the cards that it is configured for, and builds an empty library. */
const CMAKE = `#!/bin/sh
for option; do case $option in -DRL_CARDS=*) echo "\${option#*=}" >>"\${0%/*}/built";; esac; done
[ "$1" != --build ] || : >"$2/$4.node"`;

describe("beside a driver", { skip: process.platform !== "linux" && "NVIDIA's driver is for Linux" }, async () => {
  // The CPU's libraries are built by the real CMake, and each install gets a copy.
  await (await openDevice(deviceSettings.parse({ device: "cpu" }))).device.close();
  const cpuBuild = dirname(await builtLibrary("cpu-probe"));

  /** An install with its own tools. `open` gives the warning of `auto`, and `built` the cards of each compile. */
  function install(release = "12.4") {
    const [root, tools] = [linkPackage(scratchFolder()), scratchFolder()];
    cpSync(cpuBuild, join(root, "build", "cpu"), {
      recursive: true,
      filter: (path) => /(cpu|\.node|\.stamp)$/.test(path),
    });
    const scripts = { cmake: CMAKE, make: "", "c++": "", toolkit: `#!/bin/sh\necho "release ${release}, V1"` };
    for (const [name, text] of Object.entries(scripts)) writeFileSync(join(tools, name), text, { mode: 0o755 });
    const program = `const { deviceSettings, openDevice } = await import("./dist/engine/device/open.js");
      console.log((await openDevice(deviceSettings.parse({}))).device.info.warning);`;
    const open = (card, toolkit = { CUDACXX: "toolkit" }) => {
      const others = Object.entries(process.env).filter(([name]) => !name.includes("CUDA"));
      const env = { ...Object.fromEntries(others), PATH: tools, ...toolkit, ...beside(card) };
      const args = [...KEEP_LINKS, "--input-type=module", "--eval", program];
      const { stdout, stderr } = spawnSync(process.execPath, args, { cwd: root, env, encoding: "utf8" });
      return stdout + stderr;
    };
    const log = join(tools, "built");
    return { open, built: () => (existsSync(log) ? readFileSync(log, "utf8").split("\n").slice(0, -1) : []) };
  }

  test("an old card, a hidden one and a toolkit that is too new are named before any compile", () => {
    const { open, built } = install("13.2");
    assert.match(open(T4), /^The GPU is not used, .* Tesla T4 is too old/);
    assert.match(open({ name: "", capability: 0 }), /driver says: no CUDA-capable device is detected/);
    assert.match(open(A100), /is CUDA 13\.2, but the NVIDIA driver runs only CUDA 12\.4/);
    assert.deepEqual(built(), []);
  });

  test("each kind of card gets a build of its own, once, and a library that does not load is named", () => {
    const { open, built } = install();
    assert.match(open(A100), /cuda-sm80\/cuda\.node does not run on this card and driver: .*"cuda-version<=12\.4"/);
    assert.match(open(H100), /cuda-sm90\/cuda\.node/);
    assert.match(open(A100), /cuda-sm80\/cuda\.node/);
    assert.deepEqual(built(), ["80", "90"]);
  });

  const hasSystemToolkit = existsSync("/usr/local/cuda/bin/nvcc");
  test("with no toolkit, a library for other cards is tried", {
    skip: hasSystemToolkit && "a toolkit is always found",
  }, () => {
    const { open } = install();
    assert.match(open(H100, {}), /No CUDA toolkit \(nvcc\) was found.*"cuda-version<=12\.4"/);
    open(A100);
    assert.match(open(H100, {}), /cuda-sm80\/cuda\.node/);
  });

  test("a run that falls to the CPU says so at its start, in its closing lines and in its report", async () => {
    const dir = tinyProject({ device: "auto" });
    const args = ["--config", join(dir, "job.json"), "--stages", "prepare,sft"];
    const { code, stdout, stderr } = await cli(args, { env: beside(T4) });
    assert.equal(code, 0, stderr);
    assert.equal(stderr.match(/^warning: The GPU is not used.*Tesla T4/gm).length, 1);
    assert.match(stdout, /^Warning: The GPU is not used.*Tesla T4/m);
    assert.match(readFileSync(join(dir, "run", "report.html"), "utf8"), /The GPU is not used.*Tesla T4/);
  });

  test("so do doctor and init", async () => {
    const [doctor, init] = await Promise.all(["doctor", "init"].map((command) => cli([command], { env: beside(T4) })));
    assert.match(doctor.stdout, /failed +GPU +The GPU is not used.*Tesla T4/);
    assert.equal(doctor.code, 1);
    assert.match(init.stderr, /^warning: The GPU is not used.*Tesla T4/m);
  });
});
