/** The package as users get it, installed outside the checkout. This needs the npm registry. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { tinyProject } from "../helpers/runs.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";

const run = async (cwd, program, ...args) => (await promisify(execFile)(program, args, { cwd })).stdout;

async function installAndTrain(...install) {
  const project = tinyProject();
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  await run(project, "npm", "install", "--no-audit", "--no-fund", ...install);
  assert.match(await run(project, "node_modules/.bin/rl-train", "--config", "job.json"), /Exported the/);
  assert.ok(existsSync(join(readJson(project, "run", "results.json").export.path, "model.safetensors")));
  assert.ok(existsSync(join(project, "run", "report.html")));
  return project;
}

const TYPED_USE = `import { type Results, type RewardFunction, train } from "rl-train";
const short: RewardFunction = ({ completion }) => -completion.length;
export const results: Results = await train({ model: { base_model: "m" }, rewards: [{ module: short }] });
// @ts-expect-error: there is no such key.
await train({ model: { base_model: "m" }, grpo: { learning_rte: 1 } });
`;

describe("an installed rl-train", { concurrency: 2 }, () => {
  test("from npm pack, with install scripts off, trains and has types", async () => {
    const to = scratchFolder();
    const packed = await run(PACKAGE_ROOT, "npm", "pack", "--ignore-scripts", "--silent", "--pack-destination", to);
    const project = await installAndTrain("--ignore-scripts", join(to, packed.trim()));
    writeFileSync(join(project, "use.ts"), TYPED_USE);
    const flags = "--noEmit --strict --skipLibCheck --module nodenext --target es2023 use.ts".split(" ");
    assert.equal(await run(project, join(PACKAGE_ROOT, "node_modules/.bin/tsc"), ...flags), "");
  });

  test("from a git URL of the last commit, trains", async () => {
    await installAndTrain(`git+${pathToFileURL(PACKAGE_ROOT)}`);
  });
});
