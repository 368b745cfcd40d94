/** What the rewards need of a task. */
import type { Problem } from "../data/problem.js";
import { columnsFound } from "../data/row.js";
import type { Message } from "../engine/text/message.js";

/** What a task other than maths measures, each from 0 to 1. */
export type Metrics = Partial<
  Record<
    | "exact"
    | "f1"
    | "json"
    | "json_valid"
    | "json_schema"
    | "json_fields"
    | "json_inside"
    | "partial"
    | "lenient"
    | "answered",
    number
  >
>;

/** What is wrong with a reply, where a task can tell. */
export interface Failure {
  /** The name of the fault, by which failures are counted. */
  type: string;
  /** One sentence for people. It may quote the model. */
  message: string;
}

/** What a task makes of one completion. */
export interface Grade {
  /** The answer that the completion gives. In maths it must be marked as such. */
  answer: string | null;
  /** Whether that answer is right. Null where the problem has no reference to check it against. */
  correct: boolean | null;
  /** Outside maths. Empty where the problem has no reference. */
  metrics?: Metrics;
  /** In maths: the marked answer, or else the best guess at one. */
  lenientAnswer?: string | null;
  lenientCorrect?: boolean | null;
  /** In maths: how far the marked answer is from the reference. Null unless both are real numbers. */
  error?: { absolute: number; relative: number } | null;
  /** In maths: distinct steps of reasoning. */
  steps?: number;
  failure?: Failure;
}

export interface Grader {
  messages(problem: Problem): Message[];
  grade(problem: Problem, completion: string): Grade;
  /** Why replies to a problem cannot be marked right or wrong, or null if they can. */
  whyUngradable(problem: Problem): string | null;
}

export function whyNoAnswer(problem: Problem): string {
  return `it has no "answer" among ${columnsFound(problem)} (data.columns.answer names another column)`;
}
