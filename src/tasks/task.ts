import type { Agent } from "../agents/agent.js";
import type { Problem } from "../data/problem.js";
import { renderTemplate } from "../data/prompt.js";
import { columnsFound } from "../data/row.js";
import type { Message, ToolSpec } from "../engine/text/message.js";
import type { KeywordCoverage } from "../scoring/metrics/keywords.js";

/** What a task other than maths measures, each from 0 to 1. */
export type Metrics = Partial<
  Record<"exact" | "f1" | "json" | "json_valid" | "json_schema" | "json_fields" | "partial" | "answered", number>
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
  /** In maths: how far the marked answer is from the reference. Null unless both are numbers. */
  error?: { absolute: number; relative: number } | null;
  /** In maths: distinct steps of reasoning. */
  steps?: number;
  failure?: Failure;
  /** With the `keywords` or `length` reward: the completion without its thinking. */
  said?: string;
  /** With the `keywords` reward. */
  keywords?: KeywordCoverage;
}

/** A kind of problem: how it is put to the model, and how a reply is judged. */
export interface Task {
  /** Its name in the table of tasks. */
  kind: string;
  messages(problem: Problem): Message[];
  grade(problem: Problem, completion: string): Grade;
  /** Why replies to a problem cannot be marked right or wrong, or null if they can. */
  whyUngradable(problem: Problem): string | null;
  /** Tools that a single reply is offered. Its calls are not run: they stay in its text, as `<tool_call>` blocks. */
  offered?(problem: Problem): ToolSpec[];
  /** Present if its episodes have tools or an environment. */
  agent?: Agent;
}

/** A task's `messages`. `usualSystem` stands in for a `system` of "auto", and a row's own system message for both. */
export function messagesWith(
  { system, template }: { system: string | null; template: string },
  usualSystem: string | null = null,
): Task["messages"] {
  const content = system === "auto" ? usualSystem : system;
  return (problem) => {
    const turns: Message[] = [...(problem.history ?? []), { role: "user", content: renderTemplate(template, problem) }];
    return content && turns[0]!.role !== "system" ? [{ role: "system", content }, ...turns] : turns;
  };
}

export function whyNoAnswer(problem: Problem): string {
  return `it has no "answer" among ${columnsFound(problem)} (data.columns.answer names another column)`;
}

/** The start and the end of a long answer, in quotes. */
export function quoteAnswer(answer: string): string {
  return JSON.stringify(answer.length > 60 ? `${answer.slice(0, 20)}…${answer.slice(-40)}` : answer);
}
