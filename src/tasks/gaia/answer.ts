/** The line with which a reply to a GAIA question ends. */
import { withoutThinking } from "../../engine/text/thinking.js";

/** Models also write it in bold, in lower case, or with a Chinese colon. */
export const ANSWER_MARKER = /final answer[*_ ]{0,3}[:：]/i;

/** Markdown or brackets around the whole answer, and the end of bold text that began before the marker. */
const WRAPPERS = [/^\*\*(.*)\*\*\.?$/, /^([^*]*)\*\*\.?$/, /^`([^`]*)`\.?$/, /^\[([^[\]]*)\]\.?$/];

export const markedAnswer = (answer: string) => `FINAL ANSWER: ${answer}`;

/** The first line of text after the last marker outside the model's thinking. Null if there is none. */
export function gaiaAnswer(completion: string): string | null {
  const parts = withoutThinking(completion).split(ANSWER_MARKER);
  if (parts.length === 1) return null;
  const rest = parts.at(-1)!.replace(/^(?:\*\*?|__)(?=\s)/, "");
  const line = rest.trim().split(/[\r\n]/, 1)[0]!;
  return WRAPPERS.reduce((text, wrapper) => text.replace(wrapper, "$1").trim(), line.trim()) || null;
}
