/** Turns a call's `config` and `settings` into a config that has passed the allow-list. */
import { z } from "zod";
import type { Config, ConfigInput } from "../../run/config/config.js";
import { applySetting, parseConfig, readConfig } from "../../run/config/file.js";
import { InputError } from "../../support/errors.js";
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

/** What a tool that trains nothing uses of a config. */
export interface TaskSettings {
  /** As they were written, which tells a default from a choice. */
  written: Partial<ConfigInput>;
  config: Config;
  /** The config's own model. It has not been checked. */
  model: Partial<Config["model"]>;
}

/**
 * The sections that say what the task is, after `overrides`. Those that only training reads are dropped, and so may
 * hold anything that is valid.
 */
export async function taskSettings(given: ConfigArguments, overrides?: object): Promise<TaskSettings> {
  const { written: all } = await read(given, overrides);
  const named = all.model as Partial<Config["model"]> | undefined;
  const whole = parseConfig({ ...all, model: { base_model: "unused", ...named } }, "settings");
  const forTask = <T extends object>({
    model,
    lora,
    sft,
    grpo,
    monitoring,
    output_dir,
    ...rest
  }: T & Partial<Config>) => rest;
  checkAllowed(forTask(whole));
  const written = forTask(all) as Partial<ConfigInput>;
  const config = parseConfig({ ...written, model: { base_model: "unused" } });
  return { written, config, model: named?.base_model === undefined ? { adapter: whole.model.adapter } : whole.model };
}
