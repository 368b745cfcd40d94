import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** The folder that holds rl-train's own `package.json`. */
export const PACKAGE_ROOT: string = fileURLToPath(new URL("../..", import.meta.url));

export function packageVersion(): string {
  return JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8")).version;
}

/** Where rl-train keeps what it can make or download again. */
export function cacheDir(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "rl-train");
}
