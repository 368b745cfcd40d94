import assert from "node:assert/strict";
import { appendFileSync, cpSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { test } from "node:test";
import { loadModule } from "#dist/support/modules/load.js";
import { codeHash, programFiles, sourceFiles } from "#dist/support/modules/sources.js";
import { scratchFolder } from "../helpers/scratch.js";

function project(files) {
  const dir = scratchFolder();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text);
  }
  return dir;
}
const namesIn = (dir, paths) => paths.map((path) => relative(dir, path)).sort();

test("a module's sources are its own files, however it imports them, and neither types, packages nor data", async () => {
  const own = {
    "reward.ts": `\uFEFFimport {\r\n a } from "./a.js"; import './side'; export * from "./lib"; import "#alias";
      import "linked"; import "installed"; import "node:fs"; import "./missing.js"; import type { T } from "./types.js";
      export default async () => { writeFileSync("./log.js", ""); return import(\`./late.mjs\`); };`,
    "a.ts": 'import table from "./table.json" with { type: "json" }; import "./reward.ts";',
    "table.json": "{}",
    "side.js": 'require ( "./deep/old.cjs" )',
    "deep/old.cjs": "",
    "lib/index.ts": "",
    "aliased.js": "",
    "late.mjs": "",
    "packages/linked/index.js": "",
  };
  const dir = project({
    ...own,
    "package.json": '{ "imports": { "#alias": "./aliased.js" } }',
    "types.ts": "",
    "log.js": "",
    "node_modules/installed/index.js": "",
  });
  symlinkSync(join(dir, "packages/linked"), join(dir, "node_modules/linked"));
  assert.deepEqual(namesIn(dir, await sourceFiles([join(dir, "reward.ts")])), Object.keys(own).sort());

  const moved = join(scratchFolder(), "moved");
  cpSync(dir, moved, { recursive: true });
  const hashIn = (folder) => codeHash([join(folder, "reward.ts")]);
  assert.equal(await hashIn(moved), await hashIn(dir));
  appendFileSync(join(moved, "deep/old.cjs"), "1");
  assert.notEqual(await hashIn(moved), await hashIn(dir));
});

test("a program's sources are its scripts with their imports, and not the data that it is given", async () => {
  const dir = project({
    "server.js": 'import "./stock.js";',
    "stock.js": "",
    "shop.db": "",
    "server.py": "import os, prices as p\nfrom shop import (\n  orders,\n)\n",
    "prices.py": "",
    "shop/__init__.py": "",
    "shop/__main__.py": "from . import orders",
    "shop/orders.py": "def f():\n    from .tax import rate",
    "shop/tax.py": "",
    "bin/server": "",
    ".venv/bin/python": "",
    "package.json": JSON.stringify({ main: "stock.js", scripts: { mcp: "npm run serve", serve: "tsx server" } }),
  });
  const shop = ["shop/__init__.py", "shop/orders.py", "shop/tax.py"];
  for (const [[command, ...args], expected] of [
    [
      [process.execPath, "server.js", "shop.db", "."],
      ["server.js", "stock.js"],
    ],
    [
      ["sh", "-c", "npx tsx 'server.js' --db=shop.db"],
      ["server.js", "stock.js"],
    ],
    [
      [".venv/bin/python", join(dir, "server.py")],
      ["prices.py", "server.py", ...shop],
    ],
    [
      ["uv", "run", "python", "-m", "shop"],
      ["shop/__main__.py", ...shop],
    ],
    [["./bin/server"], ["bin/server"]],
    [["npx", "-y", "some-server"], []],
    [["node", "--no-warnings", "."], ["stock.js"]],
    ...["npm start", "pnpm run --silent mcp"].map((line) => [line.split(" "), ["server.js", "stock.js"]]),
  ]) {
    assert.deepEqual(namesIn(dir, await programFiles(command, args, dir)), expected.sort());
  }
});

test("code that is given in place of a module goes by its text, and not by its state", async () => {
  const counter = (start) => ({ calls: start, scoreGroup: () => [start] });
  class Old {
    step = 1;
    run() {}
  }
  class New {
    step = 2;
    run() {}
  }
  assert.equal(await codeHash([counter(1)]), await codeHash([counter(2)]));
  const distinct = [() => 1, () => 2, counter(1), { scoreGroup: () => [] }, new Old(), new New()];
  assert.equal(new Set(await Promise.all(distinct.map((each) => codeHash([each])))).size, distinct.length);
});

test("the paths of a tsconfig.json are followed, and one that cannot be read is passed over", async () => {
  const dir = project({
    "tsconfig.json": '{ "extends": "./base.json" } // A comment',
    "base.json": '{ "compilerOptions": { "paths": { "@/*": ["./lib/*"] } } }',
    "train/rollout.ts": 'import { agent } from "@/agent"; export default agent;',
    "lib/agent.ts": 'export { name as agent } from "@/name.js";',
    "lib/name.ts": 'export const name: string = await Promise.resolve("found");',
    "other/tsconfig.json": '{ "extends": "not-installed" }',
    "other/reward.ts": "export default 1;",
  });
  const module = join(dir, "train/rollout.ts");
  assert.equal(await loadModule(module), "found");
  assert.deepEqual(namesIn(dir, await sourceFiles([module])), ["lib/agent.ts", "lib/name.ts", "train/rollout.ts"]);
  assert.equal(await loadModule(join(dir, "other/reward.ts")), 1);
});
