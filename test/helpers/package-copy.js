import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "#dist/support/package.js";

/** What Node needs to take a copy's links for the files themselves. */
export const KEEP_LINKS = ["--preserve-symlinks", "--preserve-symlinks-main"];

/** Makes `dir` a copy of the package, out of links, that has a `build` folder of its own. */
export function linkPackage(dir, ...more) {
  mkdirSync(join(dir, "build"), { recursive: true });
  for (const name of ["package.json", "CMakeLists.txt", "configs", "dist", "native", "node_modules", ...more]) {
    if (!existsSync(join(dir, name))) symlinkSync(join(PACKAGE_ROOT, name), join(dir, name));
  }
  return dir;
}
