import { existsSync } from "node:fs";
import { z } from "zod";
import { type DownloadProgress, downloadFile, patiently, STALL_MS } from "../../../support/download.js";
import { briefly, InputError } from "../../../support/errors.js";
import { readTextFile } from "../../../support/files.js";
import { httpFetch, mayPass, TransferError } from "../../../support/http.js";
import { hideKeys } from "../../../support/masking.js";
import { secret } from "../../../support/secrets.js";
import { type RepoType, tokenPath } from "./hub-cache.js";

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
  const saved = tokenPath();
  const token = secret("HF_TOKEN") ?? (existsSync(saved) ? await readTextFile(saved) : "").trim();
  hideKeys([token]);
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

  private get page(): string {
    return `${this.endpoint}/${this.type === "model" ? "" : "datasets/"}${this.name}`;
  }

  private get accessAdvice(): string {
    return `Accept its terms at ${this.page}, and set HF_TOKEN to a token of that account which may read it.`;
  }

  /** What to do about a request that has failed for good. */
  private adviceFor({ status, retryAfter }: TransferError): string {
    if (status === 401 || status === 403) return `The ${this.type} is gated or private. ${this.accessAdvice}`;
    if (status === 429) {
      const when = retryAfter ? `in ${Math.ceil(retryAfter / 60)} min` : "later";
      return `The hub limits the requests from this address. Try again ${when}, or set HF_TOKEN for a higher limit.`;
    }
    return `Check the network, HTTPS_PROXY and HF_ENDPOINT, or give a ${this.type} ${LOCAL_FORM[this.type]}.`;
  }

  /** The main branch's commit and its files: all of a dataset's, and those at the top of a model. */
  async list(): Promise<Listing> {
    const credentials = await authorization();
    try {
      return await patiently(() => this.listOnce(credentials), { attempts: 3 });
    } catch (error) {
      if (!(error instanceof TransferError)) throw error;
      if (mayPass(error))
        throw new InputError(
          `Cannot reach ${this.endpoint} for ${this.name}: ${briefly(error)}. ${this.adviceFor(error)}`,
        );
      const fault = `is neither a ${LOCAL_FORM[this.type]} nor a ${this.type} that ${this.endpoint} gives out (${error.message})`;
      throw new InputError(
        `${this.name} ${fault}. Check the name. It may also be gated or private. ${this.accessAdvice}`,
      );
    }
  }

  private async listOnce(credentials: Record<string, string>): Promise<Listing> {
    // Loaded here so that opening a cached model does not pay for it.
    const { datasetInfo, listFiles, modelInfo } = await import("@huggingface/hub");
    const request: typeof fetch = async (url) => {
      // A mirror's link to the next page may lead to another host.
      const headers = new URL(String(url)).origin === new URL(this.endpoint).origin ? credentials : {};
      const response = await httpFetch(url, { headers, signal: AbortSignal.timeout(Math.ceil(this.stallMs)) });
      if (response.ok) return response;
      await response.body?.cancel();
      throw TransferError.of(response);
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
      // The hub lists a gated repository to anyone, but shows its hashes only to those who may read it.
      if (files.some(({ hash }) => /^\*+$/.test(hash ?? "")))
        throw new InputError(`${name} is a gated ${type}. ${this.accessAdvice}`);
      return listingSchema.parse({
        commit: sha,
        files,
        configs: (cardData as { configs?: unknown } | undefined)?.configs,
      });
    } catch (error) {
      const garbled = error instanceof SyntaxError || error instanceof z.ZodError;
      throw garbled ? new TransferError(`its answer is not a list of ${this.type} files`) : TransferError.from(error);
    }
  }

  /** Fetches the `resolve` address, which read-only mirrors serve too, and checks it against the listed hash. */
  async download(commit: string, file: HubFile, to: string, onProgress: (progress: DownloadProgress) => void) {
    await downloadFile({
      url: `${this.page}/resolve/${commit}/${file.name.split("/").map(encodeURIComponent).join("/")}`,
      to,
      ...(file.hash.length === 64 ? { sha256: file.hash } : { gitBlob: { id: file.hash, size: file.size } }),
      headers: await authorization(),
      stallMs: this.stallMs,
      advice: (error) => this.adviceFor(error),
      onProgress,
    });
  }
}
