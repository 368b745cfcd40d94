/** A config as it is stored, and as it is shown. */

import { isTool } from "../../agents/tools/tool.js";
import { isCustom, termName } from "../../scoring/settings.js";
import { isKeyName } from "../../support/keys.js";
import { GIVEN_IN_CODE } from "../../support/run-layout.js";
import { ownEntries } from "../../train/objective-settings.js";
import type { Config } from "./config.js";
import { withoutKeys } from "./keys.js";

/** What is given in code can only be named, and a variable stands for each key. */
export function storedForm(config: Config): object {
  const named = (key: string, value: unknown) => {
    if (["module", "chatModel"].includes(key) && typeof value !== "string") return GIVEN_IN_CODE;
    return isTool(value) ? `${value.name} ${GIVEN_IN_CODE}` : value;
  };
  const rewards = config.rewards.map((entry) => ("module" in entry ? { ...entry, name: termName(entry) } : entry));
  return withoutKeys(JSON.parse(JSON.stringify({ ...config, rewards }, named)));
}

/**
 * The config as it may be shown to others, in a report or on W&B. Rows given in code are only counted. A module's
 * options and the way to a server are the places for a key, which may be in a URL or a header or under any name. So
 * every text in them is hidden, and so is any other value with a name like a key's.
 */
export function sharedConfig(config: Config): object {
  const counted = (source: unknown) => (Array.isArray(source) ? `(${source.length} rows given in code)` : source);
  const { train, test } = config.data;
  const data = { ...config.data, train: counted(train), test: counted(test) } as Config["data"];
  const dpo = { ...config.dpo, data: counted(config.dpo.data) } as Config["dpo"];
  const stored = storedForm({ ...config, data, dpo }) as Config;
  const hidden = (name: string, value: unknown) => (typeof value === "string" || isKeyName(name) ? "(hidden)" : value);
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
    rollout: stored.rollout && masked(stored.rollout),
    grpo: { ...stored.grpo, ...Object.fromEntries(own) },
    rewards,
  };
}
