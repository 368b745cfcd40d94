import { parseJson } from "../../data/json-value.js";
import type { PromptSettings } from "../../data/prompt.js";
import { whyNoAnswer } from "../../scoring/grade.js";
import { sum } from "../../support/numbers.js";
import { quoteAnswer, type Task } from "../task.js";
import { type TextOptions, textTask } from "../text/task.js";
import type { SchemaCheck } from "./schema.js";

export interface JsonOptions extends TextOptions {
  /** Without one, a reply fits if it has the reference's type and keys. */
  schema?: SchemaCheck;
}

function typeOf(value: unknown): string {
  if (value === null) return "null";
  return Array.isArray(value) ? "array" : typeof value;
}

const keysOf = (value: unknown) => (typeof value === "object" && value !== null ? Object.keys(value) : []);

const isEmpty = (value: unknown) =>
  value === null || value === "" || (typeof value === "object" && keysOf(value).length === 0);

interface Tally {
  right: number;
  wrong: number;
  /** Whether a field that the reference leaves empty is left out. */
  lacksEmpty: boolean;
}

/**
 * Counts the reference's innermost values that `given` has in the same place. An empty one, such as null, earns nothing,
 * or a reply of nulls would score well. Each key or item that the reference lacks is one more wrong field, so listing
 * guesses does not pay.
 */
function tally(reference: unknown, given: unknown): Tally {
  const keys = keysOf(reference);
  const isAlike = typeOf(reference) === typeOf(given);
  const own = new Set(isAlike ? keysOf(given) : []);
  if (keys.length === 0) {
    const plain = (value: unknown) => (typeof value === "string" ? value.normalize() : value);
    const isSame = isAlike && (typeof reference === "object" ? own.size === 0 : plain(reference) === plain(given));
    const lacksEmpty = isEmpty(reference) && given === undefined;
    const wrong = isSame || lacksEmpty ? 0 : Math.max(1, own.size);
    return { right: Number(isSame && !isEmpty(reference)), wrong, lacksEmpty };
  }
  const parts = keys.map((key) =>
    tally(Reflect.get(reference as object, key), own.has(key) ? Reflect.get(given as object, key) : undefined),
  );
  const extra = own.size - keys.filter((key) => own.has(key)).length;
  return {
    right: sum(parts.map(({ right }) => right)),
    wrong: sum(parts.map(({ wrong }) => wrong)) + extra,
    lacksEmpty: parts.some(({ lacksEmpty }) => lacksEmpty),
  };
}

/** The share of right fields. The empty fields that are left out count as one wrong field in all. */
function rightShare(reference: unknown, given: unknown): number {
  const { right, wrong, lacksEmpty } = tally(reference, given);
  const all = right + wrong + Number(lacksEmpty);
  return all === 0 ? 1 : right / all;
}

/** Whether an object in valid JSON has a key twice. Readers differ on which of its values counts. */
function repeatsKey(json: string): boolean {
  const open: Set<string>[] = [];
  for (const [token, text, colon] of json.matchAll(/("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}]/g)) {
    if (token === "{") open.push(new Set());
    else if (token === "}") open.pop();
    else if (colon && open.at(-1)!.size === open.at(-1)!.add(JSON.parse(text!)).size) return true;
  }
  return false;
}

/** The value of valid JSON, with whole numbers too long for a double kept as marked text, so that every digit counts. */
function exactValue(json: string): unknown {
  const tokens = /"[^"\\]*(?:\\.[^"\\]*)*"|[-\d][-+.\deE]*/g;
  return JSON.parse(json.replace(tokens, (token) => (/^-?\d{16,}$/.test(token) ? `"\\u0000${token}"` : token)));
}

function hasShapeOf(reference: unknown, given: unknown): boolean {
  const shape = (value: unknown) => JSON.stringify([typeOf(value), Array.isArray(value) || keysOf(value).sort()]);
  return shape(reference) === shape(given);
}

/** What a fence holds, or else from the first opening bracket to the last closing one. A reply with two candidates thus has no JSON. */
function bracketed(reply: string, reference: unknown): string {
  const fenced = /^```\w*\n(.*)```$/s.exec(reply)?.[1]?.trim();
  if (fenced && parseJson(fenced)) return fenced;
  const [open, close] = Array.isArray(reference) ? "[]" : "{}";
  return reply.includes(open!) ? reply.slice(reply.indexOf(open!), reply.lastIndexOf(close!) + 1) : "";
}

/**
 * Problems whose answer is a JSON value. The score is a tenth for a reply that is JSON and nothing else, a tenth for
 * fitting the schema, and the rest for the share of right fields, so that an empty shell earns little. JSON inside a
 * fence or prose loses the first part only. JSON with a key twice is not valid. A reply is right if it earns all three.
 */
export function jsonTask(prompt: PromptSettings, { schema, ...options }: JsonOptions = {}): Task {
  const text = textTask(prompt, options);
  return {
    kind: "json",
    messages: text.messages,

    grade(problem, completion) {
      const asText = text.grade(problem, completion);
      const reply = asText.answer ?? "";
      const reference = parseJson(problem.answer ?? "");
      const whole = parseJson(reply);
      const json = whole ? reply : bracketed(reply, reference?.value);
      const parsed = whole ?? parseJson(json);
      const given = parsed && !repeatsKey(json) ? parsed : undefined;
      const answer = given ? json : null;
      if (!reference) return { answer, correct: null, metrics: {} };

      const valid = Number(whole !== undefined && given !== undefined);
      const fits = Number(
        given !== undefined && (schema ? schema(given.value) === null : hasShapeOf(reference.value, given.value)),
      );
      const fields = rightShare(exactValue(problem.answer!), given && exactValue(json));
      const score = (valid + fits + 8 * fields) / 10;
      const metrics = { json: score, json_valid: valid, json_schema: fits, json_fields: fields };
      const json_inside = Number(fits === 1 && fields === 1);
      return { answer, correct: score === 1, metrics: { ...metrics, exact: asText.metrics!.exact, json_inside } };
    },

    whyUngradable(problem) {
      if (problem.answer === null) return whyNoAnswer(problem);
      const reference = parseJson(problem.answer);
      if (!reference) return `its answer ${quoteAnswer(problem.answer)} is not JSON`;
      const misfit = schema?.(reference.value);
      return misfit ? `its answer does not fit the json reward's schema (${misfit})` : null;
    },
  };
}
