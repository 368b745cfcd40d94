/** Reads and writes the tool calls in a reply's text. Reading takes linear time, and never throws. */
import { Template } from "@huggingface/jinja";
import { findNodeAtLocation, parseTree } from "jsonc-parser";
import type { ToolCall } from "./message.js";

/** `tags` is JSON inside `<tool_call>`, as Qwen writes it. `json` is a reply that is nothing but JSON, as Llama 3's. */
export type CallSyntax = "tags" | "json";

export interface ParsedReply {
  /** The reply without its calls. With no calls, it is the reply as it stands. */
  content: string;
  /** In order, the unreadable ones included. */
  calls: ToolCall[];
  /** The JSON text of each block of calls, which still tells 5 from 5.0. */
  sources: string[];
}

const [OPEN, CLOSE] = ["<tool_call>", "</tool_call>"];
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

function parseTags(text: string, from: number): ParsedReply {
  const parsed: ParsedReply = { content: "", calls: [], sources: [] };
  const isTag = (at: number) => text[at] === "<" && (text.startsWith(CLOSE, at) || text.startsWith(OPEN, at));
  const said: string[] = [];
  let done = 0;
  for (let open = text.indexOf(OPEN, from); open >= 0; open = text.indexOf(OPEN, done)) {
    said.push(text.slice(done, open));
    const { end } = scan(text, open + OPEN.length, isTag);
    const source = text.slice(open + OPEN.length, end).trim();
    const isClosed = text.startsWith(CLOSE, end);
    for (const call of isClosed ? callsIn(source) : [invalid(source, `it does not end with ${CLOSE}`)])
      parsed.calls.push(call);
    parsed.sources.push(source);
    done = isClosed ? end + CLOSE.length : end;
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

/** Splits a reply into its text and its calls. A call that the model only thinks about is none. */
export function parseToolCalls(text: string, syntax: CallSyntax = "tags"): ParsedReply {
  return (syntax === "tags" ? parseTags : parseBareJson)(text, endOfThinking(text));
}

let toJson: Template | undefined;

/** JSON with the spaces that chat templates put in it. */
export function spacedJson(value: unknown): string {
  toJson ??= new Template("{{ value | tojson }}");
  return toJson.render({ value });
}

/** A `<tool_call>` block around arguments that are JSON text already. */
export function taggedCall(name: string, given: string): string {
  return `${OPEN}\n{"name": ${JSON.stringify(name)}, "arguments": ${given}}\n${CLOSE}`;
}

/** The readable calls, each with its arguments as the model wrote them, so that 5.0 stays 5.0. */
export function writtenCalls({ sources }: ParsedReply): { name: string; arguments: string }[] {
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
export function translateCalls(text: string, from: CallSyntax, to: CallSyntax): string {
  const calls = from === to ? [] : writtenCalls(parseToolCalls(text, from));
  if (calls.length === 0) return text;
  if (to === "tags") return calls.map((call) => taggedCall(call.name, call.arguments)).join("\n");
  return calls.map((call) => `{"name": ${JSON.stringify(call.name)}, "parameters": ${call.arguments}}`).join("; ");
}

/** The text of a reply with calls: the reverse of `parseToolCalls`. */
export function writeToolCalls(content: string, calls: readonly ToolCall[], syntax: CallSyntax = "tags"): string {
  const key = syntax === "tags" ? "arguments" : "parameters";
  const sources = calls.map((call) => call.invalid?.text ?? spacedJson({ name: call.name, [key]: call.arguments }));
  if (syntax === "json") return calls.length > 0 ? sources.join("; ") : content;
  return [content, ...sources.map((source) => `${OPEN}\n${source}\n${CLOSE}`)].filter(Boolean).join("\n");
}
