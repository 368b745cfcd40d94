/** Lets any task ask for the turns of a log whose tools cannot be run. A call is right if it is the one that was logged. */
import { isDeepStrictEqual } from "node:util";
import { isRunnable } from "../data/row-tools.js";
import type { ToolCall, ToolSpec } from "../engine/text/message.js";
import { parseToolCalls, writeToolCalls } from "../engine/text/tool-calls.js";
import type { Task } from "./task.js";

/** In any order, as calls of one turn do not wait for each other. */
function areSame(made: readonly ToolCall[], logged: readonly ToolCall[]): boolean {
  const count = (calls: readonly ToolCall[], { name, arguments: given }: ToolCall) =>
    calls.filter((call) => !call.invalid && call.name === name && isDeepStrictEqual(call.arguments, given)).length;
  return made.length === logged.length && logged.every((call) => count(made, call) === count(logged, call));
}

export function withLoggedCalls(task: Task): Task {
  if (task.offered) return task;
  return {
    ...task,
    offered: ({ tools }) => (tools?.length && !tools.some(isRunnable) ? (tools as ToolSpec[]) : undefined),

    grade(problem, completion) {
      const grade = task.grade(problem, completion);
      if (!problem.call) return grade;
      const tagged = parseToolCalls(completion).calls;
      const calls = tagged.length > 0 ? tagged : parseToolCalls(completion, "json").calls;
      const correct = areSame(calls, problem.call.tool_calls!);
      const metrics = Object.entries(grade.metrics ?? {}).map(([name, value]) => [name, correct ? 1 : value]);
      const answer = calls.length > 0 ? writeToolCalls("", calls) : grade.answer;
      return { ...grade, answer, correct, ...(grade.metrics && { metrics: Object.fromEntries(metrics) }) };
    },

    whyUngradable: (problem) => (problem.call ? null : task.whyUngradable(problem)),
  };
}
