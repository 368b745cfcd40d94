/** Debian's Node for arm64, under qemu-user. */
import { rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { installed, runInstaller } from "../live/setup.js";

const DEBIAN = ["--variant=extract", "--architectures=arm64", "--include=nodejs", "trixie"];
/** It has only the instructions that every arm64 processor has, and is also far quicker to emulate than newer ones. */
const PROCESSOR = "cortex-a72";

function systemRoot() {
  return installed("node-arm64", DEBIAN.join(" "), (dir) => {
    rmSync(dir, { recursive: true, force: true });
    runInstaller("mmdebstrap", ["--quiet", "--skip=output/dev", ...DEBIAN, dir]);
    symlinkSync("usr/lib", join(dir, "lib"));
  });
}

/** Writes `dir/node`, which runs it. The processes that it forks go through that script too. */
export function writeArm64Node(dir, qemu) {
  const [root, node, preload] = [systemRoot(), join(dir, "node"), join(dir, "preload.cjs")];
  writeFileSync(preload, `process.execPath = ${JSON.stringify(node)};\n`);
  const words = [qemu, "-cpu", PROCESSOR, "-L", root, join(root, "usr/bin/node"), "--require", preload];
  writeFileSync(node, `#!/bin/sh\nexec ${words.map((word) => `'${word}'`).join(" ")} "$@"\n`, { mode: 0o755 });
  return node;
}
