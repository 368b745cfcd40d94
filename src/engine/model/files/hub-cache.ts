/** The Hugging Face cache, laid out as Python's `huggingface_hub` does, so that the two share downloads. */
import { existsSync } from "node:fs";
import { copyFile, mkdir, rm, symlink } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, relative } from "node:path";
import { errorCode, readTextFile, replaceFile, writeFileAtomic } from "../../../support/files.js";

/** A path from the environment, where Python's client also takes `~` for the home folder. */
function pathSetting(name: string): string | undefined {
  return process.env[name]?.replace(/^~(?=$|\/)/, homedir()) || undefined;
}

export function huggingFaceHome(): string {
  return pathSetting("HF_HOME") ?? join(pathSetting("XDG_CACHE_HOME") ?? join(homedir(), ".cache"), "huggingface");
}

/** Where `hf auth login` saves the token. */
export function tokenPath(): string {
  return pathSetting("HF_TOKEN_PATH") ?? join(huggingFaceHome(), "token");
}

export function isOffline(): boolean {
  return /^(1|on|yes|true)$/i.test(process.env.HF_HUB_OFFLINE ?? "");
}

export type RepoType = "model" | "dataset";

/** One repository's folder in the cache. */
export class CachedRepo {
  readonly dir: string;

  constructor(name: string, type: RepoType = "model") {
    const cache = pathSetting("HF_HUB_CACHE") ?? pathSetting("HUGGINGFACE_HUB_CACHE") ?? join(huggingFaceHome(), "hub");
    this.dir = join(cache, `${type}s--${name.replace("/", "--")}`);
  }

  /** The commit that the main branch had when it was last fetched. */
  async mainCommit(): Promise<string | undefined> {
    const path = join(this.dir, "refs", "main");
    return existsSync(path) ? (await readTextFile(path)).trim() : undefined;
  }

  setMainCommit(commit: string): Promise<void> {
    return writeFileAtomic(join(this.dir, "refs", "main"), commit);
  }

  snapshot(commit: string): string {
    return join(this.dir, "snapshots", commit);
  }

  blob(hash: string): string {
    return join(this.dir, "blobs", hash);
  }

  /** Whether the commit is known not to have the file. */
  lacks(commit: string, file: string): boolean {
    return existsSync(join(this.dir, ".no_exist", commit, file));
  }

  markLacking(commit: string, file: string): Promise<void> {
    return writeFileAtomic(join(this.dir, ".no_exist", commit, file), "");
  }

  /** Puts a blob in a snapshot: as a link, or as a copy on a file system that has none. */
  async link(commit: string, file: string, hash: string): Promise<void> {
    const path = join(this.snapshot(commit), file);
    await mkdir(dirname(path), { recursive: true });
    if (existsSync(path)) return;
    await rm(path, { force: true });
    try {
      await symlink(relative(dirname(path), this.blob(hash)), path);
    } catch (error) {
      if (errorCode(error) !== "EEXIST") await replaceFile(path, (temporary) => copyFile(this.blob(hash), temporary));
    }
  }
}
