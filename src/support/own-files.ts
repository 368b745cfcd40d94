/** The one guard against replacing a user's file: what rl-train writes, it replaces only where it finds its own mark. */
import { existsSync, readdirSync, statSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { InputError, messageOf } from "./errors.js";
import { errorCode, isLeftover } from "./files.js";

/** The names of locks start with this. */
export const LOCK = ".lock";

/** Text that each such file of ours holds and a user's would not, or a test of the content. */
export type Mark = string | ((content: Buffer) => boolean);

/** A kind of output, such as an evaluation. */
export interface Output {
  /** As in "is not from an rl-train …". */
  maker: string;
  /** Its files by name. */
  marks: Record<string, Mark>;
  advice?: string;
}

/** Whether nothing is at `path`, but for locks and what a killed process left. */
export function isUnused(path: string): boolean {
  if (!existsSync(path)) return true;
  return statSync(path).isDirectory() && readdirSync(path).every((name) => name.startsWith(LOCK) || isLeftover(name));
}

/** Whether a file can be replaced with no loss: it is absent or empty, or has the mark. */
export async function isReplaceable(path: string, mark: Mark): Promise<boolean> {
  try {
    const found = await stat(path);
    // A new file would take the place of a device or a pipe, and to read one may never end.
    if (!found.isFile()) throw new Error(`it is ${found.isDirectory() ? "a folder" : "a device or a pipe"}`);
    const content = await readFile(path);
    return content.length === 0 || (typeof mark === "string" ? content.includes(mark) : mark(content));
  } catch (error) {
    if (errorCode(error) === "ENOENT") return true;
    throw new InputError(`Cannot write ${path}: ${messageOf(error)}. Choose another place.`);
  }
}

/** The first of an output's files in `folder` that holds something of the user's. */
export async function foreignFile(folder: string, { marks }: Pick<Output, "marks">): Promise<string | undefined> {
  for (const [name, mark] of Object.entries(marks))
    if (!(await isReplaceable(join(folder, name), mark))) return join(folder, name);
  return undefined;
}

/** Refuses a folder where writing `output` would replace anything but an earlier one. Call it before the work. */
export async function requireOwn(folder: string, output: Output): Promise<void> {
  const { maker, advice = "Move it, or choose another folder." } = output;
  const path = await foreignFile(folder, output);
  if (path) throw new InputError(`${path} exists and is not from an rl-train ${maker}. ${advice}`);
}
