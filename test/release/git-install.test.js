/** An install that has no prebuilt kernels. This needs the npm registry. */
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { scratchFolder } from "../helpers/scratch.js";
import { install, train } from "../package/project.js";

test("installed from a git URL of the last commit, it builds its kernels and trains", async () => {
  const env = { XDG_CACHE_HOME: scratchFolder() };
  const project = await install([`git+${pathToFileURL(PACKAGE_ROOT)}`], env);
  await train(project, env);
  const has = (folder) => existsSync(join(project, "node_modules", "rl-train", folder));
  assert.deepEqual([has("build"), has("prebuilt")], [true, false]);
});
