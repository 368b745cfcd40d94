import type { Config } from "./config.js";
import { storedForm } from "./continuity.js";

const SECRET_NAME = /key$|token$|secret|passw|credential|authorization/i;

/**
 * The config as it may be shown to others, in a report or on W&B. Rows given in code are only counted. A reward's
 * options are the one place for a key, so those with a name like one are hidden.
 */
export function sharedConfig(config: Config): object {
  const counted = (source: unknown) => (Array.isArray(source) ? `(${source.length} rows given in code)` : source);
  const { train, test } = config.data;
  const data = { ...config.data, train: counted(train), test: counted(test) } as Config["data"];
  const stored = storedForm({ ...config, data }) as Config;
  const hidden = (name: string, value: unknown) => (SECRET_NAME.test(name) ? "(hidden)" : value);
  return { ...stored, rewards: JSON.parse(JSON.stringify(stored.rewards, hidden)) };
}
