/** Keeps the keys that a server was given out of what it sends back, which goes into logs, reports and training. */
import { causeOf } from "../../chat/remote/access.js";
import { LEAST_KEY_LENGTH, SECRET_NAME, type ServerSettings, variablesIn } from "../settings.js";

export interface Secrets {
  /** A failure, without any value that may be a key. */
  inError(error: unknown): Error;
  /** A result, without the values that are named like keys. Others, such as a folder, may be what the model needs. */
  inResult(text: string): string;
}

/** `server` is `written` with its variables filled in. */
export function secretsOf(written: ServerSettings, { url, env = {}, headers = {} }: ServerSettings): Secrets {
  const named = [
    ...variablesIn(written).map((name) => [name, process.env[name] ?? ""] as const),
    ...Object.entries(env),
    ...Object.entries(headers).map(([name, value]) => [name, value.trim().split(" ").at(-1)!] as const),
    ...(url === undefined ? [] : new URL(url).searchParams),
  ]
    .map(([name, value]) => ({ name, value: value.trim() }))
    .filter(({ value }) => value.length >= LEAST_KEY_LENGTH)
    .sort((a, b) => b.value.length - a.value.length);
  const values = named.map(({ value }) => value);
  const keys = named.filter(({ name }) => SECRET_NAME.test(name));
  return {
    inError: (error) => new Error(causeOf(error, values)),
    inResult: (text) => keys.reduce((rest, { value }) => rest.replaceAll(value, "[key]"), text),
  };
}
