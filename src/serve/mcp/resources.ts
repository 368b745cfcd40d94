/** The results of runs and evaluations in the folder, as resources. */

import { createReadStream, existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { basename, dirname, extname, join } from "node:path";
import { createInterface } from "node:readline";
import {
  ProtocolError,
  ProtocolErrorCode,
  type ReadResourceResult,
  type Resource,
  ResourceNotFoundError,
} from "@modelcontextprotocol/server";
import { InputError } from "../../support/errors.js";
import { RUN_FILES } from "../../support/run-layout.js";
import { checkPath, isPrivate, shortPath } from "./folder.js";

const PREFIX = "rl-train://results/";
export const RESULTS_TEMPLATE = `${PREFIX}{+path}`;
const PAGE_CHARACTERS = 100_000;
const MOST_FOLDERS = 5000;

/** The files of each kind of folder, which is known by the first two. A run's config may hold keys, so is not one. */
const KINDS: Record<string, string>[] = [
  {
    [RUN_FILES.results]: "Every stage's outcome, so far",
    [RUN_FILES.log]: "The run's messages",
    [RUN_FILES.metrics]: "A line for each optimiser step",
    [RUN_FILES.rollouts]: "Some sampled groups of each step, with their rewards",
  },
  {
    "summary.json": "An evaluation's scores",
    "samples.jsonl": "A line for each evaluated problem",
    "analysis.json": "Why answers were wrong, and on which problems",
    "errors.jsonl": "A diagnosis of each wrong answer",
  },
];

/** The resources in one folder: none, unless a run or an evaluation wrote it. */
export function resourcesIn(dir: string): Resource[] {
  const has = ([name]: [string, string]) => existsSync(join(dir, name));
  return KINDS.map((kind) => Object.entries(kind))
    .filter((files) => files.slice(0, 2).every(has))
    .flatMap((files) => files.filter(has))
    .map(([file, description]) => {
      const name = shortPath(join(dir, file));
      const mimeType = extname(file) === ".json" ? "application/json" : "application/jsonl";
      return { uri: PREFIX + name.split("/").map(encodeURIComponent).join("/"), name, description, mimeType };
    });
}

/** Searches the nearest folders first, and follows no link. What it does not reach can still be read. */
export async function listResources(): Promise<Resource[]> {
  const folders = ["."];
  for (const dir of folders) {
    const entries = await readdir(dir, { withFileTypes: true }).catch(() => []);
    const inner = entries.filter((entry) => entry.isDirectory() && !isPrivate(entry.name));
    folders.push(...inner.slice(0, MOST_FOLDERS - folders.length).map(({ name }) => join(dir, name)));
  }
  return folders.sort().flatMap(resourcesIn);
}

function locate(uri: URL): { path: string; resource: Resource; skipped: number } {
  const path = decodeURIComponent(uri.pathname.slice(1));
  checkPath(path, "The resource");
  checkPath(dirname(path), "The resource's folder");
  const line = uri.searchParams.get("line") ?? "1";
  if (!/^[1-9]\d*$/.test(line)) throw new InputError(`${uri}: line is not a line's number. Count from 1.`);
  const resource = resourcesIn(dirname(path)).find(({ name }) => basename(name) === basename(path));
  if (!resource)
    throw new ResourceNotFoundError(uri.href, `${uri} is no result of a run or an evaluation. List the resources.`);
  return { path, resource, skipped: Number(line) - 1 };
}

/** A page of whole lines, from `?line=N`. If there are more, a second content is the next page's URI. */
export async function readResource(uri: URL): Promise<ReadResourceResult> {
  let place: ReturnType<typeof locate>;
  try {
    place = locate(uri);
  } catch (error) {
    const isBadInput = error instanceof InputError || error instanceof URIError;
    throw isBadInput ? new ProtocolError(ProtocolErrorCode.InvalidParams, error.message) : error;
  }
  const { path, resource, skipped } = place;
  const page = { uri: uri.href, mimeType: resource.mimeType, text: "" };
  // Part of a JSON file would be of no use, and those are small.
  const isPaged = extname(path) === ".jsonl";
  const stream = createReadStream(path);
  try {
    let number = 0;
    for await (const line of createInterface({ input: stream, crlfDelay: Infinity })) {
      if (++number <= skipped) continue;
      if (isPaged && page.text !== "" && page.text.length + line.length >= PAGE_CHARACTERS)
        return {
          contents: [page, { uri: uri.href, mimeType: "text/uri-list", text: `${resource.uri}?line=${number}` }],
        };
      page.text += `${line}\n`;
    }
    return { contents: [page] };
  } finally {
    stream.destroy();
  }
}
