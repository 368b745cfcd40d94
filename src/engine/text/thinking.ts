/** A reply's thinking, and what it says after it. */

/** What follows the model's thinking. Thinking that is never closed hides the rest. */
export function withoutThinking(completion: string): string {
  return completion.split("</think>").at(-1)!.split("<think>", 1)[0]!;
}

/** The trimmed text. Only thinking that comes first is set aside. With `thinking` on, the prompt may have opened it. */
export function withoutThought(text: string, thinking = false): string {
  return text.replace(thinking ? /^.*?<\/think>|^\s*<think>.*/s : /^\s*<think>(?:.*?<\/think>|.*)/s, "").trim();
}
