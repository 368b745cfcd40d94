/** Recognises a reply of ours in the history that a client sends back, however the client has rewritten it. */
import { hash } from "node:crypto";
import type { ChatFormat, PromptOptions } from "../../engine/text/chat-format.js";
import type { Message } from "../../engine/text/message.js";
import { withoutThought, withThinking } from "../../engine/text/thinking.js";
import { isJsonObject, toolCall } from "../../engine/text/tool-calls.js";
import type { Said } from "./ask.js";

const sortedKeys = (_: string, value: unknown) =>
  isJsonObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;

export const digestOf = (value: unknown) => hash("sha256", JSON.stringify(value, sortedKeys), "hex");

/** A result that is JSON counts by its value. */
function resultIn(content: string): unknown {
  const { arguments: value, invalid } = toolCall("result", `{"value":${content}}`, "");
  return invalid ? content.trim() : value;
}

/** What a message says: not its thinking, the blanks around its text, the ids of calls or the spelling of their JSON. */
function gistOf({ role, content, tool_calls = [] }: Message): unknown {
  if (role !== "assistant") return [role, role === "tool" ? resultIn(content) : content.trim()];
  return [role, withoutThought(content), tool_calls.map((call) => [call.name, call.arguments, call.invalid?.text])];
}

/** The name of the conversation called `before`, with one more message. */
export const nameAfter = (before: string, message: Message) => digestOf([before, gistOf(message)]);

/** For each message, the name of the conversation up to it. Other tools, or another `caller`, make another conversation. */
export function namesOf(
  messages: readonly Message[],
  { tools = [], thinking = false }: PromptOptions,
  caller?: string,
): string[] {
  let name = digestOf([tools, thinking, ...(caller ? [caller] : [])]);
  return messages.map((message) => {
    name = nameAfter(name, message);
    return name;
  });
}

/** A reply as it stands in a history. */
export function messageOfReply({ thinking, text, calls }: Said): Message {
  const tool_calls = calls.map(({ id, name, arguments: given }) => ({ id, ...toolCall(name, given, given) }));
  const content = thinking ? withThinking(thinking, text) : text;
  return { role: "assistant", content, ...(calls.length > 0 && { tool_calls }) };
}

/** The ids of a prompt and of the reply that was sampled after it. */
export interface Exchanged {
  promptTokens: readonly number[];
  tokens: readonly number[];
}

/** Whether a conversation can go on from a reply's ids. After a stop string they spell more than the client was given. */
export function canGoOn(chat: ChatFormat, { tokens }: Exchanged, { finishReason }: Said): boolean {
  return finishReason === "length" || chat.stopTokens.includes(tokens.at(-1)!);
}

/** The prompt that goes on from the sampled ids with `later` messages. A reply that was cut off gets its end token. */
export function promptAfter(chat: ChatFormat, past: Exchanged, later: readonly Message[], options: PromptOptions) {
  const before = [...past.promptTokens, ...past.tokens];
  return [...before, ...chat.encodeFollowUp(later, options, before.at(-1))];
}
