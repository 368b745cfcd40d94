/** A dataset on the Hugging Face hub, fetched into the cache that models use. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { isHubName } from "../model/files/hub.js";
import { CachedRepo, isOffline } from "../model/files/hub-cache.js";
import { HubClient, type HubFile, type Listing, listingSchema } from "../model/files/hub-client.js";
import type { Download } from "../support/download.js";
import { InputError } from "../support/errors.js";
import { jsonText, readJsonFile, writeFileAtomic } from "../support/files.js";
import { checkBytes } from "./formats/limits.js";
import type { DatasetPart } from "./hub-layout.js";

/** A snapshot does not show which files it lacks, so the repository's listing is kept beside it. */
const LISTING = "rl-train-listing.json";

/** The parts of `owner/name:subset#split`; undefined for other text, and for a name that ends as a file's does. */
export function parseDatasetName(text: string, defaultSplit = "train"): DatasetPart | undefined {
  const [, name, subset, split = defaultSplit] = /^([^:#/]+\/[^:#/]+)(?::([^:#]+))?(?:#([^:#]+))?$/.exec(text) ?? [];
  const isFileName = name === text && /\.[a-z]+$/i.test(text);
  return name && isHubName(name) && !isFileName ? { name, subset, split } : undefined;
}

async function splitIn(listing: Listing, part: DatasetPart) {
  const { filesOfSplit } = await import("./hub-layout.js");
  const byPath = new Map(listing.files.map((file) => [file.name, file]));
  const files = filesOfSplit(part, [...byPath.keys()], listing.configs).map((path) => byPath.get(path)!);
  return { commit: listing.commit, files };
}

/** The split in the commit that was fetched before. The hub is asked only if that has no such split. */
async function findSplit(part: DatasetPart, repo: CachedRepo): Promise<{ commit: string; files: HubFile[] }> {
  const path = join(repo.dir, LISTING);
  const saved = listingSchema.safeParse(await readJsonFile(path).catch(() => undefined)).data;
  try {
    if (saved) return await splitIn(saved, part);
  } catch (error) {
    if (!(error instanceof InputError) || isOffline()) throw error;
  }
  if (isOffline()) throw notCached(`${part.name} is not a file, and`, repo);
  const listing = await new HubClient(part.name, "dataset").list();
  const split = await splitIn(listing, part);
  await writeFileAtomic(path, jsonText(listing));
  await repo.setMainCommit(listing.commit);
  return split;
}

function notCached(subject: string, repo: CachedRepo): InputError {
  return new InputError(`${subject} is not in the cache at ${repo.dir}. Unset HF_HUB_OFFLINE to download it.`);
}

/** The files of a split in the cache, each with the name that messages give it. */
export async function fetchDataset(part: DatasetPart, onProgress?: Download["onProgress"]) {
  const repo = new CachedRepo(part.name, "dataset");
  const { commit, files } = await findSplit(part, repo);
  const total = files.reduce((sum, file) => sum + file.size, 0);
  checkBytes(total, `The "${part.split}" split of ${part.name}`);
  const fetched = [];
  let done = 0;
  for (const file of files) {
    const path = join(repo.snapshot(commit), file.name);
    const name = `${part.name}/${file.name}`;
    if (!existsSync(path) && !existsSync(repo.blob(file.hash))) {
      if (isOffline()) throw notCached(name, repo);
      await new HubClient(part.name, "dataset").download(commit, file, repo.blob(file.hash), ({ received }) =>
        onProgress?.({ received: done + received, total }),
      );
    }
    await repo.link(commit, file.name, file.hash);
    done += file.size;
    fetched.push({ path, name });
  }
  return fetched;
}
