/** Reads a config file, applies `--set`, and makes every path absolute. */

import { existsSync } from "node:fs";
import { dirname, join, parse, resolve } from "node:path";
import { type ParseError, parse as parseWithComments, printParseErrorCode, visit } from "jsonc-parser";
import { BUILT_IN_TOOLS, namesTools } from "../../agents/settings.js";
import { kindOf } from "../../scoring/settings.js";
import { InputError } from "../../support/errors.js";
import { readTextFile } from "../../support/files.js";
import { type JsonSchema, validated } from "../../support/validate.js";
import { either } from "../../support/wording.js";
import { isDataName } from "../../tasks/load.js";
import { TASK_REWARDS } from "../../tasks/table.js";
import { MODULE_PATH, OWN_KEYS } from "../../train/objective-settings.js";
import { TRAINING_STAGES } from "../../train/stages.js";
import {
  type Config,
  type ConfigInput,
  configJsonSchema,
  configSchema,
  type EvalConfig,
  evalConfigSchema,
} from "./config.js";
import { hideKeysOf, withKeys } from "./keys.js";

export type Tree = Record<string, unknown>;

function isTree(value: unknown): value is Tree {
  return typeof value === "object" && value !== null;
}

/** Works in place, on a config that may not be valid yet. */
export function resolvePaths(config: Tree, base: string): void {
  const fix = (section: unknown, key: string, isName: (text: string) => boolean = () => false) => {
    const value = isTree(section) ? section[key] : undefined;
    if (typeof value === "string" && value !== "" && !isName(value)) (section as Tree)[key] = resolve(base, value);
  };
  const isHubName = (name: string) => !name.startsWith(".") && !existsSync(resolve(base, name));
  fix(config.model, "base_model", isHubName);
  for (const key of ["adapter", "chat_template"]) fix(config.model, key);
  for (const split of ["train", "test"]) fix(config.data, split, (name) => isDataName(name, base));
  fix(config.dpo, "data", (name) => isDataName(name, base));
  for (const section of [config, ...TRAINING_STAGES.map((stage) => config[stage])]) fix(section, "output_dir");
  for (const key of OWN_KEYS) {
    fix(config.grpo, key, (name) => !MODULE_PATH.test(name));
    fix(isTree(config.grpo) && config.grpo[key], "module");
  }
  const fixModel = (asked: Tree | undefined) => {
    fix(asked, "model", (name) => Boolean(asked!.endpoint ?? asked!.servers) || isHubName(name));
    for (const key of ["adapter", "cache"]) fix(asked, key);
  };
  fixModel(config.teacher as Tree | undefined);
  for (const reward of Array.isArray(config.rewards) ? config.rewards : []) {
    fix(reward, "module");
    fixModel(reward?.judge);
  }
  for (const section of [config.environment, config.rollout]) fix(section, "module");
  if (Array.isArray(config.tools))
    for (const i of config.tools.keys()) fix(config.tools, String(i), (name) => BUILT_IN_TOOLS.includes(name));
  for (const server of Object.values(isTree(config.mcpServers) ? config.mcpServers : {})) {
    if (isTree(server) && "command" in server) server.cwd ??= ".";
    fix(server, "cwd", (folder) => folder.startsWith("$"));
  }
}

/** What an environment or a rollout pays is always a term. By default it is the only one. */
function scoreOwn(config: EvalConfig, key: "environment" | "rollout", written: Tree, where: string): void {
  const isNamed = config.rewards.some(({ type }) => type === key);
  if (!config[key]) {
    const needed = key === "rollout" ? 'a "rollout"' : 'an "environment"';
    if (isNamed) throw new InputError(`${where}: the ${key} reward needs ${needed}. Add one, or remove it.`);
    return;
  }
  if (written.rewards === undefined) config.rewards = [];
  if (!isNamed) config.rewards.push(kindOf({ type: key })!.settings.parse({ type: key }) as EvalConfig["rewards"][0]);
}

/** Unless a metric is named, policies are judged by what they are trained for: accuracy only if a reward checks answers. */
function chooseMetric(config: EvalConfig): void {
  if (config.eval.metric !== null) return;
  const checksAnswers = config.rewards.some((entry) => {
    const kind = kindOf(entry, TASK_REWARDS);
    return kind && !kind.needsNoAnswer;
  });
  if (config.environment || !checksAnswers) config.eval.metric = "reward";
}

/** A dotted path into a config, such as `rewards.0.weight`. */
export function isSettingKey(key: string): boolean {
  return /^[\w$]+(\.[\w$-]+)*$/.test(key) && !key.split(".").includes("__proto__");
}

let jsonSchema: JsonSchema | undefined;

/** The section that holds `key`, which is made if it is missing. `where` begins an error. */
export function placeOf(config: Tree, key: string, where: string) {
  const path = key.split(".");
  let section = config;
  jsonSchema ??= configJsonSchema();
  let schema: JsonSchema | undefined = jsonSchema;
  for (const [depth, name] of path.entries()) {
    if (Array.isArray(section) && !(/^\d+$/.test(name) && Number(name) <= section.length)) {
      throw new InputError(
        `${where} ${key}: ${path.slice(0, depth).join(".")} is a list. Give an index from 0 to ${section.length}.`,
      );
    }
    schema = schema?.properties?.[name] as JsonSchema | undefined;
    if (depth === path.length - 1) break;
    // A list that the file leaves out starts as its default, so that one item of it can be changed.
    if (!Object.hasOwn(section, name) || !isTree(section[name]))
      section[name] = Array.isArray(schema?.default) ? structuredClone(schema.default) : {};
    section = section[name] as Tree;
  }
  return { section, name: path.at(-1)!, isText: schema?.type === "string" };
}

/** VALUE is read as JSON if it is JSON, and as text otherwise. Digits stay text where the setting is text. */
export function applySetting(config: Tree, setting: string): void {
  const where = either("The setting", "--set");
  const [, key = "", text = ""] = /^([^=]*)=(.*)$/s.exec(setting) ?? [];
  if (!isSettingKey(key)) {
    throw new InputError(`${where} ${JSON.stringify(setting)} is not KEY=VALUE. Write it like grpo.max_steps=10.`);
  }
  const { section, name, isText } = placeOf(config, key, where);
  try {
    section[name] = isText && /^[\d.]+$/.test(text) ? text : JSON.parse(text);
  } catch {
    section[name] = text;
  }
}

/** Checks a config and fills in its defaults. Relative paths start at the working directory. */
export function parseConfig(input: ConfigInput | Tree, where = "config"): Config {
  if (isTree(input)) hideKeysOf(input);
  return completed(validated(configSchema, isTree(input) ? { model: {}, ...input } : input, where), input, where);
}

/** As `parseConfig`, for settings whose model, if they have one, is passed over. */
export function parseEvalConfig(input: Partial<ConfigInput> | Tree, where = "config"): EvalConfig {
  hideKeysOf(input);
  return completed(validated(evalConfigSchema, { ...input, model: undefined }, where), input, where);
}

function completed<T extends EvalConfig>(config: T, input: Tree, where: string): T {
  resolvePaths(config, process.cwd());
  if (config.rollout && (config.environment || namesTools(config))) {
    throw new InputError(
      `${where}: a rollout runs its own tools and its own loop. Remove "tools", "mcpServers", "a2aAgents" and "environment".`,
    );
  }
  // Someone who brings only pairs does not mean to train on the default data too.
  if (config.dpo.data !== null && (input.data as Tree | undefined)?.train === undefined) config.data.train = null;
  if (config.dpo.data === null && config.data.train === null)
    throw new InputError(`${where}: data.train is null, and so is dpo.data. Set one of them.`);
  for (const key of ["environment", "rollout"] as const) scoreOwn(config, key, input, where);
  chooseMetric(config);
  return config;
}

/** The object in a JSON file that may have comments. */
export async function readSettingsFile(file: string): Promise<Tree> {
  const written = await readJsonWithComments(file);
  if (!isTree(written) || Array.isArray(written))
    throw new InputError(`${file} must hold a JSON object. See rl-train init.`);
  return written;
}

/** Of a key that stands twice in one object, JSON keeps only the last. */
function refuseRepeatedKeys(file: string, text: string): void {
  const objects: Map<string, number>[] = [];
  visit(text, {
    onObjectBegin: () => void objects.push(new Map()),
    onObjectEnd: () => void objects.pop(),
    onObjectProperty(name, _offset, _length, line, _column, pathOf) {
      const first = objects.at(-1)!.get(name);
      if (first !== undefined) {
        const key = JSON.stringify([...pathOf(), name].join("."));
        throw new InputError(
          `${file}, line ${line + 1}: ${key} is there twice, also on line ${first + 1}. Merge the two.`,
        );
      }
      objects.at(-1)!.set(name, line);
    },
  });
}

/** JSON as people write it, with comments and trailing commas. */
export async function readJsonWithComments(file: string): Promise<unknown> {
  const text = await readTextFile(file);
  const errors: ParseError[] = [];
  const written = parseWithComments(text, errors, { allowTrailingComma: true });
  if (errors[0]) {
    const { offset, length, error } = errors[0];
    const line = text.slice(0, offset).split("\n").length;
    const near = JSON.stringify(text.slice(offset, offset + Math.min(length, 40)));
    throw new InputError(
      `${file}, line ${line}: not valid JSON (${printParseErrorCode(error)} at ${near}). Fix that line.`,
    );
  }
  refuseRepeatedKeys(file, text);
  return written;
}

/** The run folder of a config file that names none. */
export const usualFolder = (file: string) => join("checkpoints", parse(file).name);

/** A config file as it is written. Its paths are relative to it, and those in `settings`, each a KEY=VALUE, to the working directory. */
export async function readWritten(
  file: string,
  settings: readonly string[],
): Promise<{ written: Tree; where: string }> {
  const written = await readSettingsFile(file);
  resolvePaths(written, dirname(file));
  for (const setting of settings) applySetting(written, setting);
  return { written, where: settings.length > 0 ? `${file} (with the command's options)` : file };
}

export async function readConfig(
  file: string,
  settings: readonly string[] = [],
): Promise<{ written: Tree; config: Config }> {
  const { written, where } = await readWritten(file, settings);
  return {
    written,
    config: parseConfig({ output_dir: usualFolder(file), ...withKeys(written, where) }, where),
  };
}

/** A config file, checked and with its defaults filled in, after the KEY=VALUE `settings`. */
export async function loadConfig(file: string, settings: readonly string[] = []): Promise<Config> {
  return (await readConfig(file, settings)).config;
}
