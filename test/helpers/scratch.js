/** Temporary folders and the files in them. */
import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

let root;

/** A new, empty folder, removed when the test file's process ends. */
export function scratchFolder() {
  if (!root) {
    root = realpathSync(mkdtempSync(join(tmpdir(), "rl-train-test-")));
    process.on("exit", () => rmSync(root, { recursive: true, force: true }));
  }
  return mkdtempSync(join(root, "case-"));
}

/** Writes a file into a new folder, and gives its path. */
export function fileWith(name, content) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return path;
}

export const jsonLines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join("");
export const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));
export const readLines = (...path) =>
  readFileSync(join(...path), "utf8")
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
