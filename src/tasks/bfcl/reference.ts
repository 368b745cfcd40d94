/** Writes a right reply from the accepted values, for SFT. */
import type { Entry, ExpectedCall } from "./entry.js";
import { apiName } from "./entry.js";
import { resultOf, verdictOn, writeCalls } from "./results.js";
import type { Protocol } from "./settings.js";
import type { Dict, Value } from "./values.js";

const NO_CALL = "None of the functions can do that.";

/** The first accepted value of each key. One that may be left out is, unless it is `required`. */
function choose(accepted: Iterable<[Value, Value]>, required: readonly Value[], each: (value: Value) => Value): Dict {
  const chosen: Dict = new Map();
  for (const [key, options] of accepted) {
    const values = Array.isArray(options) ? options : [options];
    const isNeeded = required.includes(key) || !values.includes("");
    if (isNeeded) chosen.set(key, each(values.find((value) => value !== "") ?? values[0] ?? null));
  }
  return chosen;
}

/** A dict lists the accepted values of its keys, also as an item of a list. What is deeper stands for itself. */
function plainValue(value: Value): Value {
  const plainDict = (item: Value) => (item instanceof Map ? choose(item, [], (inner) => inner) : item);
  return Array.isArray(value) ? value.map(plainDict) : plainDict(value);
}

function callFor({ name, accepted, required }: ExpectedCall, { tool_form }: Protocol) {
  return { name: tool_form === "openai" ? apiName(name) : name, arguments: choose(accepted, required, plainValue) };
}

/** Null if the checker would not pass it, as where a parameter's name is one of Python's keywords. */
export function referenceReply(entry: Entry, protocol: Protocol): string | null {
  const calls = entry.expected.map((expected) => callFor(expected, protocol));
  const reply = calls.length === 0 ? NO_CALL : writeCalls(calls, protocol.mode);
  return verdictOn(entry, resultOf(reply, protocol), protocol).failure ? null : reply;
}
