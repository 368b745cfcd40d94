import type { PromptSettings } from "../../data/prompt.js";
import { withoutThought } from "../../engine/text/thinking.js";
import { whyNoAnswer } from "../../scoring/grade.js";
import { type ExactOptions, exactMatch } from "../../scoring/metrics/exact.js";
import { tokenF1 } from "../../scoring/metrics/f1.js";
import { messagesWith, type Task } from "../task.js";

export type TextOptions = ExactOptions;

/** Problems whose answer is a text. A reply is right if all of it, thinking and outer blanks aside, is that text. */
export function textTask(prompt: PromptSettings, options: TextOptions = {}): Task {
  return {
    kind: "text",
    messages: messagesWith(prompt),

    grade(problem, completion) {
      const reply = withoutThought(completion, prompt.thinking);
      const answer = reply || null;
      if (problem.answer === null) return { answer, correct: null, metrics: {} };
      const reference = withoutThought(problem.answer, prompt.thinking);
      const correct = exactMatch(reply, reference, options);
      return { answer, correct, metrics: { exact: Number(correct), f1: correct ? 1 : tokenF1(reply, reference) } };
    },

    whyUngradable: (problem) => (problem.answer === null ? whyNoAnswer(problem) : null),
  };
}
