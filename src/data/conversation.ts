/** Rows that hold chat messages. */
import { z } from "zod";
import { isToolTurn, type Message } from "../engine/text/message.js";
import { toolCall } from "../engine/text/tool-calls.js";
import { InputError } from "../support/errors.js";
import { parseJson } from "./json-value.js";

const call = z.object({ name: z.string(), arguments: z.unknown().optional() });
/** OpenAI's shape and that of `transformers`, with or without the `function` around a call. Parquet fills gaps with null. */
const message = z.object({
  role: z.enum(["system", "user", "assistant", "tool"]),
  content: z.string().nullish(),
  name: z.string().nullish(),
  tool_call_id: z.string().nullish(),
  tool_calls: z
    .array(z.object({ id: z.string().nullish() }).and(z.union([z.object({ function: call }), call])))
    .nullish(),
});

export interface Conversation {
  /** The messages before the question. */
  history: Message[];
  question: string;
  /** The assistant's last message, if the conversation ends with one that calls no tool. */
  reply?: string;
  /** All that follows the question, if that is more than one plain reply. */
  turns?: Message[];
}

/** The messages that a value is, or that it holds as JSON text. */
export function messageListIn(value: unknown): { role: unknown; content: unknown }[] | undefined {
  const list = typeof value === "string" && /^\s*\[\s*\{/.test(value) ? parseJson(value)?.value : value;
  const isMessage = (item: Message | null) => item?.role && ("content" in item || "tool_calls" in item);
  return Array.isArray(list) && list.length > 0 && list.every(isMessage) ? list : undefined;
}

/** Parquet's 64-bit integers are read as BigInts, which JSON lacks. */
export function plainJson(value: unknown): unknown {
  return JSON.parse(JSON.stringify(value ?? null, (_, item) => (typeof item === "bigint" ? Number(item) : item)));
}

function readMessage(item: unknown, refuse: (advice: string) => InputError): Message {
  const { data, error } = message.safeParse(item);
  if (error?.issues[0]?.path[0] === "tool_calls")
    throw refuse('Write each of its "tool_calls" as {"name": "…", "arguments": {…}}.');
  const calls = data?.role === "assistant" ? (data.tool_calls ?? []) : [];
  const content = data?.content ?? (calls.length > 0 ? "" : undefined);
  if (!data || content === undefined)
    throw refuse('Give it the "role" system, user, assistant or tool, and text as "content".');
  const { role, name, tool_call_id } = data;
  if (role === "tool") return { role, content, ...(name && { name }), ...(tool_call_id && { tool_call_id }) };
  if (calls.length === 0) return { role, content };
  const tool_calls = calls.map((each) => {
    const written = "function" in each ? each.function : each;
    const given = toolCall(written.name, plainJson(written.arguments), "");
    if (given.invalid) throw refuse(`Fix its tool call: ${given.invalid.reason}.`);
    return { ...(each.id && { id: each.id }), ...given };
  });
  return { role, content, tool_calls };
}

/**
 * Reads a list of messages, or its JSON text. `where` starts each error. The question is the last user message, or with
 * `isPlayed` the first, as an environment writes the others.
 */
export function conversationOf(value: unknown, where: string, isPlayed = false): Conversation {
  const list = typeof value === "string" ? parseJson(value)?.value : value;
  if (!Array.isArray(list)) {
    throw new InputError(`${where} is not a JSON list. Write it as [{"role": "user", "content": "…"}, …].`);
  }
  const refusal = (i: number) => (advice: string) =>
    new InputError(`${where} cannot be read at message ${i + 1}. ${advice}`);
  const messages = list.map((item, i) => readMessage(item, refusal(i)));
  const stray = messages.findIndex(({ role }, i) => role === "tool" && !(i > 0 && isToolTurn(messages[i - 1]!)));
  if (stray >= 0) throw refusal(stray)('A tool\'s result must follow an assistant message with "tool_calls".');

  const isUser = ({ role }: Message) => role === "user";
  const asked = isPlayed ? messages.findIndex(isUser) : messages.findLastIndex(isUser);
  const turns = messages.slice(asked + 1);
  const isPlain = turns.length <= 1 && !turns.some(isToolTurn);
  const isAnswered = (turns[0]?.role ?? "assistant") === "assistant" && (isPlain || isPlayed || isToolTurn(turns[0]!));
  if (asked < 0 || !isAnswered)
    throw new InputError(`${where} asks nothing. End it with a user message, or with one and the assistant's reply.`);
  const last = turns.at(-1);
  return {
    history: messages.slice(0, asked),
    question: messages[asked]!.content,
    reply: !isPlayed && last?.role === "assistant" && !isToolTurn(last) ? last.content : undefined,
    ...(last && (isPlayed || !isPlain) && { turns }),
  };
}
