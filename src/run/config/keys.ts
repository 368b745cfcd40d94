/** The keys that are written out in a config. Where a config is stored, a variable stands for each. */
import { InputError } from "../../support/errors.js";
import { isKeyName, keysIn } from "../../support/keys.js";
import { hideKeys, mask } from "../../support/masking.js";
import { hideDotEnv, secret } from "../../support/secrets.js";

const SERVERS = ["mcpServers", "a2aAgents"];

interface Place {
  path: string[];
  /** What the value is called: by its key, by that of a section of keys, or by the option before it in a list. */
  name: string;
}

/** A copy of `value` with each text changed that a key may be in: those of a module's options, and the way to a server. */
function changed<T>(value: T, change: (text: string, place: Place) => string, { path, name }: Place): T {
  const mayHoldKey = SERVERS.includes(path[0]!) || path.includes("options");
  if (typeof value === "string") return mayHoldKey ? (change(value, { path, name }) as T) : value;
  const isPlain = Array.isArray(value) || (value && Object.getPrototypeOf(value) === Object.prototype);
  // Rows are many, and what is given in code must stay the same object.
  if (!isPlain || path[0] === "data" || path[0] === "tools" || ["module", "chatModel"].includes(name)) return value;
  const inner = (each: unknown, key: string, called: string) =>
    changed(each, change, { path: [...path, key], name: called });
  if (Array.isArray(value))
    return value.map((each, i) => inner(each, String(i), /^-+([\w-]+)$/.exec(String(value[i - 1]))?.[1] ?? name)) as T;
  const holdsKeys = path.includes("options") && isKeyName(name);
  const entries = Object.entries(value as object).map(([key, each]) => [key, inner(each, key, holdsKeys ? name : key)]);
  return Object.fromEntries(entries);
}

const TOP: Place = { path: [], name: "" };

/** Such as `RL_TRAIN_SHOP_AUTHORIZATION` or `RL_TRAIN_REWARDS_0_API_KEY`. */
function variableOf({ path }: Place, index: number): string {
  const words = path.filter((word) => ![...SERVERS, "env", "headers", "options"].includes(word));
  return ["RL_TRAIN", ...words, ...(index > 0 ? [index + 1] : [])].join("_").toUpperCase().replace(/\W/g, "_");
}

const keysAt = (text: string, { name }: Place) => (text.startsWith("-") ? keysIn("", text) : keysIn(name, text));

/** Has every key of the config, and of `.env`, masked from here on. */
export function hideKeysOf(config: object): void {
  hideDotEnv();
  const hide = (text: string, place: Place) => {
    hideKeys(keysAt(text, place));
    return text;
  };
  changed(config, hide, TOP);
}

export function withoutKeys<T extends object>(config: T): T {
  const hide = (text: string, place: Place) => {
    const keys = [...new Set(keysAt(text, place))];
    if (keys.length === 0 && mask(text) === text) return text;
    // The rest of a URL or an argument stays, so that a change to it is noticed.
    const isPart = !isKeyName(place.name) && keys.length > 0 && keys.every((key) => text.split(key).length === 2);
    return (isPart ? keys : [text]).reduce(
      (rest, key, i) => rest.replace(key, () => `\${${variableOf(place, i)}}`),
      text,
    );
  };
  return changed(config, hide, TOP);
}

/** A stored config with the keys of its modules' options put back. A server fills in its own when it is opened. */
export function withKeys<T extends object>(config: T, where: string): T {
  const fill = (text: string, place: Place) => {
    if (SERVERS.includes(place.path[0]!)) return text;
    return text.replace(/\$\{(RL_TRAIN_\w+)\}/g, (whole, name: string) => {
      if (!name.startsWith(variableOf(place, 0))) return whole;
      const key = secret(name);
      if (key) return key;
      throw new InputError(`${where}: ${place.path.join(".")} holds a key, which is not stored. Set ${name} to it.`);
    });
  };
  return changed(config, fill, TOP);
}
