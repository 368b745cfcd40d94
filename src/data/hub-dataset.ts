/** A dataset on the Hugging Face hub, fetched into the cache that models use. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { isHubName } from "../engine/model/files/hub.js";
import { CachedRepo, isOffline } from "../engine/model/files/hub-cache.js";
import { HubClient, type Listing, listingSchema } from "../engine/model/files/hub-client.js";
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

/** What `choose` finds in the commit that was fetched before. The hub is asked only if it refuses that one. */
async function chooseIn<T>(name: string, repo: CachedRepo, choose: (listing: Listing) => T) {
  const path = join(repo.dir, LISTING);
  const saved = listingSchema.safeParse(await readJsonFile(path).catch(() => undefined)).data;
  try {
    if (saved) return { listing: saved, chosen: choose(saved) };
  } catch (error) {
    if (!(error instanceof InputError) || isOffline()) throw error;
  }
  if (isOffline()) throw notCached(`${name} is not a file, and`, repo);
  const listing = await new HubClient(name, "dataset").list();
  const chosen = choose(listing);
  await writeFileAtomic(path, jsonText(listing));
  await repo.setMainCommit(listing.commit);
  return { listing, chosen };
}

function notCached(subject: string, repo: CachedRepo): InputError {
  return new InputError(`${subject} is not in the cache at ${repo.dir}. Unset HF_HUB_OFFLINE to download it.`);
}

/** One commit of a dataset. `choose` finds what is wanted in its listing, or throws an InputError. */
export async function openDataset<T>(dataset: string, choose: (listing: Listing) => T) {
  const repo = new CachedRepo(dataset, "dataset");
  const { listing, chosen } = await chooseIn(dataset, repo, choose);
  const { commit } = listing;
  const byPath = new Map(listing.files.map((file) => [file.name, file]));

  /** Some listed files in the cache, each with the name that messages give it. `what` names them all. */
  async function fetch(paths: readonly string[], what: string, onProgress?: Download["onProgress"]) {
    const files = paths.map((path) => byPath.get(path)!);
    const total = files.reduce((sum, file) => sum + file.size, 0);
    checkBytes(total, what);
    const fetched = [];
    let done = 0;
    for (const file of files) {
      const path = join(repo.snapshot(commit), file.name);
      const name = `${dataset}/${file.name}`;
      if (!existsSync(path) && !existsSync(repo.blob(file.hash))) {
        if (isOffline()) throw notCached(name, repo);
        await new HubClient(dataset, "dataset").download(commit, file, repo.blob(file.hash), ({ received }) =>
          onProgress?.({ received: done + received, total }),
        );
      }
      await repo.link(commit, file.name, file.hash);
      done += file.size;
      fetched.push({ path, name });
    }
    return fetched;
  }
  return { chosen, has: (path: string) => byPath.has(path), fetch };
}

/** The files of a split in the cache, each with the name that messages give it. */
export async function fetchDataset(part: DatasetPart, onProgress?: Download["onProgress"]) {
  const { filesOfSplit } = await import("./hub-layout.js");
  const { chosen, fetch } = await openDataset(part.name, ({ files, configs }) => {
    const paths = files.map(({ name }) => name);
    return filesOfSplit(part, paths, configs);
  });
  return fetch(chosen, `The "${part.split}" split of ${part.name}`, onProgress);
}
