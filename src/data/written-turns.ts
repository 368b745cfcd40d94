/** Conversations that are written as one text: with "Human:" and "Assistant:", as in Anthropic's data, or in ChatML. */
import type { Message } from "../engine/text/message.js";
import { roleOf } from "./messages.js";
import { tidy } from "./row.js";

const CHATML = /<\|im_start\|>(system|user|assistant)/;
const CHATML_END = /<\|im_end\|>\s*$/;
const AFTER_BLANK_LINE = /(?:^|\n\n)(System|Human|User|Assistant):/;
const AT_LINE_START = /^(System|Human|User|Assistant):/m;

/** Where turns have blank lines between them, a name at the start of any other line is part of a turn. */
function markerOf(text: string): RegExp {
  if (text.startsWith("<|im_start|>")) return CHATML;
  return text.includes("\n\nAssistant:") ? AFTER_BLANK_LINE : AT_LINE_START;
}

/** The turns of a text that begins with a speaker's mark. Those of one speaker in a row are joined. */
export function writtenTurns(written: string): Message[] | undefined {
  const text = tidy(written);
  const [before, ...parts] = text.split(markerOf(text));
  if (before !== "" || parts.length === 0) return undefined;
  const turns: Message[] = [];
  for (let i = 0; i < parts.length; i += 2) {
    const [role, content] = [roleOf({ role: parts[i] })!, parts[i + 1]!.replace(CHATML_END, "").trim()];
    const last = turns.at(-1);
    if (last?.role === role) last.content = `${last.content}\n\n${content}`.trim();
    else turns.push({ role, content });
  }
  return turns;
}

/** The same, if someone else begins and the assistant has a turn, which may be empty. */
export function writtenConversation(text: string): Message[] | undefined {
  const turns = writtenTurns(text);
  return turns && turns.findIndex(({ role }) => role === "assistant") > 0 ? turns : undefined;
}
