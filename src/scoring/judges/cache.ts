/** Keeps a judge's valid replies on disk, a file each, so that processes can share a folder. */
import { createHash } from "node:crypto";
import { access, constants, mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { InputError, messageOf } from "../../support/errors.js";

export interface ReplyCache {
  read(request: string): Promise<string | undefined>;
  write(request: string, reply: string): Promise<void>;
}

/** `judge` tells the model from any other. A file holds only the reply, and is named by a hash of the request. */
export async function openCache(folder: string, judge: string, warn?: (message: string) => void): Promise<ReplyCache> {
  try {
    await mkdir(folder, { recursive: true });
    await access(folder, constants.W_OK);
  } catch (error) {
    throw new InputError(`Cannot keep the judge's cache in ${folder}: ${messageOf(error)}. Choose another folder.`);
  }
  let hasFailed = false;
  const pathOf = (request: string) => {
    const hash = createHash("sha256").update(`${judge}\n${request}`).digest("hex");
    return join(folder, hash.slice(0, 2), `${hash.slice(2)}.txt`);
  };
  return {
    read: (request) => readFile(pathOf(request), "utf8").catch(() => undefined),
    // Nothing is synced, as the reader validates a reply and asks again for a torn one.
    async write(request, reply) {
      const path = pathOf(request);
      try {
        await mkdir(dirname(path), { recursive: true });
        await writeFile(path, reply);
      } catch (error) {
        if (!hasFailed) warn?.(`The judge's cache in ${folder} cannot be written: ${messageOf(error)}.`);
        hasFailed = true;
      }
    },
  };
}
