/** Reads a judge's written reply, and says what is wrong with one that cannot be used. */
import type { z } from "zod";
import type { Reply } from "../../chat/chat-model.js";
import { parseJson } from "../../data/json-value.js";
import { oneLine } from "../../support/errors.js";
import { type Question, quoted, spoken, textsIn } from "./prompt.js";

/** Why there is no verdict. */
export interface JudgeError {
  /**
   * `token_limit`: the judge's reply was cut off before its verdict. `too_long`: the prompt does not fit the judge.
   * `request`: the call failed. `no_answer`: there was nothing to judge.
   */
  kind: "unreadable" | "empty" | "token_limit" | "too_long" | "request" | "no_answer";
  message: string;
}

export class NoVerdict extends Error {
  /** The model did answer, so there is nothing to wait for. */
  readonly retryAfter = 0;

  constructor(
    readonly kind: JudgeError["kind"],
    message: string,
  ) {
    super(message);
  }
}

/** What `work` gives, or why the judge gave nothing. */
export async function orError<T>(work: Promise<T>): Promise<T | { error: JudgeError }> {
  try {
    return await work;
  } catch (error) {
    if (!(error instanceof NoVerdict)) throw error;
    return { error: { kind: error.kind, message: error.message } };
  }
}

/** Models write LaTeX and line breaks into strings as they stand. */
function mended(json: string): string {
  return json.replace(/\\(["\\/nt]|u[\da-f]{4})?/gi, (all, known) => (known ? all : "\\\\")).replace(/[\n\r\t]/g, " ");
}

const squeezed = (text: string) => text.replace(/\s/g, "");

function isCopied(json: string, { material }: Question): boolean {
  const own = squeezed(json);
  return textsIn(Object.values(material)).some((text) => [text, quoted(text)].some((t) => squeezed(t).includes(own)));
}

/**
 * The one JSON object in a reply. Words or a fence may surround it. A second object makes the reply unreadable, as does
 * one that is copied from the text under judgement, or that gives a key twice where a quotation broke out of a string.
 */
export function readReply<T>(reply: Reply, schema: z.ZodType<T>, question: Question): T {
  const text = spoken(reply.text);
  const unreadable = (why: string) =>
    reply.finishReason === "length"
      ? new NoVerdict("token_limit", "the token limit cut the judge off before its verdict: raise its max_new_tokens")
      : text === ""
        ? new NoVerdict("empty", "the judge's reply was empty")
        : new NoVerdict("unreadable", `the judge's reply ${why}: ${JSON.stringify(oneLine(text).slice(0, 120))}`);
  const start = text.search(/\{\s*"/);
  const json = start < 0 ? "" : text.slice(start, text.lastIndexOf("}") + 1);
  const parsed = parseJson(json) ?? parseJson(mended(json));
  if (!parsed || reply.finishReason === "length") throw unreadable("is not one JSON object");
  if (isCopied(json, question)) throw unreadable("only repeats the text under judgement");
  const keys = (source: string) => source.match(/(?<!\\)"\s*:/g)?.length;
  if (keys(json) !== keys(JSON.stringify(parsed.value))) throw unreadable("gives a key twice");
  const result = schema.safeParse(parsed.value);
  if (!result.success) throw unreadable(`has no valid "${result.error.issues[0]!.path.join(".")}"`);
  return result.data;
}
