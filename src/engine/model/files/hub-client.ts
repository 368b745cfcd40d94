import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import {
  type DownloadProgress,
  downloadFile,
  STALL_MS,
  TransferError,
  withRetries,
} from "../../../support/download.js";
import { InputError } from "../../../support/errors.js";
import { readTextFile } from "../../../support/files.js";
import { huggingFaceHome, type RepoType } from "./hub-cache.js";

/** A file, named by its path in a repository. `hash` is the SHA-256 of a large file, and the Git id of a small one. */
export interface HubFile {
  name: string;
  size: number;
  hash: string;
}

/** What a user may give in the place of a repository. */
const LOCAL_FORM = { model: "folder", dataset: "file" };

// These values become paths in the cache.
const hash = z.string().regex(/^([0-9a-f]{40}|[0-9a-f]{64})$/);
const path = z.string().refine((name) => !name.split(/[/\\]/).includes(".."));
export const listingSchema = z.object({
  commit: hash,
  files: z.array(z.object({ name: path, size: z.int().nonnegative(), hash })),
  /** The subsets and splits that a dataset's card declares. */
  configs: z.unknown().optional(),
});
export type Listing = z.infer<typeof listingSchema>;

/** `HF_TOKEN`, or else the token that `hf auth login` saved. */
async function authorization(): Promise<Record<string, string>> {
  const saved = join(huggingFaceHome(), "token");
  const token = (process.env.HF_TOKEN || (existsSync(saved) ? await readTextFile(saved) : "")).trim();
  if (/[^!-~]/.test(token))
    throw new InputError(`The token in HF_TOKEN or ${saved} has stray characters. Copy it again.`);
  return token ? { authorization: `Bearer ${token}` } : {};
}

/** One repository on the hub at `HF_ENDPOINT`. The token goes to that origin alone. */
export class HubClient {
  private readonly endpoint = (process.env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, "");
  private readonly stallMs = Math.max(
    STALL_MS,
    Math.min(Number(process.env.HF_HUB_DOWNLOAD_TIMEOUT) || 0, 3600) * 1000,
  );

  constructor(
    private readonly name: string,
    private readonly type: RepoType = "model",
  ) {
    if (!/^https?:\/\//.test(this.endpoint) || !URL.canParse(this.endpoint)) {
      throw new InputError(`HF_ENDPOINT is "${this.endpoint}". Set it to an http:// or https:// address, or unset it.`);
    }
  }

  private get accessAdvice(): string {
    return `For a private or gated ${this.type}, accept its terms and set HF_TOKEN.`;
  }

  /** The main branch's commit and its files: all of a dataset's, and those at the top of a model. */
  async list(): Promise<Listing> {
    const credentials = await authorization();
    try {
      return await withRetries(() => this.listOnce(credentials), { attempts: 3 });
    } catch (error) {
      if (!(error instanceof TransferError)) throw error;
      if (error.mayPass) {
        const advice = `Check the network and HF_ENDPOINT, or give a ${this.type} ${LOCAL_FORM[this.type]}.`;
        throw new InputError(`Cannot reach ${this.endpoint} for ${this.name}: ${error.message}. ${advice}`);
      }
      const fault = `is neither a ${LOCAL_FORM[this.type]} nor a ${this.type} that ${this.endpoint} gives out (${error.message})`;
      throw new InputError(`${this.name} ${fault}. Check the name. ${this.accessAdvice}`);
    }
  }

  private async listOnce(credentials: Record<string, string>): Promise<Listing> {
    // Loaded here so that opening a cached model does not pay for it.
    const { datasetInfo, listFiles, modelInfo } = await import("@huggingface/hub");
    const request: typeof fetch = async (url) => {
      // A mirror's link to the next page may lead to another host.
      const headers = new URL(String(url)).origin === new URL(this.endpoint).origin ? credentials : {};
      const response = await fetch(url, { headers, signal: AbortSignal.timeout(Math.ceil(this.stallMs)) });
      if (response.ok) return response;
      await response.body?.cancel();
      throw new TransferError(`HTTP ${response.status}`, response.status);
    };
    const hub = { hubUrl: this.endpoint, fetch: request };
    try {
      const { name, type } = this;
      const main = { ...hub, name, revision: "main" };
      const { sha, cardData }: { sha: string; cardData?: unknown } =
        type === "model"
          ? await modelInfo({ ...main, additionalFields: ["sha"] })
          : await datasetInfo({ ...main, additionalFields: ["sha", "cardData"] });
      const files = [];
      for await (const file of listFiles({
        ...hub,
        repo: { type, name },
        revision: sha,
        recursive: type === "dataset",
      })) {
        if (file.type === "file") files.push({ name: file.path, size: file.size, hash: file.lfs?.oid ?? file.oid });
      }
      return listingSchema.parse({
        commit: sha,
        files,
        configs: (cardData as { configs?: unknown } | undefined)?.configs,
      });
    } catch (error) {
      if (error instanceof TransferError) throw error;
      const garbled = error instanceof SyntaxError || error instanceof z.ZodError;
      throw garbled ? new TransferError(`its answer is not a list of ${this.type} files`) : TransferError.from(error);
    }
  }

  /** Fetches the `resolve` address, which read-only mirrors serve too, and checks it against the listed hash. */
  async download(commit: string, file: HubFile, to: string, onProgress: (progress: DownloadProgress) => void) {
    const repo = this.type === "model" ? this.name : `datasets/${this.name}`;
    await downloadFile({
      url: `${this.endpoint}/${repo}/resolve/${commit}/${file.name.split("/").map(encodeURIComponent).join("/")}`,
      to,
      ...(file.hash.length === 64 ? { sha256: file.hash } : { gitBlob: { id: file.hash, size: file.size } }),
      headers: await authorization(),
      stallMs: this.stallMs,
      advice: `Check the network and try again. ${this.accessAdvice}`,
      onProgress,
    });
  }
}
