/** The offline archive, unpacked and run. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { before, describe, test } from "node:test";
import { cpuBackends } from "#dist/engine/device/backends.js";
import { builtLibrary } from "#dist/engine/device/build.js";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";

const run = (program, args, options) =>
  new Promise((resolve) => {
    execFile(program, args, options, (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr }));
  });

/** A folder with every program on the PATH but Node's and Python's. */
function barePath() {
  const dir = scratchFolder();
  for (const folder of process.env.PATH.split(delimiter).filter(existsSync)) {
    const names = new Set(readdirSync(dir));
    for (const name of readdirSync(folder)) {
      if (!/^(node|npm|npx|python|nvcc|nvidia)/.test(name) && !names.has(name))
        symlinkSync(join(folder, name), join(dir, name));
    }
  }
  return dir;
}

describe("the archive, on a host with no Node", () => {
  const host = scratchFolder();
  const root = join(host, "rl-train-offline");
  const env = { PATH: barePath(), HOME: host };
  let archive;

  before(async () => {
    const args = ["scripts/pack-offline.js", "--fast", "--no-wheels", "--out", join(host, "packed.tar.xz")];
    const { code, stdout, stderr } = await run(process.execPath, args, { cwd: PACKAGE_ROOT });
    assert.equal(code, 0, stderr);
    archive = stdout.trimEnd().split("\n").at(-1);
    assert.deepEqual(await run("tar", ["-xf", archive, "-C", host]), { code: 0, stdout: "", stderr: "" });
    // To save a build. A library is used only if the sources beside it are the ones that it was built from.
    const built = dirname(await builtLibrary((await cpuBackends())[0]));
    mkdirSync(join(root, "build"));
    cpSync(built, join(root, "build", "cpu"), { recursive: true });
  });

  test("holds Node's licence and the CUDA sources, and no development tools", () => {
    assert.ok(statSync(archive).size < 60 * 2 ** 20);
    assert.match(readFileSync(join(root, "runtime", "LICENSE"), "utf8"), /Node\.js is licensed/);
    const sources = (dir) => readdirSync(join(dir, "native"), { recursive: true }).sort();
    assert.deepEqual(sources(root), sources(PACKAGE_ROOT));
    assert.ok(!existsSync(join(root, "node_modules", "typescript")));
  });

  test("its rl-train command runs", async () => {
    assert.match((await run(join(root, "rl-train"), ["--help"], { env })).stdout, /--config/);
  });

  test("a rehearsal goes on past the lack of Python, and says that it used no GPU", async () => {
    const out = scratchFolder();
    const args = ["--device", "cpu", "--tiny", "--steps", "parity,runs,memcheck,budget,eval-ratio"];
    const { code, stdout, stderr } = await run(join(root, "check"), args, { env: { ...env, OUT: out } });
    const { gpu, rows } = readJson(out, "result.json");
    const statuses = Object.fromEntries(rows.map(({ step }) => [step, []]));
    for (const { step, status } of rows) statuses[step].push(status);
    const expected = {
      host: ["measured"],
      build: ["met"],
      open: ["met"],
      peers: ["failed", "failed"],
      models: ["met"],
      record: ["skipped"],
      runs: ["met", "met", "met", "met"],
      parity: ["skipped", "skipped"],
      memcheck: ["skipped", "skipped"],
      ceilings: ["measured"],
      eval: ["measured"],
      budget: ["measured"],
      generate: ["skipped"],
      "eval-ratio": ["skipped"],
    };
    assert.deepEqual(statuses, expected, stdout + stderr);
    assert.deepEqual([code, gpu], [1, null]);
    assert.match(stdout, /\nNO GPU WAS USED/);
    assert.ok(stdout.endsWith(readFileSync(join(out, "table.txt"), "utf8")));
    assert.match(readFileSync(join(out, "log.txt"), "utf8"), /killed: GRPO step 2\/4/);
  });

  test("an unknown step gets one line and exit code 2", async () => {
    const { code, stderr } = await run(join(root, "check"), ["--steps", "opps"], { env, cwd: host });
    assert.equal(code, 2);
    assert.match(stderr, /^There is no step "opps"\. Choose from .*\n$/);
  });
});
