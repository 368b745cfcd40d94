/** BFCL's checker for its Python categories. Verdicts and error types are the official ones, oddities included. */
import type { Failure } from "../../scoring/grade.js";
import type { Call, Entry, ExpectedCall, Parameter } from "./entry.js";
import { type Dict, isEqual, Tuple, typeOf, type Value, writePython } from "./values.js";

const MOST_QUOTED = 120;

function quote(value: Value): string {
  const text = writePython(value);
  return text.length > MOST_QUOTED ? `${text.slice(0, MOST_QUOTED)}…` : text;
}

function normalised(value: Value): Value {
  if (typeof value !== "string") return value;
  return value
    .replace(/[ ,./\-_*^]/g, "")
    .toLowerCase()
    .replaceAll("'", '"');
}

const isAmong = (value: Value, accepted: readonly Value[]) => accepted.some((each) => isEqual(value, each));
const isNearlyAmong = (value: Value, accepted: readonly Value[]) =>
  isAmong(normalised(value), accepted.map(normalised));

/** An accepted value as the list that it is compared as. So an empty list passes where `""` is accepted. */
function listOf(accepted: Value): Value[] {
  return typeof accepted === "string" ? [...accepted] : Array.isArray(accepted) ? accepted : [accepted];
}

/** The type of the first accepted value. Where it is not the schema's, the answer may be a variable's name. */
function answerType(accepted: readonly Value[]): string | undefined {
  const first = accepted.find((value) => value !== "");
  return first === undefined ? undefined : typeOf(first);
}

function typeFault(value: Value, accepted: readonly Value[], { type, itemType }: Parameter): string | undefined {
  const isAsAnswered = typeOf(value) === answerType(accepted);
  if (typeOf(value) !== type) return isAsAnswered ? undefined : "type_error:simple";
  if (itemType === undefined) return undefined;
  const fitsItems = (list: Value) =>
    !Array.isArray(list) || (value as Value[]).every((item) => [itemType, answerType(list)].includes(typeOf(item)));
  if (accepted.some(fitsItems)) return undefined;
  return isAsAnswered ? "type_error:nested" : "type_error:simple";
}

/** No fault if one of the options has none, and otherwise that of the last. */
function lastFault(faults: readonly (string | undefined)[], ofNone: string): string | undefined {
  return faults.includes(undefined) ? undefined : (faults.at(-1) ?? ofNone);
}

/** `accepted` maps each key to its own accepted values. */
function dictFault(value: Value, accepted: Value): string | undefined {
  if (!(value instanceof Map && accepted instanceof Map)) return "dict_checker:unclear";
  const isOptional = (options: Value) => typeof options === "string" || listOf(options).includes("");
  if ([...accepted].some(([key, options]) => !value.has(key) && !isOptional(options))) return "value_error:dict_key";
  for (const [key, item] of value) {
    if (!accepted.has(key)) return "value_error:dict_key";
    if (!isNearlyAmong(item, listOf(accepted.get(key)!))) return "value_error:dict_value";
  }
  return undefined;
}

function dictListFault(list: readonly Value[], accepted: readonly Value[]): string | undefined {
  if (list.length !== accepted.length) return "value_error:list_dict_count";
  return list.map((item, i) => dictFault(item, accepted[i]!)).find(Boolean);
}

function valueFault(value: Value, accepted: readonly Value[], { type, itemType }: Parameter): string | undefined {
  const isVariable = (answerType(accepted) ?? type) !== type;
  if (isVariable || !["dict", "str", "list"].includes(type))
    return isAmong(value, accepted) ? undefined : "value_error:others";
  if (type === "str") return isNearlyAmong(value, accepted) ? undefined : "value_error:string";
  if (type === "dict") {
    const faults = accepted.filter((each) => each !== "").map((each) => dictFault(value, each));
    return lastFault(faults, "dict_checker:unclear");
  }
  const lists = accepted.map(listOf);
  if (itemType === "dict") {
    const faults = lists.map((each) => dictListFault(value as Value[], each));
    return lastFault(faults, "list_dict_checker:unclear");
  }
  const options = lists.map((each) => each.map(normalised));
  return isAmong((value as Value[]).map(normalised), options) ? undefined : "value_error:list/tuple";
}

function argumentFailure(key: Value, given: Value, expected: ExpectedCall): Failure | undefined {
  const [parameter, accepted] = [expected.parameters.get(key), expected.accepted.get(key)];
  if (!parameter || !accepted)
    return { type: "simple_function_checker:unexpected_param", message: `${quote(key)} is not expected.` };
  let value = given;
  if (parameter.isTuple && given instanceof Tuple) value = [...given.items];
  if (parameter.type === "float" && typeof given === "bigint") value = Number(given);
  const said = () => `${quote(key)} is ${quote(given)}`;
  const wrongType = typeFault(value, accepted, parameter);
  if (wrongType) {
    const wanted = [parameter.type, parameter.itemType].filter(Boolean).join(" of ");
    return { type: wrongType, message: `${said()}, and its type must be ${wanted}.` };
  }
  const type = valueFault(value, accepted, parameter);
  return type === undefined ? undefined : { type, message: `${said()}, and not one of ${quote(accepted)}.` };
}

function callFailure(call: Call, expected: ExpectedCall): Failure | undefined {
  const failure = (fault: string, message: string) => ({ type: `simple_function_checker:${fault}`, message });
  if (call.name !== expected.name)
    return failure("wrong_func_name", `It calls ${quote(call.name)}, and not ${quote(expected.name)}.`);
  const given = call.arguments as Dict;
  const missing = expected.required.find((key) => !given.has(key));
  if (missing !== undefined) return failure("missing_required", `The required ${quote(missing)} is missing.`);
  for (const [key, value] of given) {
    const found = argumentFailure(key, value, expected);
    if (found) return found;
  }
  const omitted = [...expected.accepted].find(([key, values]) => !given.has(key) && !values.includes(""));
  return omitted && failure("missing_optional", `${quote(omitted[0])} is missing, which the question needs.`);
}

/** Each expected call in turn takes the first call that fits it, even one that a later one needs. */
function unorderedFailure(calls: readonly Call[], expected: readonly ExpectedCall[]): Failure | undefined {
  const left = [...calls];
  for (const [i, each] of expected.entries()) {
    const found = left.findIndex((call) => !callFailure(call, each));
    if (found < 0) {
      const nearest = left.find(({ name }) => name === each.name) ?? left[0]!;
      return {
        type: "parallel_function_checker_no_order:cannot_find_match",
        message: `No call fits expected call ${i + 1}. ${callFailure(nearest, each)!.message}`,
      };
    }
    left.splice(found, 1);
  }
  return undefined;
}

const CHECKERS = {
  simple_python: "simple_function_checker",
  multiple: "multiple_function_checker",
  parallel: "parallel_function_checker_no_order",
  parallel_multiple: "parallel_function_checker_no_order",
};

/** What is wrong with the calls, or undefined if they are right. A text in their place says why none can be read. */
export function failureOf({ category, expected }: Entry, calls: readonly Call[] | string): Failure | undefined {
  const areCalls = typeof calls !== "string" && calls.every((call) => call.arguments instanceof Map);
  if (category === "irrelevance") {
    if (!areCalls || calls.length === 0) return undefined;
    return { type: "irrelevance_error:decoder_success", message: "It makes a call, and no function fits." };
  }
  if (typeof calls === "string")
    return { type: "ast_decoder:decoder_failed", message: `Its calls cannot be read: ${calls}.` };
  if (!areCalls)
    return { type: "ast_decoder:decoder_wrong_output_format", message: "A call's arguments are not an object." };
  if (calls.length !== expected.length) {
    const message = `The number of calls is ${calls.length}, and must be ${expected.length}.`;
    return { type: `${CHECKERS[category]}:wrong_count`, message };
  }
  return category.startsWith("parallel") ? unorderedFailure(calls, expected) : callFailure(calls[0]!, expected[0]!);
}
