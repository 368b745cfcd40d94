import assert from "node:assert/strict";
import { readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { readJsonFile, replaceFile, replaceFolder, writeFileAtomic } from "#dist/support/files.js";
import { assertRefused } from "../helpers/refusals.js";
import { scratchFolder } from "../helpers/scratch.js";

function fileWith(content) {
  const path = join(scratchFolder(), "a.json");
  writeFileSync(path, content);
  return path;
}

test("JSON may have a byte-order mark and CRLF", async () => {
  assert.deepEqual(await readJsonFile(fileWith('\uFEFF{\r\n"a": "é"\r\n}\r\n')), { a: "é" });
});

test("a JSON file that cannot be read is named, with the cause", async () => {
  await assertRefused(() => readJsonFile(fileWith('{\n"a": 1,\n}')), /a\.json, line 3: not valid JSON/);
  await assertRefused(() => readJsonFile(fileWith('{\n"a":\n oops\n}')), /a\.json.*not valid JSON/);
  await assertRefused(() => readJsonFile(fileWith("")), /a\.json.*not valid JSON/);
  await assertRefused(() => readJsonFile(fileWith(Buffer.from("\uFEFF{}", "utf16le"))), /a\.json is not UTF-8/);
  await assertRefused(() => readJsonFile(join(scratchFolder(), "a.json")), /a\.json does not exist/);
  await assertRefused(() => readJsonFile(scratchFolder()), /is a folder/);
  const huge = fileWith("");
  truncateSync(huge, 2 ** 28 + 1);
  await assertRefused(() => readJsonFile(huge), /over the limit of 256/);
});

test("a failed write leaves the old file and nothing else", async () => {
  const dir = join(scratchFolder(), "made");
  await writeFileAtomic(join(dir, "file"), "old");
  const failing = async (temporary) => {
    writeFileSync(temporary, "half");
    throw new Error("disk full");
  };
  await assert.rejects(replaceFile(join(dir, "file"), failing), /disk full/);
  assert.equal(readFileSync(join(dir, "file"), "utf8"), "old");
  assert.deepEqual(readdirSync(dir), ["file"]);
});

test("a folder is replaced whole or not at all", async () => {
  const parent = scratchFolder();
  const write = (name, fail) =>
    replaceFolder(`${parent}/out/`, async (temporary) => {
      writeFileSync(join(temporary, name), "");
      if (fail) throw new Error("disk full");
      return name;
    });
  const listing = () => readdirSync(parent, { recursive: true }).sort();
  assert.equal(await write("first"), "first");
  await assert.rejects(write("second", true), /disk full/);
  assert.deepEqual(listing(), ["out", "out/first"]);
  await write("third");
  assert.deepEqual(listing(), ["out", "out/third"]);
});
