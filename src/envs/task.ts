import type { Problem } from "../data/problem.js";
import type { Message } from "../model/text/chat-format.js";

/** What a task makes of one completion. */
export interface Grade {
  /** The answer that the completion marks as such. */
  answer: string | null;
  /** Whether that answer is right. Null where the problem has no reference to check it against. */
  correct: boolean | null;
  /** The marked answer, or else the best guess at one. */
  lenientAnswer: string | null;
  lenientCorrect: boolean | null;
  /** How far the marked answer is from the reference. Null unless both are numbers. */
  error: { absolute: number; relative: number } | null;
  /** Distinct steps of reasoning. */
  steps: number;
}

/** A kind of problem: how it is put to the model, and how a reply is judged. */
export interface Task {
  messages(problem: Problem): Message[];
  grade(problem: Problem, completion: string): Grade;
  /** Why replies to a problem cannot be marked right or wrong, or null if they can. */
  whyUngradable(problem: Problem): string | null;
}
