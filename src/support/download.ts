import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { type FileHandle, mkdir, open, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError, messageOf, oneLine } from "./errors.js";
import { takeLock } from "./lock.js";

export interface DownloadProgress {
  received: number;
  /** Absent if the server does not say. */
  total?: number;
}

export interface Patience {
  /** How long the server may stay silent. 30 s by default. */
  stallMs?: number;
  /** Tries in all. 4 by default. */
  attempts?: number;
  /** The pause before the second try, which doubles each time. 250 ms by default. */
  retryMs?: number;
}

export interface Download extends Patience {
  url: string;
  to: string;
  sha256?: string;
  /** The file's Git object id, which is how the hub identifies small files. */
  gitBlob?: { id: string; size: number };
  /** `Authorization` is dropped on a redirect to another origin. */
  headers?: Record<string, string>;
  /** A sentence that ends the error message, on what to do instead. */
  advice?: string;
  onProgress?: (progress: DownloadProgress) => void;
}

export const STALL_MS = 30_000;

/** A fault of the network or the server, rather than of this machine. */
export class TransferError extends Error {
  override name = "TransferError";

  /** `status` is the HTTP status, if the server answered with a refusal. */
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }

  /** From what `fetch` threw, which keeps the useful part in `cause`. */
  static from(error: unknown): TransferError {
    const cause = (error as Error).cause as NodeJS.ErrnoException | undefined;
    return new TransferError(oneLine(cause?.message || cause?.code || messageOf(error)));
  }

  get mayPass(): boolean {
    return this.status === undefined || this.status >= 500 || this.status === 408 || this.status === 429;
  }
}

/** Runs `attempt` again after each TransferError that may pass, and throws the last one. */
export async function withRetries<T>(attempt: () => Promise<T>, { attempts = 4, retryMs = 250 }: Patience): Promise<T> {
  for (let tried = 1; ; tried++) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof TransferError && error.mayPass) || tried >= attempts) throw error;
      await sleep(retryMs * 2 ** (tried - 1));
    }
  }
}

/** The bytes received so far, on disk and hashed. */
class PartialFile {
  size = 0;
  private hash;

  constructor(
    private readonly file: FileHandle,
    private readonly expected: Pick<Download, "sha256" | "gitBlob">,
  ) {
    this.hash = this.emptyHash();
  }

  private emptyHash() {
    const { gitBlob } = this.expected;
    return gitBlob ? createHash("sha1").update(`blob ${gitBlob.size}\0`) : createHash("sha256");
  }

  async append(chunk: Uint8Array): Promise<void> {
    await this.file.appendFile(chunk);
    this.hash.update(chunk);
    this.size += chunk.length;
  }

  /** Takes in what a killed process left in the file. */
  async recover(): Promise<void> {
    for await (const chunk of this.file.createReadStream({ start: 0, autoClose: false })) {
      this.hash.update(chunk);
      this.size += chunk.length;
    }
  }

  async clear(): Promise<void> {
    await this.file.truncate(0);
    this.hash = this.emptyHash();
    this.size = 0;
  }

  /** Throws, and starts afresh, if the bytes are not the expected ones. */
  async verify(): Promise<void> {
    const expected = (this.expected.gitBlob?.id ?? this.expected.sha256)?.toLowerCase();
    const actual = this.hash.digest("hex");
    if (expected === undefined || actual === expected) return;
    await this.clear();
    throw new TransferError(`its checksum is ${actual}, not ${expected}`);
  }
}

async function receive(download: Download, partial: PartialFile): Promise<void> {
  const { url, stallMs = STALL_MS, onProgress } = download;
  const connection = new AbortController();
  const fromNetwork = async <T>(pending: Promise<T>): Promise<T> => {
    const timer = setTimeout(() => connection.abort(new Error(`no data for ${stallMs / 1000} s`)), stallMs);
    try {
      return await pending;
    } catch (error) {
      throw TransferError.from(error);
    } finally {
      clearTimeout(timer);
    }
  };
  // Only a checksum can show that the parts of a resumed download belong together.
  const resume = partial.size > 0 && (download.sha256 ?? download.gitBlob) !== undefined;
  const headers = {
    ...download.headers,
    "accept-encoding": "identity",
    ...(resume && { range: `bytes=${partial.size}-` }),
  };
  try {
    const response = await fromNetwork(fetch(url, { headers, signal: connection.signal }));
    // The file is whole already, or else too long.
    if (response.status === 416 && resume) return await partial.verify();
    if (response.status !== 206) {
      if (!response.ok) throw new TransferError(`HTTP ${response.status}`, response.status);
      await partial.clear();
    }
    const length = response.headers.get("content-length");
    const total = length === null ? undefined : partial.size + Number(length);
    const reader = response.body?.getReader();
    while (reader) {
      const { done, value } = await fromNetwork(reader.read());
      if (done) break;
      await partial.append(value);
      onProgress?.({ received: partial.size, total });
    }
    await partial.verify();
  } finally {
    connection.abort();
  }
}

/** Another process may be fetching the same file, for this long. */
const LOCK_SECONDS = 86_400;

async function downloadAlone(download: Download, partialPath: string): Promise<void> {
  const file = await open(partialPath, "a+");
  try {
    const partial = new PartialFile(file, download);
    await partial.recover();
    await withRetries(() => receive(download, partial), download);
    await file.sync();
    await rename(partialPath, download.to);
  } finally {
    await file.close();
    await rm(partialPath, { force: true });
  }
}

/**
 * Streams `url` to the file `to`, which appears only when it is whole and matches its checksum. A dropped or stalled
 * connection, or a process that was killed, is picked up where it stopped. If the file cannot be had, the error is a
 * one-line InputError.
 */
export async function downloadFile(download: Download): Promise<void> {
  const partialPath = join(dirname(download.to), `.${basename(download.to)}.download`);
  await mkdir(dirname(download.to), { recursive: true });
  const wasThere = existsSync(download.to);
  const lock = await takeLock(`${partialPath}.lock`, LOCK_SECONDS);
  if (!lock) throw new InputError(`Another process is still downloading ${download.to}. End it, and try again.`);
  try {
    if (wasThere || !existsSync(download.to)) await downloadAlone(download, partialPath);
  } catch (error) {
    if (!(error instanceof TransferError)) throw error;
    const advice = download.advice ?? "Check the network and try again.";
    throw new InputError(`Cannot download ${download.url}: ${error.message}. ${advice}`);
  } finally {
    await lock.release();
  }
}
