import { existsSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../../../support/errors.js";
import { readJsonFile } from "../../../support/files.js";
import { parseArchitecture } from "./config.js";
import { CachedRepo, isOffline } from "./hub-cache.js";
import { HubClient } from "./hub-client.js";
import { FILES } from "./names.js";
import { openChat, readGivenTemplate, readTemplateSource, type TemplateChoice } from "./text-files.js";
import { shardNames, weightsEntryFile } from "./weights.js";

/** How much of one of a model's files has been downloaded, in bytes. */
export interface ModelProgress {
  file: string;
  received: number;
  total: number;
}

/** Whether `text` has the form `owner/model` or `model`. */
export function isHubName(text: string): boolean {
  return /^(\w[\w.-]*\/)?\w[\w.-]*$/.test(text) && !/--|\.\./.test(text);
}

/** The first needed file that a snapshot lacks. Python's client fetches files one by one, so it may hold any subset. */
async function firstMissing(dir: string, choice: TemplateChoice): Promise<string | undefined> {
  const has = (file: string) => existsSync(join(dir, file));
  const weights = !has(FILES.weights) && has(FILES.weightIndex) ? await shardNames(dir) : [FILES.weights];
  const missing = [FILES.config, FILES.tokenizer, FILES.tokenizerConfig, ...weights].find((file) => !has(file));
  return (
    missing ?? (((await readGivenTemplate(choice)) ?? (await readTemplateSource(dir))) ? undefined : FILES.chatTemplate)
  );
}

async function download(
  name: string,
  repo: CachedRepo,
  choice: TemplateChoice,
  onProgress?: (progress: ModelProgress) => void,
) {
  const hub = new HubClient(name);
  const { commit, files } = await hub.list();
  const dir = repo.snapshot(commit);
  const names = files.map((file) => file.name);
  const take = async (wanted: string): Promise<void> => {
    const file = files.find((listed) => listed.name === wanted);
    if (!file) throw new InputError(`${name} has no ${wanted}. Give a whole chat model in the transformers format.`);
    if (existsSync(join(dir, wanted))) return;
    if (!existsSync(repo.blob(file.hash))) {
      await hub.download(commit, file, repo.blob(file.hash), ({ received }) =>
        onProgress?.({ file: wanted, received, total: file.size }),
      );
    }
    await repo.link(commit, wanted, file.hash);
  };

  // Whatever can rule the model out comes before its weights.
  await take(FILES.config);
  const architecture = parseArchitecture(await readJsonFile(join(dir, FILES.config)), `${name}/${FILES.config}`);
  const weights = weightsEntryFile(names, name);
  for (const file of [FILES.generationConfig, FILES.chatTemplate]) {
    await (names.includes(file) ? take(file) : repo.markLacking(commit, file));
  }
  await take(FILES.tokenizerConfig);
  await take(FILES.tokenizer);
  await openChat(dir, architecture, [], choice);
  await take(weights);
  if (weights === FILES.weightIndex) for (const shard of await shardNames(dir)) await take(shard);
  await repo.setMainCommit(commit);
  return dir;
}

/** The folder of a hub model in the Hugging Face cache. The hub is asked only if files are missing there. */
export async function fetchModel(
  name: string,
  onProgress?: (progress: ModelProgress) => void,
  choice: TemplateChoice = {},
): Promise<string> {
  const repo = new CachedRepo(name);
  const offline = isOffline();
  const commit = await repo.mainCommit();
  const missing = commit ? await firstMissing(repo.snapshot(commit), choice) : FILES.config;
  if (commit && !missing) {
    const dir = repo.snapshot(commit);
    const stopsKnown = existsSync(join(dir, FILES.generationConfig)) || repo.lacks(commit, FILES.generationConfig);
    if (stopsKnown || offline) return dir;
  }
  if (offline) {
    const fault = `is not a folder, and its ${missing} is not in the cache at ${repo.dir}`;
    throw new InputError(`${name} ${fault}. Unset HF_HUB_OFFLINE to download it.`);
  }
  return download(name, repo, choice, onProgress);
}
