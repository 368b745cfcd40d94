/** A model's result, as BFCL's files hold it: reading its calls, judging them, and writing calls as a result. */

import { withoutThinking } from "../../engine/text/thinking.js";
import { parseToolCalls, taggedCall } from "../../engine/text/tool-calls.js";
import type { Failure } from "../../scoring/grade.js";
import { failureOf } from "./check.js";
import { apiName, type Call, type Entry } from "./entry.js";
import { readPythonCalls } from "./python.js";
import type { Mode, Protocol } from "./settings.js";
import { type Dict, dictOf, readJson, type Value, writeJson, writePython } from "./values.js";

export interface CallCheck {
  /** Null if none can be read. */
  calls: Call[] | null;
  /** Absent if the result is right. */
  failure?: Failure;
}

const [OPEN, CLOSE] = ["<tool_call>\n", "\n</tool_call>"];

/** As officially, the tags must stand on lines of their own, and a block that is not JSON is passed over. */
function taggedCalls(text: string): Call[] | string {
  const calls: Call[] = [];
  for (let start = text.indexOf(OPEN); start >= 0; ) {
    const end = text.indexOf(CLOSE, start + OPEN.length);
    if (end < 0) break;
    const block = readJson(text.slice(start + OPEN.length, end));
    start = text.indexOf(OPEN, end + CLOSE.length);
    if (block === undefined) continue;
    const [name, given] = block instanceof Map ? [block.get("name"), block.get("arguments")] : [];
    if (name === undefined || Array.isArray(name) || name instanceof Map || !(given instanceof Map))
      return 'a block is not an object with "name" and "arguments"';
    calls.push({ name: typeof name === "string" ? name : writeJson(name), arguments: given });
  }
  return calls;
}

/** An API's calls: each is an object whose key is the name, and whose value the arguments or their JSON text. */
function listedCalls(items: readonly Value[]): Call[] | string {
  const calls: Call[] = [];
  for (const item of items) {
    const [name, given] = (item instanceof Map && [...item][0]) || [];
    const read = typeof given === "string" ? readJson(given) : given instanceof Map ? given : undefined;
    if (read === undefined) return "a call's arguments are not JSON";
    calls.push({ name: String(name), arguments: read });
  }
  return calls;
}

/** The calls in a result, or why they cannot be read. */
export function callsIn(result: Value, mode: Mode): Call[] | string {
  if (typeof result === "string") return mode === "tool" ? taggedCalls(result) : readPythonCalls(result);
  return Array.isArray(result) && mode === "tool" ? listedCalls(result) : "the result is not text";
}

export function verdictOn(entry: Entry, result: Value, { mode, tool_form }: Protocol): CallCheck {
  const calls = callsIn(result, mode);
  const expected = entry.expected.map((call) =>
    tool_form === "openai" ? { ...call, name: apiName(call.name) } : call,
  );
  return { calls: typeof calls === "string" ? null : calls, failure: failureOf({ ...entry, expected }, calls) };
}

/** The result that stands for a completion: its text after any thinking, or in the openai form a list of its calls. */
export function resultOf(completion: string, { tool_form }: Protocol): Value {
  const text = withoutThinking(completion);
  if (tool_form === "bfcl") return text;
  const calls = parseToolCalls(text).sources.flatMap((source) => {
    const block = readJson(source);
    const [name, given = new Map()] = block instanceof Map ? [block.get("name"), block.get("arguments")] : [];
    if (typeof name !== "string") return [];
    return dictOf({ [name]: typeof given === "string" ? given : writeJson(given) });
  });
  return calls.length > 0 ? calls : text;
}

/** The text of calls, as a model would write it. */
export function writeCalls(calls: readonly Call[], mode: Mode): string {
  if (mode === "tool") return calls.map((call) => taggedCall(call.name, writeJson(call.arguments))).join("\n");
  const written = calls.map(({ name, arguments: given }) => {
    const pairs = given instanceof Map ? Array.from(given as Dict, ([key, item]) => `${key}=${writePython(item)}`) : [];
    return `${name}(${pairs.join(", ")})`;
  });
  return `[${written.join(", ")}]`;
}
