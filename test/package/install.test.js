/** The package as users get it, installed outside the checkout. This needs the npm registry, and what `npm pack` needs. */
import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { before, describe, test } from "node:test";
import { cpuBackends } from "#dist/engine/device/backends.js";
import { OWN_PLATFORM } from "#dist/engine/device/prebuilt.js";
import { findProgram } from "#dist/engine/device/toolchain.js";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { OP_CASES } from "../engine/device/table.js";
import { tinyProject } from "../helpers/runs.js";
import { scratchFolder } from "../helpers/scratch.js";
import { writeArm64Node } from "./arm64.js";
import { install, run, train } from "./project.js";

/** Runs the op table on one of the package's libraries, in the default precision. */
async function checkOps(node, backend) {
  const only = "--test-name-pattern=in bf16$";
  const env = { RL_TRAIN_PREBUILT: "1", RL_TRAIN_TEST_BACKENDS: backend, PATH: "" };
  const report = await run(PACKAGE_ROOT, [node, only, "--test-reporter=tap", "test/engine/device/ops.test.js"], env);
  assert.match(report, new RegExp(`^# pass ${OP_CASES.length}$`, "m"));
}

const TYPED_USE = `import { type Results, type RewardFunction, train } from "rl-train";
const short: RewardFunction = ({ completion }) => -completion.length;
export const results: Results = await train({ model: { base_model: "m" }, rewards: [{ module: short }] });
// @ts-expect-error: there is no such key.
await train({ model: { base_model: "m" }, grpo: { learning_rte: 1 } });
`;

const ANY_CPU = ["cpu-probe", "cpu-portable"];
/** Each target's platform, and then its libraries. */
const LIBRARIES = {
  "linux-x64": ["linux-x64", ...ANY_CPU, "cpu-avx2", "cpu-avx512"],
  "linux-arm64": ["linux-arm64", ...ANY_CPU],
  "darwin-arm64": ["darwin-arm64", ...ANY_CPU],
  cuda: ["linux-x64", "cuda"],
};
const TARGETS = process.env.RL_TRAIN_PACK?.split(",") ?? Object.keys(LIBRARIES);

const qemu = findProgram("qemu-aarch64");
const canEmulate = qemu && findProgram("mmdebstrap") && TARGETS.includes("linux-arm64");
const EMULATED = { skip: !canEmulate && "it needs the arm64 kernels, qemu-user and mmdebstrap" };
const PACKED = { skip: OWN_PLATFORM !== "linux-x64" && "the whole package is built on x86-64 Linux", concurrency: 2 };

describe("the package from npm pack, with no compiler on the PATH", PACKED, () => {
  const bare = { PATH: scratchFolder(), XDG_CACHE_HOME: scratchFolder() };
  let archive, project, root, steps;

  before(async () => {
    for (const name of ["node", "npm", "sh"]) symlinkSync(findProgram(name), join(bare.PATH, name));
    const to = scratchFolder();
    archive = join(to, (await run(PACKAGE_ROOT, ["npm", "pack", "--silent", "--pack-destination", to])).trim());
    project = await install([archive], bare);
    root = join(project, "node_modules", "rl-train");
    steps = await train(project, bare);
  });

  test("has trained without building anything, and doctor finds nothing amiss", async () => {
    assert.ok(!existsSync(join(root, "build")));
    const report = await run(project, ["node_modules/.bin/rl-train", "doctor"], bare);
    assert.match(report, /prebuilt for linux-x64/);
  });

  test("is under 40 MiB, and has libraries that need no glibc after 2.28 and no C++ runtime", () => {
    assert.ok(statSync(archive).size < 40 * 2 ** 20);
    for (const [platform, ...names] of TARGETS.map((target) => LIBRARIES[target])) {
      for (const name of names) {
        const bytes = readFileSync(join(root, "prebuilt", platform, `${name}.node`), "latin1");
        const minors = [...bytes.matchAll(/\0GLIBC_2\.(\d+)/g)].map(([, minor]) => Number(minor));
        assert.equal(minors.length > 0, platform.startsWith("linux"));
        assert.ok(Math.max(...minors) <= 28, `${platform} ${name} needs glibc 2.${Math.max(...minors)}`);
        assert.ok(!/libstdc\+\+\.so|libc\+\+\.1|rl-train-dev/.test(bytes), `${platform} ${name} stands alone`);
      }
    }
  });

  test("has types", async () => {
    writeFileSync(join(project, "use.ts"), TYPED_USE);
    const flags = "--noEmit --strict --skipLibCheck --module nodenext --target es2023 use.ts".split(" ");
    assert.equal(await run(project, [join(PACKAGE_ROOT, "node_modules/.bin/tsc"), ...flags]), "");
  });

  test("passes the op table on arm64", EMULATED, async () => {
    await checkOps(writeArm64Node(scratchFolder(), qemu), "cpu-portable");
  });

  test("passes the op table on x86-64", async () => {
    for (const backend of await cpuBackends()) await checkOps(process.execPath, backend);
  });

  test("trains on arm64 as it does on x86-64", EMULATED, async () => {
    const PATH = scratchFolder();
    writeArm64Node(PATH, qemu);
    const losses = (log) => log.filter(({ stage, loss }) => stage === "sft" && loss).map(({ loss }) => loss);
    const [got, wanted] = [losses(await train(tinyProject(), { ...bare, PATH }, project)), losses(steps)];
    assert.deepEqual([got.length, wanted.length], [4, 4]);
    // The two add in another order, and round to bf16, whose steps are 0.4% apart.
    for (const [step, loss] of got.entries()) assert.ok(Math.abs(loss / wanted[step] - 1) < 0.004, `${got} ${wanted}`);
  });
});
