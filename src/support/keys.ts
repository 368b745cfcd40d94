/** What counts as a key, in a setting or in an environment variable. */
import { existsSync } from "node:fs";

const SURE_NAME =
  /secret(?!ar)|passw|passphrase|credential|authorization|api_?key|access_?(key|token)|(^|_)(pat|auth|cookie)$/;
/** These also name things such as an answer key or a stop token. */
const LIKELY_NAME = /keys?$|token$|(^|_)(pass|sig|signature|bearer|jwt)$|_pwd$/;
/** Such as `PASSWORD_FILE`, which only says where a key is, or how it is used. */
const POINTER_NAME = /_(file|path|dir|env|name|ur[il]|host|region|backend|provider|type|mode|policy)$/;
/** The forms that well-known services give their keys. */
const KEY_FORM =
  /\b(?:sk|gsk|xai|hf|gh[pousr]|github_pat|glpat|xox[abprs])[-_](?=[\w-]*[A-Z\d])[\w-]{16,}|\b(?:AKIA|AIza|eyJ)[\w.-]{16,}/g;
/** A word, a column's name, a phrase, a tag or a small number. */
const PLAIN_TEXT = /^([a-z]{1,12}|[a-z]+([_.][a-z]+)+(_?\d)?|.*\s.*|[<[].*[>\]]|[\d.]{1,7})$/is;
const CAMEL_CASE = /^[a-z]{2,}([A-Z][a-z]{2,}){1,2}$/;
const RANDOM_TEXT = /^(?![/.~])(?=\S*$).*?(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{20}/i;
/** A key in base64 may begin with a slash too, but has capitals. */
const PATH = /^((~|\.\.?)\/\S+|(\/[a-z\d_.-]+){2,}\/?|\S+\.(json|ya?ml|toml|txt|pem))$/;
const URL_PASSWORD = /:\/\/[^\s/:@]*:([^\s/]+)@/g;
/** A URL's user, and its path. Some services put the key in one of these. */
const URL_PARTS = /:\/\/(?:([^\s/:@]+)(?::[^\s/]*)?@)?[^\s/]+([^\s?#"']*)/g;
/** A commit or a SHA-256, which many paths have. */
const CHECKSUM = /^([a-f\d]{40}|[a-f\d]{64})$/;
/** `NAME=VALUE` in a query, an argument or a connection string, and `NAME: VALUE` in a header or in JSON. */
const ASSIGNMENT =
  /(?<=^|[\s?&;={,"'])-{0,2}([\w.-]{1,64})(?=(=|: +|["']: *)["']?((?:(?:bearer|basic|token) )?[^\s&;#"']+)( \w)?)/gi;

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
  if (!isKeyName(name)) return [];
  const key = value.replace(/^(bearer|basic|token) +/i, "");
  const isPlain = (PLAIN_TEXT.test(key) || CAMEL_CASE.test(key)) && !SURE_NAME.test(snakeCase(name));
  // A path only leads to a key.
  return isPlain || PATH.test(key) || (key.startsWith("/") && existsSync(key)) ? [] : [key];
}

function assignmentsIn(text: string) {
  return [...text.matchAll(ASSIGNMENT)]
    .map(({ 1: name = "", 2: sign, 3: value = "", 4: nextWord, index }) => ({
      name,
      value,
      isQuery: /[?&]/.test(text[index - 1] ?? ""),
      isProse: sign !== "=" && nextWord !== undefined && PLAIN_TEXT.test(value),
    }))
    .filter(({ isProse }) => !isProse);
}

/** The keys that their name, their form or their place in a URL gives away. */
export function evidentKeys(name: string, value: string): string[] {
  const whole = namedKey(name, value);
  const assigned = assignmentsIn(value).flatMap((each) => namedKey(each.name, each.value));
  if (whole.length > 0) return [...whole, ...assigned];
  const inUrls = [...value.matchAll(URL_PARTS)].flatMap(([, user = "", path = ""]) => [user, ...path.split("/")]);
  return [
    ...(value.match(KEY_FORM) ?? []),
    ...Array.from(value.matchAll(URL_PASSWORD), ([, password]) => password!),
    ...inUrls.filter((part) => RANDOM_TEXT.test(part) && !CHECKSUM.test(part)),
    ...assigned,
  ];
}

/** The keys in a setting called `name`: the value itself, or parts of a URL, an argument or a header. */
export function keysIn(name: string, written: string): string[] {
  const value = written.trim();
  const isRandom = (text: string) => !text.includes("://") && RANDOM_TEXT.test(text);
  const likely = assignmentsIn(value).filter(
    (each) => isRandom(each.value) || (each.isQuery && each.value.length >= 16 && !/version/i.test(each.name)),
  );
  const found = [...evidentKeys(name, value), ...likely.map((each) => each.value)];
  // A variable stands for a key, and is none.
  return (found.length === 0 && isRandom(value) ? [value] : found).filter((key) => key !== "" && !key.includes("${"));
}
