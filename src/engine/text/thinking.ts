/** A reply's thinking, and what it says after it. */

/** What follows the model's thinking. Thinking that is never closed hides the rest. */
export function withoutThinking(completion: string): string {
  return completion.split("</think>").at(-1)!.split("<think>", 1)[0]!;
}

/** The trimmed text. Only thinking that comes first is set aside. With `thinking` on, the prompt may have opened it. */
export function withoutThought(text: string, thinking = false): string {
  return text.replace(thinking ? /^.*?<\/think>|^\s*<think>.*/s : /^\s*<think>(?:.*?<\/think>|.*)/s, "").trim();
}

export const THINKING_TAGS = ["<think>", "</think>"];

/** The tags of a family that has its own. Its replies are shown with the usual ones, so no reader of them knows the family. */
export interface OwnTags {
  /** The two tokens. */
  tags: readonly [string, string];
  /** A word that follows the first, as a token of its own. */
  label: string;
}

/** Gemma 4's, and Mistral's. */
export const OWN_TAGS: readonly OwnTags[] = [
  { tags: ["<|channel>", "<channel|>"], label: "thought" },
  { tags: ["[THINK]", "[/THINK]"], label: "" },
];

export function inUsualTags(text: string, own: OwnTags | undefined): string {
  if (!own) return text;
  const [open, close] = own.tags;
  return text
    .replaceAll(open + own.label, "<think>")
    .replaceAll(open, "<think>")
    .replaceAll(close, "</think>");
}

export function inOwnTags(text: string, own: OwnTags | undefined): string {
  return own ? text.replace("<think>", own.tags[0] + own.label).replace(/<\/think>\s*/, own.tags[1]) : text;
}

/** What ends thinking that a prompt has opened, with nothing in it. */
export const NO_THOUGHT = "\n</think>\n\n";

/** The tag with which a rendered prompt opens the reply's thinking, and the blanks after it. Empty if it does not. */
export function openingOf(prompt: string): string {
  return /<think>\s*$/.exec(prompt.slice(-32))?.[0] ?? "";
}

/** A reply with thinking that came apart from it, in the form in which models write the two. */
export function withThinking(thinking: string, said: string): string {
  return `<think>\n${thinking.trim()}\n</think>\n\n${said}`;
}

/** Splits off the thinking that a reply begins with. `block` has its tags and the blanks after them. */
export function splitThinking(reply: string): { block: string; thinking: string; said: string; isEmpty: boolean } {
  const [block = "", thinking = ""] = /^\s*<think>(.*?)<\/think>\s*/s.exec(reply) ?? [];
  return { block, thinking: thinking.trim(), said: reply.slice(block.length), isEmpty: thinking.trim() === "" };
}

/** The reply of a model whose prompt is not known. If it closes thinking that it did not open, that prompt did. */
export function withOpeningTag(reply: string): string {
  const close = reply.indexOf("</think>");
  return close >= 0 && !reply.slice(0, close).includes("<think>") ? `<think>${reply}` : reply;
}
