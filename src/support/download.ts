import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { type FileHandle, mkdir, open, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { briefly, InputError } from "./errors.js";
import { httpFetch, mayPass, TransferError, withRetries } from "./http.js";
import { takeLock } from "./lock.js";

export interface DownloadProgress {
  received: number;
  /** Absent if the server does not say. */
  total?: number;
}

export interface Patience {
  /** How long the server may stay silent. 30 s by default. */
  stallMs?: number;
  /** Tries in a row that get no further. 4 by default. */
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
  advice?: string | ((error: TransferError) => string);
  onProgress?: (progress: DownloadProgress) => void;
}

export const STALL_MS = 30_000;

/** Runs `attempt` again after each TransferError that may pass, and throws the last one. */
export function patiently<T>(attempt: () => Promise<T>, { attempts = 4, retryMs = 250 }: Patience): Promise<T> {
  const isWorthRetrying = (error: unknown) => error instanceof TransferError && mayPass(error);
  return withRetries(attempt, { retries: attempts - 1, firstWaitSeconds: retryMs / 1000, isWorthRetrying });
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

  /** Only a checksum can show that the parts of a resumed download belong together. */
  get isResumable(): boolean {
    return this.size > 0 && (this.expected.sha256 ?? this.expected.gitBlob) !== undefined;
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
  const resume = partial.isResumable;
  const headers = {
    ...download.headers,
    "accept-encoding": "identity",
    ...(resume && { range: `bytes=${partial.size}-` }),
  };
  try {
    const response = await fromNetwork(httpFetch(url, { headers, signal: connection.signal }));
    // The file is whole already, or else too long.
    if (response.status === 416 && resume) return await partial.verify();
    if (response.status !== 206) {
      if (!response.ok) throw TransferError.of(response);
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

async function receiveWhole(download: Download, partial: PartialFile): Promise<void> {
  let furthest = partial.size;
  // A try that gets further than any before it is no failure, and the count of tries starts again.
  const isWhole = () =>
    receive(download, partial).then(
      () => true,
      (error) => {
        if (!(error instanceof TransferError && partial.isResumable && partial.size > furthest)) throw error;
        furthest = partial.size;
        return false;
      },
    );
  while (!(await patiently(isWhole, download)));
}

async function downloadAlone(download: Download, partialPath: string): Promise<void> {
  const file = await open(partialPath, "a+");
  const partial = new PartialFile(file, download);
  try {
    await partial.recover();
    await receiveWhole(download, partial);
    await file.sync();
    await rename(partialPath, download.to);
  } catch (error) {
    if (!(error instanceof TransferError && partial.isResumable)) await rm(partialPath, { force: true });
    throw error;
  } finally {
    await file.close();
  }
}

/**
 * Streams `url` to the file `to`, which appears only when it is whole and matches its checksum. A dropped or stalled
 * connection, a call that failed or a process that was killed is picked up where it stopped. If the file cannot be had, the error is a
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
    const { advice = "Check the network and try again." } = download;
    const kept = existsSync(partialPath) ? " The next try goes on from where this one stopped." : "";
    const todo = typeof advice === "string" ? advice : advice(error);
    throw new InputError(`Cannot download ${download.url}: ${briefly(error)}.${kept} ${todo}`);
  } finally {
    await lock.release();
  }
}
