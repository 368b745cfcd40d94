import { createHash, randomBytes } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { mkdir, open, readdir, readFile, realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { InputError, messageOf, oneLine } from "./errors.js";
import { formatBytes } from "./numbers.js";
import { hasEnded, processSpace } from "./processes.js";

/** The largest tokenizer files are about 35 MB. */
const MAX_TEXT_BYTES = 256 * 2 ** 20;

/** The system's code for a failed call, such as `ENOENT`. */
export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** A failed read of `path`, as a one-line error for the user. */
export function unreadable(path: string, error: unknown): InputError {
  if (error instanceof InputError) return error;
  if (errorCode(error) === "ENOENT") return new InputError(`${path} does not exist. Check the path.`);
  if (errorCode(error) === "EISDIR") return new InputError(`${path} is a folder. Give a file.`);
  return new InputError(`Cannot read ${path}: ${oneLine(messageOf(error))}`);
}

async function checkTextSize(path: string): Promise<void> {
  const { size } = await stat(path);
  if (size > MAX_TEXT_BYTES)
    throw new InputError(`${path} has ${formatBytes(size)}, over the limit of ${formatBytes(MAX_TEXT_BYTES)}.`);
}

function unreadableText(path: string, error: unknown): InputError {
  if (errorCode(error) !== "ERR_ENCODING_INVALID_ENCODED_DATA") return unreadable(path, error);
  return new InputError(`${path} is not UTF-8 text. Save it as UTF-8.`);
}

/** A UTF-8 file of up to 256 MiB, without its byte-order mark. Any failure is an InputError that names the file. */
export async function readTextFile(path: string): Promise<string> {
  try {
    await checkTextSize(path);
    return new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path));
  } catch (error) {
    throw unreadableText(path, error);
  }
}

/** What `readTextFile` gives, in pieces, for a caller that need not hold it all. */
export async function* readTextPieces(path: string): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  try {
    await checkTextSize(path);
    for await (const bytes of createReadStream(path)) yield decoder.decode(bytes, { stream: true });
    yield decoder.decode();
  } catch (error) {
    throw unreadableText(path, error);
  }
}

/** The value in a JSON file, read by `readTextFile`. A syntax error is an InputError that names the file. */
export async function readJsonFile(path: string): Promise<unknown> {
  const text = await readTextFile(path);
  try {
    return JSON.parse(text);
  } catch (error) {
    const position = /at position (\d+)/.exec(messageOf(error))?.[1];
    const line = position ? `, line ${text.slice(0, Number(position)).split("\n").length}` : "";
    throw new InputError(`${path}${line}: not valid JSON (${oneLine(messageOf(error))}). Fix or replace the file.`);
  }
}

/** Indented JSON with a final newline. */
export function jsonText(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}

export function jsonLines(values: readonly unknown[]): string {
  return values.map((value) => `${JSON.stringify(value)}\n`).join("");
}

/** The values of a log that we appended to, up to the first line that a crash left unfinished. */
export function wholeJsonLines(text: string): unknown[] {
  const values: unknown[] = [];
  try {
    for (const line of text.split("\n").slice(0, -1)) values.push(JSON.parse(line));
  } catch {}
  return values;
}

/** The SHA-256 of those of the files that exist, one after another. */
export async function hashFiles(paths: readonly string[]): Promise<string> {
  const hash = createHash("sha256");
  for (const path of paths.filter(existsSync)) {
    for await (const chunk of createReadStream(path, { highWaterMark: 1 << 20 })) hash.update(chunk);
  }
  return hash.digest("hex");
}

/** Whether a name is one of the temporary ones below, which a killed process leaves behind. */
export function isLeftover(name: string): boolean {
  return /^\..+\.[0-9a-f]{8}\.(partial|old)$/.test(name);
}

/** A hidden, unused name in the folder of `path`, so that a rename to `path` stays on one file system. */
function temporarySibling(path: string, kind: "partial" | "old"): string {
  const owner = `${spaceTag()}-${process.pid}`;
  return join(dirname(path), `.${basename(path)}.${owner}.${randomBytes(4).toString("hex")}.${kind}`);
}

const spaceTag = () => createHash("sha256").update(processSpace()).digest("hex").slice(0, 6);

/**
 * Removes what killed processes left half written or half deleted beside `path`. Whether one on another machine still runs cannot be
 * told, so its work goes only if it was for `path` too.
 */
async function removeAbandoned(path: string): Promise<void> {
  const names: string[] = await readdir(dirname(path)).catch(() => []);
  for (const name of names.filter(isLeftover)) {
    const [, target, space, pid, kind] = /^\.(.+?)(?:\.(\w{6})-(\d+))?\.\w{8}\.(partial|old)$/.exec(name)!;
    // Until something has taken its place, an old folder is the only copy.
    if (kind === "old" && !names.includes(target!)) continue;
    const isAbandoned = space === spaceTag() ? hasEnded(Number(pid)) : target === basename(path);
    // In a shared folder, it may be another user's.
    if (isAbandoned) await rm(join(dirname(path), name), { recursive: true, force: true }).catch(() => {});
  }
}

export async function sync(path: string): Promise<void> {
  const handle = await open(path, "r");
  try {
    await handle.sync();
  } catch (error) {
    // Some network and virtual file systems cannot sync a folder.
    if (errorCode(error) !== "EINVAL") throw error;
  } finally {
    await handle.close();
  }
}

/** Calls `make` with a temporary name beside `path`, and removes whatever is left under that name afterwards. */
async function withTemporary<T>(path: string, make: (temporary: string) => Promise<T>): Promise<T> {
  await mkdir(dirname(path), { recursive: true });
  const temporary = temporarySibling(path, "partial");
  try {
    const result = await make(temporary);
    await sync(dirname(path));
    return result;
  } finally {
    await rm(temporary, { recursive: true, force: true });
  }
}

/** Lets `fill` write a temporary file, then syncs it and renames it to `path`. A failure leaves `path` as it was. */
export function replaceFile(path: string, fill: (temporary: string) => Promise<void>): Promise<void> {
  return withTemporary(path, async (temporary) => {
    await fill(temporary);
    await sync(temporary);
    await rename(temporary, path);
  });
}

/** Readers see the old file or all of the new one. Missing parent folders are made. */
export function writeFileAtomic(path: string, data: string | Uint8Array): Promise<void> {
  return replaceFile(path, (temporary) => writeFile(temporary, data));
}

/**
 * Lets `fill` write into an empty temporary folder, then syncs it and puts it in the place of `dir`, whose old content
 * is deleted. `dir` is never seen half written, though it is absent for the instant between two renames.
 */
export async function replaceFolder<T>(dir: string, fill: (temporary: string) => Promise<T>): Promise<T> {
  // A link to a folder stays a link.
  const target = await realpath(dir).catch(() => resolve(dir));
  await removeAbandoned(target);
  return withTemporary(target, async (temporary) => {
    await mkdir(temporary);
    const result = await fill(temporary);
    for (const name of [...(await readdir(temporary, { recursive: true })), "."]) await sync(join(temporary, name));
    const old = temporarySibling(target, "old");
    await rename(target, old).catch((error) => {
      if (errorCode(error) !== "ENOENT") throw error;
    });
    await rename(temporary, target);
    await rm(old, { recursive: true, force: true });
    return result;
  });
}
