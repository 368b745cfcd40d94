import { SECRET_NAME } from "../../agents/settings.js";
import { isCustom } from "../../scoring/settings.js";
import { ownEntries } from "../../train/objective-settings.js";
import { storedForm } from "../folder/continuity.js";
import type { Config } from "./config.js";

/**
 * The config as it may be shown to others, in a report or on W&B. Rows given in code are only counted. A module's
 * options and the way to a server are the places for a key, which may be in a URL or a header or under any name. So
 * every text in them is hidden, and so is any other value with a name like a key's.
 */
export function sharedConfig(config: Config): object {
  const counted = (source: unknown) => (Array.isArray(source) ? `(${source.length} rows given in code)` : source);
  const { train, test } = config.data;
  const data = { ...config.data, train: counted(train), test: counted(test) } as Config["data"];
  const stored = storedForm({ ...config, data }) as Config;
  const hidden = (name: string, value: unknown) =>
    typeof value === "string" || SECRET_NAME.test(name) ? "(hidden)" : value;
  const masked = <T extends { options: object }>(entry: T) => ({
    ...entry,
    options: JSON.parse(JSON.stringify(entry.options, hidden)),
  });
  const rewards = stored.rewards.map((entry) => (isCustom(entry) ? masked(entry) : entry));
  const own = ownEntries(stored.grpo).map(([key, entry]) => [key, masked(entry)]);
  const servers = Object.entries(stored.mcpServers).map(([name, { type, tools, disabled, ...access }]) => [
    name,
    { type, tools, disabled, ...JSON.parse(JSON.stringify(access, hidden)) },
  ]);
  return {
    ...stored,
    mcpServers: Object.fromEntries(servers),
    a2aAgents: JSON.parse(JSON.stringify(stored.a2aAgents, hidden)),
    environment: stored.environment && masked(stored.environment),
    grpo: { ...stored.grpo, ...Object.fromEntries(own) },
    rewards,
  };
}
