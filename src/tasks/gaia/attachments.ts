/** What a model is given of a question's file. */
import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { readFile, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { checkBytes } from "../../data/formats/limits.js";
import { InputError, messageOf } from "../../support/errors.js";
import { unreadable, writeFileAtomic } from "../../support/files.js";
import { option } from "../../support/wording.js";
import type { GaiaQuestion } from "./questions.js";
import type { GaiaSource } from "./source.js";

export interface Attachment {
  /** Of a copy. The original lies beside the answers, which a tool that can read it could read too. */
  path: string;
  /** What follows the question. */
  note: string;
  /** How much of the file is in the note. */
  shown: "all" | "start" | "none";
}

const startsWith = (bytes: Buffer, text: string) => bytes.toString("latin1", 0, text.length) === text;

async function readAttachment(source: GaiaSource, name: string, origin: string): Promise<Buffer> {
  const where = `${origin}: its file ${JSON.stringify(name.slice(0, 200))}`;
  if (/^metadata\.(.*\.)?(jsonl|parquet)$/i.test(basename(name)))
    throw new InputError(`${where} would hold the answers. Correct "file_name".`);
  const path = await source.attachment(name);
  const found = path === undefined ? undefined : await stat(path);
  if (path === undefined || !found?.isFile())
    throw new InputError(`${where} is not inside the folder of the questions. Put it there, or correct "file_name".`);
  checkBytes(found.size, where);
  const bytes = await readFile(path).catch((error) => Promise.reject(unreadable(path, error)));
  if (startsWith(bytes, "version https://git-lfs.github.com/"))
    throw new InputError(`${where} is only a Git LFS pointer. Run git lfs pull.`);
  return bytes;
}

/** The copy's place depends on its content alone, so every evaluation sends the same prompt. */
async function copyInto(folder: string, name: string, bytes: Buffer): Promise<string> {
  const path = join(folder, createHash("sha256").update(bytes).digest("hex").slice(0, 12), basename(name));
  // A tool may have changed an earlier copy.
  if ((await readFile(path).catch(() => undefined))?.equals(bytes)) return path;
  await writeFileAtomic(path, bytes).catch((error) => {
    throw new InputError(
      `Cannot write ${path} (${messageOf(error)}). Choose another folder with ${option("attachments")}.`,
    );
  });
  return path;
}

/** Copies a question's file into `folder`. Of a text file, the note also has the first `mostCharacters`. */
export async function attachmentOf(
  { fileName, origin }: GaiaQuestion,
  source: GaiaSource,
  folder: string,
  mostCharacters: number,
): Promise<Attachment | undefined> {
  if (fileName === null) return undefined;
  const bytes = await readAttachment(source, fileName, origin);
  const path = await copyInto(folder, fileName, bytes);
  const note = `Attached file: ${path}`;
  // A PDF can be all ASCII, and is still nothing to read.
  if (!isUtf8(bytes) || bytes.includes(0) || startsWith(bytes, "%PDF-"))
    return { path, note: `${note}\nIt is not plain text, so it takes a tool to read it.`, shown: "none" };
  const text = new TextDecoder().decode(bytes).replaceAll("\r\n", "\n");
  if (text.length <= mostCharacters) return { path, note: `${note}\nIts content:\n${text.trimEnd()}`, shown: "all" };
  const start = text.slice(0, mostCharacters).replace(/[\uD800-\uDBFF]$/, "");
  return { path, note: `${note}\nIts first ${start.length} of ${text.length} characters:\n${start}`, shown: "start" };
}
