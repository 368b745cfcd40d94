/** Turns a block of calls that is not all JSON into JSON text, in linear time. Numbers stay as they are written. */
import type { Parameters, Syntax } from "./call-syntaxes.js";
import type { ToolSpec } from "./message.js";
import { unescaped } from "./python-strings.js";

const CONSTANTS: Record<string, string> = { True: "true", False: "false", None: "null", "(": "[", ")": "]" };
const WORD = /[^\s"'<,:()[\]{}]+/y;
const KEY = /[^"'<,:()[\]{}]+(?=:)/y;
const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'/sy;

const JSON_STRING = /^"(?:[^\\\p{Cc}]|\\["\\/bfnrt]|\\u[\dA-Fa-f]{4})*"$/u;

/** Goes through a text. Blanks between the parts of a syntax do not count. */
class Reader {
  at = 0;

  constructor(readonly text: string) {}

  match(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.at;
    const found = pattern.exec(this.text)?.[0];
    this.at += found?.length ?? 0;
    return found;
  }

  takes(literal: string): boolean {
    const start = this.at;
    for (const part of literal.split(/\s+|(?=[\]<])/)) {
      this.match(/\s*/y);
      if (!this.text.startsWith(part, this.at)) {
        this.at = start;
        return false;
      }
      this.at += part.length;
    }
    return true;
  }

  need(literal: string): void {
    if (!this.takes(literal)) throw new SyntaxError(`${literal.trim()} is missing`);
  }

  /** The text up to `literal`, which is then passed. */
  until(literal: string): string {
    const end = this.text.indexOf(literal.trim(), this.at);
    if (end < 0) throw new SyntaxError(`${literal.trim()} is missing`);
    const text = this.text.slice(this.at, end);
    this.at = end + literal.trim().length;
    return text;
  }

  name(before: string): string {
    const name = this.until(before).trim();
    if (!/^[^\n"'<>(){}[\],=]+$/.test(name)) throw new SyntaxError("a name is not valid");
    return JSON.stringify(name);
  }

  /** One value as JSON text, from JSON, from Python, or with bare keys and strings between `quotes`. */
  literal(quotes?: readonly [string, string]): string {
    const parts: string[] = [];
    let depth = 0;
    do {
      this.match(/\s*/y);
      const part = this.#string(quotes) ?? (depth > 0 ? this.#key() : undefined) ?? this.#sign();
      const isEnd = part === "]" || part === "}";
      if (isEnd && parts.at(-1) === ", ") parts.pop();
      depth += part === "[" || part === "{" ? 1 : isEnd ? -1 : 0;
      parts.push(part);
    } while (depth > 0);
    return parts.join("");
  }

  #string(quotes?: readonly [string, string]): string | undefined {
    if (quotes?.[0] && this.takes(quotes[0])) return JSON.stringify(this.until(quotes[1]));
    const string = this.match(STRING);
    if (string === undefined || JSON_STRING.test(string)) return string;
    return JSON.stringify(unescaped(string.slice(1, -1)));
  }

  #key(): string | undefined {
    const key = this.match(KEY);
    if (key !== undefined) return JSON.stringify(key.trim());
    // Without this, each word of a long bare text would search the rest of it for a colon.
    if (this.match(/[^\s"'<,:()[\]{}]+\s+[^\s,)\]}]/y)) throw new SyntaxError("a value is not valid");
    return undefined;
  }

  #sign(): string {
    const sign = this.match(/[,:()[\]{}]/y) ?? this.match(WORD);
    if (sign === undefined) throw new SyntaxError("a value is not valid");
    return sign === "," || sign === ":" ? `${sign} ` : Object.hasOwn(CONSTANTS, sign) ? CONSTANTS[sign]! : sign;
  }
}

type Schema = { type?: string | string[]; enum?: unknown[]; anyOf?: Schema[]; oneOf?: Schema[] } | undefined;

const typeOf = (value: unknown) => (value === null ? "null" : Array.isArray(value) ? "array" : typeof value);

function typesOf(schema: Schema): string[] {
  const list = <T>(items: T[] | undefined) => (Array.isArray(items) ? items : []);
  const others = [...list(schema?.anyOf), ...list(schema?.oneOf)].flatMap(typesOf);
  const types = [schema?.type ?? [], list(schema?.enum).map(typeOf), others].flat();
  return types.map((type) => (type === "integer" ? "number" : type));
}

/** A value with no quotes is a string if it reads as nothing else, or if its schema asks for one and not for that. */
function typed(text: string, schema: Schema): string {
  const types = typesOf(schema);
  try {
    const reader = new Reader(text.trim());
    const json = reader.literal();
    const type = typeOf(JSON.parse(json));
    const fits = type !== "string" && (types.includes(type) || !types.includes("string"));
    if (fits && reader.at === reader.text.length) return json;
  } catch {
    // Then it is text.
  }
  return JSON.stringify(text);
}

/** Whether any text with no quotes fits the argument `key`, in whichever way it is read. */
export function readsAsString(parameters: unknown, key = ""): boolean {
  const types = typesOf((parameters as { properties?: Record<string, Schema> }).properties?.[key]);
  return types.includes("string") && types.every((type) => type === "string" || type === "null");
}

function argumentsAt(reader: Reader, parameters: Parameters, end: string, tool: ToolSpec | undefined): string {
  const { before, afterKey, after, between, quotes } = parameters;
  const schemas = (tool?.parameters.properties ?? {}) as Record<string, Schema>;
  const entries: string[] = [];
  while (reader.match(/\s*/y) !== undefined && !reader.text.startsWith(end, reader.at)) {
    if (entries.length > 0) reader.need(between);
    if (reader.match(/\s*/y) !== undefined && reader.text.startsWith(end, reader.at)) break;
    reader.need(before);
    const quoted = reader.match(STRING);
    const key = quoted ?? reader.name(afterKey);
    if (quoted) reader.need(afterKey);
    const text = after ? reader.until(after).replace(/^\n|\n$/g, "") : undefined;
    entries.push(`${key}: ${text === undefined ? reader.literal(quotes) : typed(text, schemas[JSON.parse(key)])}`);
  }
  return `{${entries.join(", ")}}`;
}

/** The calls in `block`, which has its marks, as a JSON list. Throws if it does not follow the syntax. */
export function blockAsJson(block: string, syntax: Syntax, tools: readonly ToolSpec[]): string {
  const { first, afterName, next, last, parameters } = syntax;
  const reader = new Reader(block);
  const calls: string[] = [];
  reader.need(first);
  do {
    const name = reader.name(afterName);
    const tool = tools.find((tool) => JSON.stringify(tool.name) === name);
    const given = parameters
      ? argumentsAt(reader, parameters, last.split(/[\n\]]|(?<=\})/)[0]!, tool)
      : reader.literal();
    calls.push(`{"name": ${name}, "arguments": ${given}}`);
  } while (reader.takes(next));
  reader.need(last);
  return calls.length > 1 ? `[${calls.join(", ")}]` : calls[0]!;
}
