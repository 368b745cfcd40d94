/** Rows that hold chat messages. */
import { z } from "zod";
import type { Message } from "../model/text/chat-format.js";
import { InputError } from "../support/errors.js";
import { parseJson } from "./json-value.js";

const message = z.object({ role: z.enum(["system", "user", "assistant"]), content: z.string() });

export interface Conversation {
  /** The messages before the question. */
  history: Message[];
  /** The last user message. */
  question: string;
  /** The assistant's message after it, if there is one. */
  reply?: string;
}

/** The messages that a value is, or that it holds as JSON text. */
export function messageListIn(value: unknown): { role: unknown; content: unknown }[] | undefined {
  const list = typeof value === "string" && /^\s*\[\s*\{/.test(value) ? parseJson(value)?.value : value;
  return Array.isArray(list) && list.length > 0 && list.every((item) => item?.role && "content" in item)
    ? list
    : undefined;
}

/** Reads a list of messages, or its JSON text. `where` starts each error. */
export function conversationOf(value: unknown, where: string): Conversation {
  const list = typeof value === "string" ? parseJson(value)?.value : value;
  if (!Array.isArray(list)) {
    throw new InputError(`${where} is not a JSON list. Write it as [{"role": "user", "content": "…"}, …].`);
  }
  const messages = list.map((item, i) => {
    if (item?.tool_calls?.length > 0)
      throw new InputError(`${where} has tool calls at message ${i + 1}, which are not supported. Remove the row.`);
    const { data } = message.safeParse(item);
    if (data) return data;
    throw new InputError(
      `${where} cannot be read at message ${i + 1}. Give it the "role" system, user or assistant, and text as "content".`,
    );
  });
  const reply = messages.at(-1)?.role === "assistant" ? messages.pop()!.content : undefined;
  const last = messages.pop();
  if (last?.role === "user") return { history: messages, question: last.content, reply };
  throw new InputError(`${where} asks nothing. End it with a user message, or with one and the assistant's reply.`);
}
