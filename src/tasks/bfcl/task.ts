/** Function calling, as BFCL asks for it and judges it. The functions are never run. */

import type { PromptSettings } from "../../data/prompt.js";
import type { Message, ToolSpec } from "../../engine/text/message.js";
import { isJsonObject } from "../../engine/text/tool-calls.js";
import { messagesWith, type Task } from "../task.js";
import { apiName, type Entry, entryOf } from "./entry.js";
import { resultOf, verdictOn, writeCalls } from "./results.js";
import type { Protocol } from "./settings.js";
import { bfclScores } from "./summary.js";
import { type Dict, plainOf, writeIndentedJson } from "./values.js";

const FUNCTIONS = "{{functions}}";
const INSTRUCTIONS =
  "Answer the user by calling one or more of the functions below. Reply with nothing but a Python list of calls with " +
  "named arguments: [name(parameter=value, parameter=value), name(parameter=value)]. If no function fits, or a " +
  `required value is not given, say so in words.\n\nThe functions, as JSON:\n${FUNCTIONS}`;

/** BFCL adds these two to descriptions, so they are part of what its scores measure. */
const LANGUAGE_HINT = " Note that the provided function is in Python 3 syntax.";
const FLOAT_HINT = " This is a float type value.";

const SCHEMA_TYPES: Record<string, string> = { dict: "object", float: "number", tuple: "array", any: "string" };

function described({ functions }: Entry): Dict[] {
  return functions.map((each) => new Map(each).set("description", `${each.get("description") ?? ""}${LANGUAGE_HINT}`));
}

/** BFCL's description of a value as JSON Schema. */
function jsonSchema(schema: unknown, isItem = false): unknown {
  if (!isJsonObject(schema)) return schema;
  const { type, description = "", items, properties } = schema;
  return {
    ...schema,
    ...(typeof type === "string" && Object.hasOwn(SCHEMA_TYPES, type) && { type: SCHEMA_TYPES[type] }),
    ...(type === "float" && !isItem && { description: `${description}${FLOAT_HINT}`, format: "float" }),
    ...(items !== undefined && { items: jsonSchema(items, true) }),
    ...(isJsonObject(properties) && {
      properties: Object.fromEntries(Object.entries(properties).map(([name, inner]) => [name, jsonSchema(inner)])),
    }),
  };
}

function toolsOf(entry: Entry, { tool_form }: Protocol): ToolSpec[] {
  return (plainOf(described(entry)) as ToolSpec[]).map(({ name, description, parameters }) =>
    tool_form === "bfcl"
      ? { name, description, parameters }
      : { name: apiName(name), description, parameters: jsonSchema(parameters) as ToolSpec["parameters"] },
  );
}

/** A system message with `{{functions}}` takes the place of our instructions. Any other follows them. */
function withInstructions(messages: Message[], entry: Entry): Message[] {
  const own = messages[0]!.role === "system" ? messages[0]!.content : undefined;
  const fill = (text: string) => text.split(FUNCTIONS).join(writeIndentedJson(described(entry)));
  const ours = fill(INSTRUCTIONS);
  if (own === undefined) return [{ role: "system", content: ours }, ...messages];
  // An export whose rows all had the same functions brings them in its system message.
  const content = own.includes(FUNCTIONS) || own.startsWith(ours) ? fill(own) : `${ours}\n\n${own}`;
  return [{ role: "system", content }, ...messages.slice(1)];
}

/** `stored` has the lines of official result files by their ids. Such a result is judged as it stands, in place of the completion. */
export function bfclTask(prompt: PromptSettings, protocol: Protocol, stored?: ReadonlyMap<string, Dict>): Task {
  const plain = messagesWith(prompt);
  const isPrompted = protocol.mode === "prompt";
  return {
    kind: "bfcl",
    messages: (problem) => (isPrompted ? withInstructions(plain(problem), entryOf(problem)) : plain(problem)),
    ...(!isPrompted && { offered: (problem) => toolsOf(entryOf(problem), protocol) }),

    grade(problem, completion) {
      const result = stored?.get(problem.id)?.get("result");
      const { calls, failure } = verdictOn(
        entryOf(problem),
        result === undefined ? resultOf(completion, protocol) : result,
        protocol,
      );
      return { answer: calls?.length ? writeCalls(calls, "prompt") : null, correct: !failure, metrics: {}, failure };
    },

    whyUngradable: () => null,
    summarize: (samples, problems) => ({ bfcl: bfclScores(samples, problems, protocol) }),
  };
}
