import { mkdtempSync, realpathSync, rmSync } from "node:fs";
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
