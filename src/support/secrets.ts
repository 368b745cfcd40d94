import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { parseEnv } from "node:util";
import { InputError } from "./errors.js";
import { unreadable } from "./files.js";
import { hideKeys, hideVariables } from "./masking.js";

const MAX_BYTES = 2 ** 20;

function dotEnv(): Record<string, string | undefined> {
  const path = resolve(".env");
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    // Python's virtual environments are often folders of this name.
    if (!stats?.isFile()) return {};
    if (stats.size > MAX_BYTES) throw new InputError(`${path} is over the limit of 1 MiB. Keep only settings in it.`);
    const text = new TextDecoder().decode(readFileSync(path));
    if (text.includes("\0")) throw new InputError(`${path} is not UTF-8 text. Save it as UTF-8.`);
    // Node 20's parser takes a line of blanks, or one with no value, for the start of the next name.
    const lines = text.split(/\r\n?|\n/).map((line) => line.trim());
    return parseEnv(lines.filter((line) => /^[^#=]+=./.test(line)).join("\n")) as Record<string, string>;
  } catch (error) {
    throw unreadable(path, error);
  }
}

/**
 * A key from the environment, or else from `.env` in the working directory. The file's values are not put into the
 * environment, so no child process inherits them.
 */
export function secret(name: string): string | undefined {
  const key = (process.env[name] ?? dotEnv()[name])?.trim() || undefined;
  hideKeys([key]);
  return key;
}

/** Has the keys in `.env` masked, which a user's module may read for itself. */
export function hideDotEnv(): void {
  try {
    hideVariables(dotEnv());
  } catch {
    // A file that cannot be read is reported where a key is needed from it.
  }
}
