import type { Agent } from "../agents/agent.js";
import type { Problem } from "../data/problem.js";
import { renderTemplate } from "../data/prompt.js";
import type { Message, ToolSpec } from "../engine/text/message.js";
import type { Grader } from "../scoring/grade.js";
import type { Sample } from "./sample.js";

/** A kind of problem: how it is put to the model, and how a reply is judged. */
export interface Task extends Grader {
  /** Its name in the table of tasks. */
  kind: string;
  /** Tools that a single reply is offered. Its calls are not run: they stay in its text, as `<tool_call>` blocks. */
  offered?(problem: Problem): ToolSpec[] | undefined;
  /** Its own fields of an evaluation's summary. There is a sample for each of `problems`, in order. */
  summarize?(samples: readonly Sample[], problems: readonly Problem[]): object;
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
    const { history = [], since = [] } = problem;
    const turns: Message[] = [...history, { role: "user", content: renderTemplate(template, problem) }, ...since];
    return content && turns[0]!.role !== "system" ? [{ role: "system", content }, ...turns] : turns;
  };
}

/** The start and the end of a long answer, in quotes. */
export function quoteAnswer(answer: string): string {
  return JSON.stringify(answer.length > 60 ? `${answer.slice(0, 20)}…${answer.slice(-40)}` : answer);
}
