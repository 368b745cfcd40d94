/** Compiles the kernels when the package is installed. It never fails the install: the first use tries again. */
import { existsSync } from "node:fs";

const entry = new URL("../dist/index.js", import.meta.url);

// A fresh checkout has no `dist` yet.
if (existsSync(entry)) {
  const { doctor } = await import(entry);
  for (const { name, status, detail, fix } of await doctor()) {
    if (status === "failed") console.error(`rl-train: ${name}: ${detail}${fix ? `. Run: ${fix}` : ""}`);
  }
}
