/** Reads and writes the tool calls in a reply's text. Reading takes linear time, and never throws. */
import { findNodeAtLocation, type Node, parseTree } from "jsonc-parser";
import { blockAsJson } from "./call-blocks.js";
import { byKey, type CallSyntax, isAllJson, type Parameters, SYNTAXES, type Syntax } from "./call-syntaxes.js";
import { compileJinja } from "./jinja.js";
import type { ToolCall, ToolSpec } from "./message.js";

export type { CallSyntax };

export interface ParsedReply {
  /** The reply without its calls. With no calls, it is the reply as it stands. */
  content: string;
  /** In order, the unreadable ones included. */
  calls: ToolCall[];
  /** The JSON text of each block of calls, which still tells 5 from 5.0. */
  sources: string[];
}

/** Deeper values would overflow the stack of whatever walks them. */
const MAX_DEPTH = 64;

export function isJsonObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/**
 * Walks JSON from `start` to the first place outside its strings where `isEnd`, or to the end of the text. A line end
 * closes a string, since JSON has none inside one, so a stray quote does not swallow the calls that follow.
 */
function scan(text: string, start: number, isEnd: (at: number, depth: number) => boolean) {
  let [at, depth, deepest, isInString] = [start, 0, 0, false];
  for (; at < text.length; at++) {
    const character = text[at];
    if (isInString) {
      if (character === "\\") at++;
      else isInString = character !== '"' && character !== "\n";
    } else if (isEnd(at, depth)) break;
    else if (character === '"') isInString = true;
    else if (character === "{" || character === "[") deepest = Math.max(deepest, ++depth);
    else if (character === "}" || character === "]") depth--;
  }
  return { end: Math.min(at, text.length), deepest };
}

function readJson(text: string): { value: unknown } | { reason: string } {
  if (scan(text, 0, () => false).deepest > MAX_DEPTH) return { reason: `it is nested over ${MAX_DEPTH} levels deep` };
  try {
    return { value: JSON.parse(text) };
  } catch {
    // The parser's own message differs between Node versions, and would then change what the model samples next.
    return { reason: "it is not valid JSON" };
  }
}

const invalid = (text: string, reason: string, name = ""): ToolCall => ({
  name,
  arguments: {},
  invalid: { text, reason },
});

/** A call from its parts. The arguments may be JSON text, as in OpenAI's API. `text` is what an invalid call keeps. */
export function toolCall(name: unknown, given: unknown, text: string): ToolCall {
  if (typeof name !== "string" || name === "") return invalid(text, 'it has no "name"');
  const read = typeof given === "string" ? readJson(given.trim() || "{}") : { value: given ?? {} };
  if ("reason" in read) return invalid(text, read.reason, name);
  return isJsonObject(read.value)
    ? { name, arguments: read.value }
    : invalid(text, "its arguments are not an object", name);
}

/** One object, or a list of them. */
function callsIn(source: string): ToolCall[] {
  const read = readJson(source);
  if ("reason" in read) return [invalid(source, read.reason)];
  const items = Array.isArray(read.value) && read.value.length > 0 ? read.value : [read.value];
  return items.map((item) =>
    toolCall(item?.name, item?.arguments ?? item?.parameters, items.length > 1 ? JSON.stringify(item) : source),
  );
}

/** Where the block that goes on at `start` ends, without its closing mark. */
function endOfBlock(text: string, start: number, syntax: Syntax): number {
  const { open, close, parameters } = syntax;
  const isMark = (at: number) => text.startsWith(open, at) || (close !== "" && text.startsWith(close, at));
  if (!parameters) return scan(text, start, (at) => isMark(at)).end;
  let at = start;
  while (at < text.length && !isMark(at)) at++;
  return at;
}

function readBlock(inside: string, isClosed: boolean, syntax: Syntax, tools: readonly ToolSpec[]) {
  const source = inside.trim();
  const unread = (reason: string) => ({ source, calls: [invalid(source, reason)] });
  if (!isClosed) return unread(`it does not end with ${syntax.close}`);
  if (isAllJson(syntax)) return { source, calls: callsIn(source) };
  try {
    const json = blockAsJson(syntax.open + inside + syntax.close, syntax, tools);
    const calls = callsIn(json);
    return calls.some((call) => call.invalid) ? unread("a value is not valid") : { source: json, calls };
  } catch (error) {
    return unread(error instanceof SyntaxError && !/JSON/.test(error.message) ? error.message : "it is not valid");
  }
}

function parseBlocks(text: string, from: number, syntax: Syntax, tools: readonly ToolSpec[]): ParsedReply {
  const { open, close } = syntax;
  const parsed: ParsedReply = { content: "", calls: [], sources: [] };
  const said: string[] = [];
  let done = 0;
  for (let start = text.indexOf(open, from); start >= 0; start = text.indexOf(open, done)) {
    said.push(text.slice(done, start));
    const end = endOfBlock(text, start + open.length, syntax);
    const isClosed = text.startsWith(close, end);
    const { source, calls } = readBlock(text.slice(start + open.length, end), isClosed, syntax, tools);
    for (const call of calls) parsed.calls.push(call);
    parsed.sources.push(source);
    done = isClosed ? end + close.length : end;
  }
  const parts = [...said, text.slice(done)].map((part) => part.trim()).filter(Boolean);
  return { ...parsed, content: parsed.calls.length > 0 ? parts.join("\n") : text };
}

function parseBareJson(text: string, from: number): ParsedReply {
  const body = text.slice(from).replace(/^\s*(?:<\|python_tag\|>\s*)?/, "");
  // Any other JSON is an answer.
  if (!/^\{\s*"(?:name|type)"/.test(body) || !/"(?:parameters|arguments)"\s*:/.test(body))
    return { content: text, calls: [], sources: [] };
  const sources: string[] = [];
  for (let start = 0; start < body.length; ) {
    const { end } = scan(body, start, (at, depth) => depth <= 0 && (body[at] === ";" || body[at] === "\n"));
    const source = body.slice(start, end).trim();
    if (source !== "") sources.push(source);
    start = end + 1;
  }
  return { content: text.slice(0, from).trim(), calls: sources.flatMap(callsIn), sources };
}

/** Where the thinking that a reply begins with ends. */
function endOfThinking(text: string): number {
  if (!/^\s*<think>/.test(text)) return 0;
  const close = text.indexOf("</think>");
  return close < 0 ? text.length : close + "</think>".length;
}

/**
 * Splits a reply into its text and its calls. A call that the model only thinks about is none. Where a syntax has no
 * quotes, the schemas of `tools` tell 5 from "5".
 */
export function parseToolCalls(
  text: string,
  syntax: CallSyntax = "tags",
  tools: readonly ToolSpec[] = [],
): ParsedReply {
  const from = endOfThinking(text);
  return syntax === "json" ? parseBareJson(text, from) : parseBlocks(text, from, SYNTAXES[syntax], tools);
}

let toJson: ReturnType<typeof compileJinja> | undefined;

/** JSON with the spaces that chat templates put in it. */
export function spacedJson(value: unknown): string {
  toJson ??= compileJinja("{{ value | tojson }}");
  return toJson({ value });
}

/** A call whose arguments are JSON text. */
export interface WrittenCall {
  name: string;
  arguments: string;
}

function writeParameters(json: string, { before, afterKey, after, between, isSorted, value }: Parameters): string {
  const entries = parseTree(json)?.children ?? [];
  const sourceOf = ({ offset, length }: Node) => json.slice(offset, offset + length);
  return (isSorted ? entries.toSorted(byKey) : entries)
    .map(({ children }) => before + children![0]!.value + afterKey + value(children![1]!, sourceOf) + after)
    .join(between);
}

function write(calls: readonly WrittenCall[], { first, afterName, next, last, parameters }: Syntax): string {
  const each = ({ name, arguments: json }: WrittenCall) =>
    JSON.stringify(name).slice(1, -1) + afterName + (parameters ? writeParameters(json, parameters) : json);
  return first + calls.map(each).join(next) + last;
}

/** A `<tool_call>` block around arguments that are JSON text already. */
export function taggedCall(name: string, given: string): string {
  return write([{ name, arguments: given }], SYNTAXES.tags);
}

/** The readable calls, each with its arguments as the model wrote them, so that 5.0 stays 5.0. */
export function writtenCalls({ sources }: ParsedReply): WrittenCall[] {
  return sources.flatMap((source) => {
    const calls = callsIn(source);
    const root = calls.some((call) => !call.invalid) ? parseTree(source) : undefined;
    return calls.flatMap(({ name, arguments: given, invalid }, i) => {
      if (invalid) return [];
      const item = root!.type === "array" ? root!.children![i]! : root!;
      const node = findNodeAtLocation(item, ["arguments"]) ?? findNodeAtLocation(item, ["parameters"]);
      const text = node?.type === "object" && source.slice(node.offset, node.offset + node.length);
      return { name, arguments: text || JSON.stringify(given) };
    });
  });
}

/** A text's calls alone in the other syntax, with their arguments as they stand. One with no call stays as it is. */
export function translateCalls(text: string, from: CallSyntax, to: CallSyntax, tools?: readonly ToolSpec[]): string {
  const calls = from === to ? [] : writtenCalls(parseToolCalls(text, from, tools));
  return calls.length === 0 ? text : write(calls, SYNTAXES[to]);
}

/** The text of a reply with calls: the reverse of `parseToolCalls`. */
export function writeToolCalls(content: string, calls: readonly ToolCall[], name: CallSyntax = "tags"): string {
  if (calls.length === 0) return content;
  const syntax = SYNTAXES[name];
  const { open, close, first, gap } = syntax;
  const written = (call: ToolCall) => ({ name: call.name, arguments: spacedJson(call.arguments) });
  const pad = first[open.length] === "\n" ? "\n" : "";
  const alone = (call: ToolCall) =>
    call.invalid ? open + pad + call.invalid.text + pad + close : write([written(call)], syntax);
  const text = calls.some((call) => call.invalid)
    ? calls.map(alone).join(open ? pad : "; ")
    : write(calls.map(written), syntax);
  return gap === undefined || content === "" ? text : content + gap + text;
}
