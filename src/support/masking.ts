/** What counts as a key, and the one masking of keys in all that is stored, shown or sent back to a model. */
import { existsSync } from "node:fs";
import { escape as escapeUrl, unescape as unescapeUrl } from "node:querystring";

const MASK = "[key]";
/** A shorter value would be found in ordinary text. */
export const LEAST_KEY_LENGTH = 8;

const SURE_NAME =
  /secret|passw|passphrase|credential|authorization|api_?key|access_?(key|token)|(^|_)(pat|auth|cookie)$/;
/** These also name things such as an answer key or a stop token. */
const LIKELY_NAME = /keys?$|token$|(^|_)(pass|sig|signature|bearer|jwt)$|_pwd$/;
/** Such as `PASSWORD_FILE`, which only says where a key is. */
const POINTER_NAME = /_(file|path|dir|env|name)$/;
/** The forms that well-known services give their keys. */
const KEY_FORM =
  /\b(?:sk|gsk|xai|hf|gh[pousr]|github_pat|glpat|xox[abprs])[-_][\w-]{16,}|\b(?:AKIA|AIza|eyJ)[\w.-]{16,}/g;
/** A word, a column's name, a phrase, a tag or a small number. */
const PLAIN_TEXT = /^([a-z]{1,12}|[a-z]+([_.][a-z]+)+|.*\s.*|[<[].*[>\]]|[\d.]{1,7})$/is;
const RANDOM_TEXT = /^(?![/.~])(?=\S*$).*?(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{20}/i;
const URL_PASSWORD = /:\/\/[^\s/:@]*:([^\s/]+)@/g;
/** `NAME=VALUE` in a query, an argument or a connection string, and a header's `NAME: VALUE`. */
const ASSIGNMENT = /(^|[\s?&;])-{0,2}([\w.-]{1,64})(?:=|: +)((?:(?:bearer|basic|token) )?[^\s&;#]+)/gi;

const snakeCase = (name: string) =>
  name
    .replace(/([a-z])([A-Z])/g, "$1_$2")
    .replace(/\W/g, "_")
    .toLowerCase();

/** Whether keys are usually kept under this name. */
export function isKeyName(name: string): boolean {
  const words = snakeCase(name);
  return (SURE_NAME.test(words) || LIKELY_NAME.test(words)) && !POINTER_NAME.test(words);
}

/** A value under a key's name, without a scheme such as `Bearer`, unless it is a plain word under a doubtful name. */
function namedKey(name: string, value: string): string[] {
  const key = value.replace(/^(bearer|basic|token) +/i, "");
  const isPlain = PLAIN_TEXT.test(key) && !SURE_NAME.test(snakeCase(name));
  return isKeyName(name) && !isPlain ? [key] : [];
}

function evidentKeys(name: string, value: string): string[] {
  const whole = namedKey(name, value);
  if (whole.length > 0) return whole;
  return [...(value.match(KEY_FORM) ?? []), ...Array.from(value.matchAll(URL_PASSWORD), ([, password]) => password!)];
}

/** The keys in a setting called `name`: the value itself, or parts of a URL, an argument or a header. */
export function keysIn(name: string, written: string): string[] {
  const value = written.trim();
  const assigned = [...value.matchAll(ASSIGNMENT)].flatMap(([, lead, inner, given = ""]) => {
    const isLongQuery = /[?&]/.test(lead!) && given.length >= 16 && !/version/i.test(inner!);
    return isLongQuery || RANDOM_TEXT.test(given) ? given : namedKey(inner!, given);
  });
  const found = [...evidentKeys(name, value), ...assigned];
  const isRandom = found.length === 0 && !value.includes("://") && RANDOM_TEXT.test(value);
  // A variable stands for a key, and is none.
  return (isRandom ? [value] : found).filter((key) => key !== "" && !key.includes("${"));
}

/** Each way in which a known key may be spelt, the longest first. */
let spellings: string[] = [];
const seenVariables = new Map<string, string | undefined>();

/** Has `mask` hide these keys for the rest of the process. */
export function hideKeys(keys: readonly (string | undefined)[]): void {
  const forms = keys
    .flatMap((key) => (key && key.length >= LEAST_KEY_LENGTH ? key : []))
    .flatMap((key) => [
      key,
      JSON.stringify(key).slice(1, -1),
      escapeUrl(Buffer.from(key).toString()),
      unescapeUrl(key),
    ]);
  if (forms.length > 0) spellings = [...new Set([...spellings, ...forms])].sort((a, b) => b.length - a.length);
}

/** Has `mask` hide the keys among some environment variables. */
export function hideVariables(variables: Record<string, string | undefined>): void {
  for (const [name, value = ""] of Object.entries(variables)) {
    if (seenVariables.get(name) === value) continue;
    seenVariables.set(name, value);
    // A path only leads to a key.
    if (!/^[/~]/.test(value) || !existsSync(value)) hideKeys(evidentKeys(name, value.trim()));
  }
}

function withoutKnown(text: string): string {
  return spellings.reduce((rest, key) => rest.replaceAll(key, MASK), text);
}

/** `text` without the keys of the environment, of `.env` and of the configs that were read. Mask first, and then cut. */
export function mask(text: string): string {
  hideVariables(process.env);
  return withoutKnown(text);
}

/** A copy of a JSON value in which every text is masked. */
export function masked<T>(value: T): T {
  hideVariables(process.env);
  const text = JSON.stringify(value, (_, each) => (typeof each === "string" ? withoutKnown(each) : each));
  return text === undefined ? value : JSON.parse(text);
}

/** Masks an error and its causes in place, so that it keeps its class. */
export function maskError<T>(error: T, depth = 8): T {
  if (!(error instanceof Error) || depth === 0) return error;
  for (const field of ["message", "stack"] as const) {
    const text = error[field];
    if (typeof text === "string" && mask(text) !== text) Reflect.set(error, field, mask(text));
  }
  maskError(error.cause, depth - 1);
  return error;
}
