/** Turns a call's `config` and `settings` into a config that has passed the allow-list. */
import { z } from "zod";
import { type Config, type ConfigInput, configSchema, type EvalConfig } from "../../run/config/config.js";
import { applySetting, parseConfig, parseEvalConfig, readConfig, resolvePaths } from "../../run/config/file.js";
import { isPosedByPairs } from "../../run/task.js";
import { InputError } from "../../support/errors.js";
import { validated } from "../../support/validate.js";
import { checkAllowed } from "./allowed.js";
import { checkPath } from "./folder.js";

const MOST_SETTINGS = 200;

export const configArguments = {
  config: z.string().min(1).optional().describe("The path of a config file."),
  settings: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("Config keys, as the train tool lists them. They are a whole config, or changes to the file's."),
};
type ConfigArguments = z.output<z.ZodObject<typeof configArguments>>;

/** Each value that is not a section, as KEY=VALUE. */
function flattened(section: object, prefix = ""): string[] {
  return Object.entries(section).flatMap(([key, value]) => {
    if (value === undefined) return [];
    const isSection = typeof value === "object" && value !== null && !Array.isArray(value);
    return isSection ? flattened(value, `${prefix}${key}.`) : `${prefix}${key}=${JSON.stringify(value)}`;
  });
}

async function read({ config: file, settings = {} }: ConfigArguments, overrides: object = {}) {
  const changes = [...flattened(settings), ...flattened(overrides)];
  if (changes.length > MOST_SETTINGS)
    throw new InputError(`settings has ${changes.length} keys, over the limit of ${MOST_SETTINGS}. Give a config's.`);
  if (file !== undefined) {
    checkPath(file, "config");
    return readConfig(file, changes);
  }
  const written: Record<string, unknown> = {};
  for (const change of changes) applySetting(written, change);
  return { written, config: undefined };
}

/** The config of a run. */
export async function runConfig(given: ConfigArguments): Promise<Config> {
  const { written, config = parseConfig(written, "settings") } = await read(given);
  checkAllowed(config);
  return config;
}

const ownModel = z.object({ model: configSchema.shape.model.partial().prefault({}) });

/** What a tool that trains nothing uses of a config. */
export interface TaskSettings {
  /** As they were written, which tells a default from a choice. */
  written: Partial<ConfigInput>;
  config: EvalConfig;
  /** The config's own model. It has not been checked. */
  model: Partial<Config["model"]>;
}

/**
 * The sections that say what the task is, after `overrides`. Those that only training reads are dropped, and so may
 * hold anything that is valid. A config of version 1 keeps its run folder, where its splits are stored.
 */
export async function taskSettings(given: ConfigArguments, overrides?: object): Promise<TaskSettings> {
  const { written: all } = await read(given, overrides);
  const whole = parseEvalConfig(all, "settings");
  const named = validated(ownModel, all, "settings");
  resolvePaths(named, process.cwd());
  const forTask = <T extends object>({
    model,
    lora,
    sft,
    dpo,
    grpo,
    monitoring,
    output_dir,
    ...rest
  }: T & Partial<Config>) => ({
    ...rest,
    ...(whole.format_version === 1 && { output_dir }),
    ...(isPosedByPairs(whole) && { dpo: { ...dpo, output_dir: null } }),
  });
  checkAllowed(forTask(whole));
  const written = forTask(all) as Partial<ConfigInput>;
  return { written, config: parseEvalConfig(written), model: named.model };
}
