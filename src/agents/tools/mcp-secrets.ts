import { LEAST_KEY_LENGTH } from "../../support/masking.js";
import { type ServerSettings, variablesIn } from "../settings.js";

/**
 * All that a server was given that might be a key, under any name, for its failures to be told without. Its results
 * lose only the sure keys, as the model may need the rest. `server` is `written` with its variables filled in.
 */
export function possibleKeys(written: ServerSettings, { url, env = {}, headers = {} }: ServerSettings): string[] {
  return [
    ...variablesIn(written).map((name) => process.env[name] ?? ""),
    ...Object.values(env),
    ...Object.values(headers).map((value) => value.trim().split(" ").at(-1)!),
    ...(url === undefined ? [] : new URL(url).searchParams.values()),
  ]
    .map((value) => value.trim())
    .filter((value) => value.length >= LEAST_KEY_LENGTH)
    .sort((a, b) => b.length - a.length);
}
