/** Python's values, which BFCL's checker tells apart by type. An int is a bigint here, and a float a number. */
import { stringLiteral } from "../../engine/text/python-strings.js";

export class Tuple {
  constructor(readonly items: readonly Value[]) {}
}

/** Bytes or a complex number: Python reads it, and no answer holds one. */
export class Foreign {
  constructor(readonly text: string) {}
}

export type Dict = Map<Value, Value>;
export type Value = null | boolean | bigint | number | string | Value[] | Dict | Tuple | Foreign;

/** Python refuses to read a longer int. */
export const MAX_DIGITS = 4300;
/** Python's parser stops here too. It keeps whatever walks a value within the stack. */
export const MAX_DEPTH = 200;

const PLAIN_TYPES: Record<string, string> = { boolean: "bool", bigint: "int", number: "float", string: "str" };

export function typeOf(value: Value): string {
  if (value === null) return "None";
  if (Array.isArray(value)) return "list";
  if (value instanceof Map) return "dict";
  return value instanceof Tuple ? "tuple" : (PLAIN_TYPES[typeof value] ?? "other");
}

export function isNumeric(value: Value): value is boolean | bigint | number {
  return typeof value === "boolean" || typeof value === "bigint" || typeof value === "number";
}

/** Python's `==` between a value and one read from JSON: 1, 1.0 and True are equal, and a tuple is no list. */
export function isEqual(value: Value, json: Value): boolean {
  if (isNumeric(value)) return isNumeric(json) && value <= json && value >= json;
  if (Array.isArray(value))
    return Array.isArray(json) && value.length === json.length && value.every((item, i) => isEqual(item, json[i]!));
  if (!(value instanceof Map && json instanceof Map)) return value === json;
  return value.size === json.size && [...value].every(([key, item]) => json.has(key) && isEqual(item, json.get(key)!));
}

/** A string, which may be left open, or a number. */
const JSON_LEAF = /"[^"\\]*(?:\\[\s\S][^"\\]*)*"?|NaN|-?Infinity|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

function untagged(tagged: unknown, depth: number): Value {
  if (depth > MAX_DEPTH) throw new RangeError("nested too deeply");
  if (Array.isArray(tagged)) return tagged.map((item) => untagged(item, depth + 1));
  if (typeof tagged === "string") {
    const text = tagged.slice(1);
    if (tagged[0] === "s") return text;
    if (!/^-?\d+$/.test(text)) return Number(text);
    if (text.length > MAX_DIGITS) throw new RangeError("too many digits");
    return BigInt(text);
  }
  if (typeof tagged !== "object" || tagged === null) return tagged as boolean | null;
  const entries = Object.entries(tagged);
  if (entries.some(([key]) => key[0] !== "s")) throw new SyntaxError("a key is not in quotes");
  return new Map(entries.map(([key, item]) => [key.slice(1), untagged(item, depth + 1)]));
}

/** JSON as Python reads it, with 5 apart from 5.0, and NaN allowed. Undefined if it is not JSON. */
export function readJson(text: string): Value | undefined {
  try {
    // Each number goes through `JSON.parse` as a string, and a first letter tells it from the real ones.
    const tagged = text.replace(JSON_LEAF, (leaf) => (leaf[0] === '"' ? `"s${leaf.slice(1)}` : `"n${leaf}"`));
    return untagged(JSON.parse(tagged), 0);
  } catch {
    return undefined;
  }
}

function floatText(value: number): string {
  const text = String(value);
  return /^-?\d+$/.test(text) ? `${text}.0` : text;
}

function write(value: Value, leaf: (value: string | boolean | null) => string, indent?: string): string {
  const inner = indent === undefined ? undefined : `${indent}    `;
  const each = (item: Value) => write(item, leaf, inner);
  const within = (open: string, items: string[], close: string) =>
    indent === undefined || items.length === 0
      ? open + items.join(", ") + close
      : `${open}\n${inner}${items.join(`,\n${inner}`)}\n${indent}${close}`;
  if (Array.isArray(value)) return within("[", value.map(each), "]");
  if (value instanceof Tuple) return within("(", value.items.map(each), value.items.length === 1 ? ",)" : ")");
  if (value instanceof Map) {
    const entries = Array.from(value, ([key, item]) => `${each(key)}: ${each(item)}`);
    return within("{", entries, "}");
  }
  if (value instanceof Foreign) return value.text;
  if (typeof value === "number") return floatText(value);
  return typeof value === "bigint" ? String(value) : leaf(value);
}

/** The reverse of `readJson`, on one line. */
export function writeJson(value: Value): string {
  return write(value, JSON.stringify);
}

/** As Python's `json.dumps` writes it with `indent=4`. */
export function writeIndentedJson(value: Value): string {
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return write(value, JSON.stringify, "").replace(/[^\n -~]/g, escaped);
}

export function writePython(value: Value): string {
  return write(value, (leaf) =>
    typeof leaf === "string" ? stringLiteral(leaf) : leaf === null ? "None" : leaf ? "True" : "False",
  );
}

/** As `JSON.parse` would have read it. */
export function plainOf(value: Value): unknown {
  if (Array.isArray(value)) return value.map(plainOf);
  if (value instanceof Map) return Object.fromEntries(Array.from(value, ([key, item]) => [key, plainOf(item)]));
  return typeof value === "bigint" ? Number(value) : value;
}

/** An object's entries as a dict, without those that are undefined. */
export function dictOf(entries: Record<string, Value | undefined>): Dict {
  return new Map(Object.entries(entries).filter((entry): entry is [string, Value] => entry[1] !== undefined));
}
