import type { PromptSettings } from "../data/prompt.js";
import { messagesWith, type Task, whyNoAnswer } from "./task.js";

export interface TextOptions {
  /** True by default. */
  caseSensitive?: boolean;
}

/** Problems whose answer is a text. A reply is right if all of it, thinking and outer blanks aside, is that text. */
export function textTask(prompt: PromptSettings, { caseSensitive = true }: TextOptions = {}): Task {
  const plain = (text: string) => (caseSensitive ? text : text.toLowerCase()).replaceAll("\r\n", "\n").normalize();
  // Only thinking that comes first is set aside. With thinking on, the prompt may have opened it already.
  const thought = prompt.thinking ? /^.*?<\/think>|^\s*<think>.*/s : /^\s*<think>(?:.*?<\/think>|.*)/s;
  const said = (text: string) => text.replace(thought, "").trim();
  return {
    kind: "text",
    messages: messagesWith(prompt),

    grade({ answer: reference }, completion) {
      const reply = said(completion);
      const answer = reply || null;
      if (reference === null) return { answer, correct: null, metrics: {} };
      const correct = plain(reply) === plain(said(reference));
      return { answer, correct, metrics: { exact: Number(correct) } };
    },

    whyUngradable: (problem) => (problem.answer === null ? whyNoAnswer(problem) : null),
  };
}
