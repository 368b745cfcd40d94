/** The one masking of keys in all that is stored, shown or sent back to a model. */
import { escape as escapeUrl, unescape as unescapeUrl } from "node:querystring";
import { evidentKeys } from "./keys.js";

const MASK = "[key]";
/** A shorter value would be found in ordinary text. */
export const LEAST_KEY_LENGTH = 8;
/** A password such as "postgres" or "12345678", which honest text has too. */
const WORD = /^([A-Z]?[a-z]{1,12}|[A-Z]{1,12}|\d{1,10})$/;
/** So much of a random key is still masked where the rest was cut off. */
const PIECE_LENGTH = 12;
const RANDOM_PIECE = /\d[a-z]+\d|[a-z]\d+[a-z]/i;
const UNBROKEN = new RegExp(`[\\w+/-]{${PIECE_LENGTH},}`, "g");

/** Each way in which a known key may be spelt, the longest first. */
let spellings: string[] = [];
const pieces = new Set<string>();
const words = new Set<string>();
const seenVariables = new Map<string, string | undefined>();

function piecesOf(text: string): string[] {
  return Array.from({ length: text.length - PIECE_LENGTH + 1 }, (_, i) => text.slice(i, i + PIECE_LENGTH));
}

/** The characters that stand for `key` alone within a longer text in base64, at each of the three offsets. */
function inBase64(key: string): string[] {
  return [0, 1, 2].flatMap((offset) => {
    const bytes = Buffer.from(" ".repeat(offset) + key);
    const [start, end] = [Math.ceil((offset * 4) / 3), Math.floor((bytes.length * 4) / 3)];
    return [bytes.toString("base64"), bytes.toString("base64url")].map((text) => text.slice(start, end));
  });
}

function spellingsOf(key: string): string[] {
  const inForm = String(new URLSearchParams({ key })).slice("key=".length);
  return [key, JSON.stringify(key).slice(1, -1), escapeUrl(Buffer.from(key).toString()), inForm, unescapeUrl(key)];
}

/** Has `mask` hide these keys for the rest of the process. */
export function hideKeys(keys: readonly (string | undefined)[]): void {
  for (const key of keys) {
    if (!key || key.length < LEAST_KEY_LENGTH) continue;
    if (WORD.test(key)) words.add(key);
    const forms = [...(words.has(key) ? [] : spellingsOf(key)), ...inBase64(key)];
    spellings = [...new Set([...spellings, ...forms])].sort((a, b) => b.length - a.length);
    for (const piece of piecesOf(key)) if (RANDOM_PIECE.test(piece)) pieces.add(piece);
  }
}

/** Has `mask` hide the keys among some environment variables. */
export function hideVariables(variables: Record<string, string | undefined>): void {
  for (const [name, value = ""] of Object.entries(variables)) {
    if (seenVariables.get(name) === value) continue;
    seenVariables.set(name, value);
    hideKeys(evidentKeys(name, value.trim()));
  }
}

/** Where a word is a password for sure: in a URL, or assigned to a name like a key's. */
const asPassword = (word: string) =>
  `(?<=:)${word}(?=@)|(?<=(?:[Pp]assw|PASSW|SECRET|[Kk]ey|KEY|[Tt]oken|TOKEN)\\w{0,20}(?:=|["']: ?)["']?)${word}\\b`;

function withoutKnown(text: string, placesOf = asPassword): string {
  let rest = spellings.reduce((left, key) => left.replaceAll(key, MASK), text);
  for (const word of words) if (rest.includes(word)) rest = rest.replace(new RegExp(placesOf(word), "g"), MASK);
  if (pieces.size === 0) return rest;
  return rest.replace(UNBROKEN, (run) => (piecesOf(run).some((piece) => pieces.has(piece)) ? MASK : run));
}

/** `text` without the keys of the environment, of `.env` and of the configs that were read. Mask first, and then cut. */
export function mask(text: string): string {
  hideVariables(process.env);
  return withoutKnown(text);
}

/** As `mask`, for the message of a failure. That is no data, so a key that is a plain word goes wherever it stands. */
export function maskFailure(text: string): string {
  hideVariables(process.env);
  return withoutKnown(text, (word) => `\\b${word}\\b`);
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
    if (typeof text === "string" && maskFailure(text) !== text) Reflect.set(error, field, maskFailure(text));
  }
  maskError(error.cause, depth - 1);
  return error;
}
