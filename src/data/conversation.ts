/** Cuts a conversation into the problems that it poses. */
import { isToolTurn, type Message } from "../engine/text/message.js";
import { writeToolCalls } from "../engine/text/tool-calls.js";
import { parseJson } from "./json-value.js";
import { checkTeachable, type ReadMessages, readMessages, UnreadableMessage } from "./messages.js";
import type { Problem } from "./problem.js";
import { textOf, tidy, UnusableRow } from "./row.js";

/** Who writes the messages between the assistant's turns when the model is asked: the data, tools that run, or an environment. */
export type Player = "data" | "tools" | "environment";

export type Posed = Pick<Problem, "history" | "question" | "since" | "call" | "turns" | "unwanted"> & {
  /** The assistant's message that answers it. */
  reply: string | null;
};

/** `where` starts each error. */
export function listOf(value: unknown, where: string): unknown[] {
  const list = typeof value === "string" ? parseJson(value)?.value : value;
  if (Array.isArray(list)) return list;
  throw new UnusableRow(
    `${where} is not a JSON list. Write it as [{"role": "user", "content": "…"}, …], with double quotes.`,
  );
}

const TAGGED_RESULT = /\s*<tool_response>(.*?)<\/tool_response>\s*/gsy;

/** Some data sets put a tool's results in the tags that the template will put around them. */
function withoutResultTags(message: Message): Message[] {
  const tagged = message.role === "tool" ? [...message.content.matchAll(TAGGED_RESULT)] : [];
  const isWhole = tagged.length > 0 && tagged.map(([text]) => text).join("") === message.content;
  return isWhole ? tagged.map(([, result]) => ({ ...message, content: result!.trim() })) : [message];
}

export function conversationOf(list: readonly unknown[], where: string): ReadMessages {
  try {
    const read = readMessages(list);
    read.messages = read.messages.flatMap(withoutResultTags);
    checkTeachable(read);
    // A reply is trained without its outer blanks, so later turns see it that way too.
    for (const message of read.messages) if (message.role === "assistant") message.content = tidy(message.content);
    if (read.messages.some(({ role }) => role === "user")) return read;
    throw new UnusableRow(`${where} asks nothing. Give it a user message.`);
  } catch (error) {
    if (!(error instanceof UnreadableMessage)) throw error;
    throw new UnusableRow(`${where} cannot be read at message ${error.index + 1}. ${error.message}`);
  }
}

/** What stands before `end`, as the problem of the last user message there. */
function askedBefore(messages: readonly Message[], end: number): Posed {
  const at = messages.findLastIndex(({ role }, i) => role === "user" && i < end);
  const asked: Posed = { history: messages.slice(0, at), question: tidy(messages[at]!.content), reply: null };
  if (at + 1 < end) asked.since = messages.slice(at + 1, end);
  return asked;
}

/** The problem whose answer is the turns from `start` to `end`, which are played out. */
function episodeOf({ messages, unwanted }: ReadMessages, start: number, end: number, player: Player): Posed {
  const turns = messages.slice(start, end);
  const last = turns.at(-1)!;
  const isAnswered = player === "tools" && last.role === "assistant" && !isToolTurn(last) && !unwanted.has(last);
  const posed = { ...askedBefore(messages, start), reply: isAnswered ? textOf(last.content) : null };
  return isAnswered && turns.length === 1 ? posed : { ...posed, turns, ...(unwanted.size > 0 && { unwanted }) };
}

/**
 * One problem for each wanted turn of the assistant, in order. Where tools run, the turns up to the next user message
 * are one problem, and in an environment all are. A conversation that waits for a reply ends with a problem without one.
 */
export function problemsIn(conversation: ReadMessages, player: Player): Posed[] {
  const { messages, unwanted } = conversation;
  const isWanted = (message: Message) =>
    message.role === "assistant" && !unwanted.has(message) && (message.content !== "" || isToolTurn(message));
  const posed: Posed[] = [];
  const first = messages.findIndex(({ role }) => role === "user");
  for (let start = first + 1; start < messages.length; start++) {
    const turn = messages[start]!;
    if (player !== "data" && turn.role === "assistant") {
      const next = messages.findIndex(({ role }, i) => role === "user" && i > start);
      const end = player === "environment" || next < 0 ? messages.length : next;
      if (messages.slice(start, end).some(isWanted)) posed.push(episodeOf(conversation, start, end, player));
      if (end === messages.length) return posed;
      start = end;
    } else if (isWanted(turn)) {
      const reply = textOf(writeToolCalls(turn.content, turn.tool_calls ?? []));
      posed.push({ ...askedBefore(messages, start), reply, ...(turn.tool_calls && { call: turn }) });
    }
  }
  const last = messages.at(-1)!;
  const waits = last.role === "user" || (posed.length === 0 && !unwanted.has(last));
  return waits ? [...posed, askedBefore(messages, messages.length - Number(last.role === "assistant"))] : posed;
}
