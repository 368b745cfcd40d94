import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { replaceFolder } from "#dist/support/files.js";
import { isUnused, requireOwn } from "#dist/support/own-files.js";
import { scratchFolder } from "../helpers/scratch.js";

test("a file is replaced only if it is absent, empty or marked", async () => {
  const dir = scratchFolder();
  const check = () => requireOwn(dir, { maker: "tally", marks: { "tally.json": '"counted":' } });
  mkdirSync(join(dir, ".lock"));
  assert.ok(isUnused(dir));
  await check();
  for (const content of ["", '{"counted": 3}']) {
    writeFileSync(join(dir, "tally.json"), content);
    await check();
  }
  assert.ok(!isUnused(dir));
  writeFileSync(join(dir, "tally.json"), "mine");
  await assert.rejects(check(), { name: "InputError", message: /tally.json exists and is not from an rl-train tally/ });
});

test("what a killed process left half written goes with the next folder, and a live one's stays", async () => {
  const dir = scratchFolder();
  const files = JSON.stringify(import.meta.resolve("#dist/support/files.js"));
  const killed = `(await import(${files})).replaceFolder("other", () => process.kill(process.pid, "SIGKILL"))`;
  spawnSync(process.execPath, ["--input-type=module", "-e", killed], { cwd: dir });
  mkdirSync(join(dir, ".out.0123abcd.partial"));
  assert.equal(readdirSync(dir).length, 2);
  await replaceFolder(join(dir, "slow"), () => replaceFolder(join(dir, "out"), async () => {}));
  assert.deepEqual(readdirSync(dir), ["out", "slow"]);
  for (const name of [".out.0123abcd.old", ".gone.0123abcd.old"]) mkdirSync(join(dir, name));
  for (const name of ["out", "gone"]) await replaceFolder(join(dir, name), async () => {});
  assert.deepEqual(readdirSync(dir), [".gone.0123abcd.old", "gone", "out", "slow"]);
});
