import { existsSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { InputError } from "../../../support/errors.js";
import { readJsonFile } from "../../../support/files.js";
import { isRun, RUN_FILES } from "../../../support/run-layout.js";
import type { ModelSource } from "../types.js";
import { parseArchitecture, parseEndTokens, textConfig } from "./config.js";
import { fetchModel, isHubName, type ModelProgress } from "./hub.js";
import { FILES } from "./names.js";
import { type Chat, openChat, type TemplateChoice } from "./text-files.js";
import { openTensors, type StoredTensors } from "./weights.js";

export { type ModelProgress, parseArchitecture };

export interface WeightFiles extends ModelSource {
  tensors: StoredTensors;
}

export interface ModelFiles extends WeightFiles, Chat {
  /** The hub name or folder, as it was given. */
  name: string;
  /** The absolute path of the folder that holds the files. */
  dir: string;
}

/** A model's files, whatever format its weights are in. */
export type ChatFiles = Omit<ModelFiles, "tensors">;

/** The weights in a folder that need not have a tokenizer. Its stop tokens are those that its configs list. */
export async function openWeights(dir: string): Promise<WeightFiles> {
  const configPath = join(dir, FILES.config);
  if (!existsSync(configPath) && existsSync(join(dir, FILES.adapterConfig))) {
    throw new InputError(`${dir} holds an adapter, not a model. Give its base model, with this folder as the adapter.`);
  }
  // A model may come with results of its own.
  if (isRun(dir) && existsSync(join(dir, RUN_FILES.log))) {
    throw new InputError(`${dir} is a run folder, not a model. Give ${join(dir, "export")}.`);
  }
  const described = await readConfigs(dir);
  return { ...described, tensors: await openTensors(dir, described.architecture) };
}

/** What the configs in `dir` say of its model. */
export async function readConfigs(dir: string): Promise<Omit<ModelSource, "tensors">> {
  const configPath = join(dir, FILES.config);
  const config = await readJsonFile(configPath);
  const architecture = parseArchitecture(config, configPath);
  const generationPath = join(dir, FILES.generationConfig);
  const generation = existsSync(generationPath) ? await readJsonFile(generationPath) : {};
  const stopTokens = new Set([
    ...parseEndTokens(generation, generationPath, architecture.vocab),
    ...parseEndTokens(textConfig(config, configPath), configPath, architecture.vocab),
  ]);
  return { architecture, stopTokens: [...stopTokens] };
}

type OpenOptions = TemplateChoice & { onProgress?: (progress: ModelProgress) => void };

async function locate(name: string, { onProgress, ...choice }: OpenOptions): Promise<string> {
  if (existsSync(name)) {
    if (statSync(name).isDirectory()) return name;
    throw new InputError(`${name} is a file. Give the folder that holds the model's ${FILES.config}.`);
  }
  if (isHubName(name)) return fetchModel(name, onProgress, choice);
  throw new InputError(
    `There is no model folder ${JSON.stringify(name)}. Give a folder, or a hub name as owner/model.`,
  );
}

/**
 * Opens a model folder, or else a hub model, which is downloaded unless it is cached. The tensors are checked by their
 * headers and read later. A missing, damaged or unsupported model is an InputError.
 */
export async function openModelFolder(nameOrFolder: string, options: OpenOptions = {}): Promise<ModelFiles> {
  const dir = resolve(await locate(nameOrFolder, options));
  const weights = await openWeights(dir);
  const text = await openChat(dir, weights.architecture, weights.stopTokens, options);
  return { ...weights, ...text, stopTokens: text.chat.stopTokens, name: nameOrFolder, dir };
}
