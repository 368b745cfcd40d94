import { withoutThinking } from "../data/answer.js";
import type { PromptSettings } from "../data/prompt.js";
import { messagesWith, type Task, whyNoAnswer } from "./task.js";

export interface TextOptions {
  /** True by default. */
  caseSensitive?: boolean;
}

/** Problems whose answer is a text. A reply is right if all of it, thinking and outer blanks aside, is that text. */
export function textTask(prompt: PromptSettings, { caseSensitive = true }: TextOptions = {}): Task {
  const plain = (text: string) => (caseSensitive ? text : text.toLowerCase()).replaceAll("\r\n", "\n").normalize();
  return {
    kind: "text",
    messages: messagesWith(prompt),

    grade({ answer: reference }, completion) {
      const reply = withoutThinking(completion).trim();
      const answer = reply || null;
      if (reference === null) return { answer, correct: null, metrics: {} };
      const correct = plain(reply) === plain(reference);
      return { answer, correct, metrics: { exact: Number(correct) } };
    },

    whyUngradable: (problem) => (problem.answer === null ? whyNoAnswer(problem) : null),
  };
}
