/** A row as format version 1 read and trained it: as one problem, at its last user message. */
import type { Problem } from "../../data/problem.js";
import { column } from "../../data/row.js";
import { isRunnable } from "../../data/row-tools.js";
import { isToolTurn, type Message } from "../../engine/text/message.js";
import type { PrepareOptions } from "../../tasks/prepare.js";

export function asVersion1(read: Problem, { use, columns }: PrepareOptions): Problem {
  const { earlier, since = [], call, joined, unwanted, unusable, ...problem } = read;
  const last: Message = call ?? { role: "assistant", content: read.working?.text ?? read.writtenAnswer ?? "" };
  const turns = problem.turns ?? (call || since.length > 0 ? [...since, last] : undefined);
  const isExpected = use?.tools || [...(problem.history ?? []), ...(turns ?? [])].some(isToolTurn);
  const hasTools = columns?.tools || problem.tools?.some(isRunnable) || (isExpected && column(read, "tools"));
  return {
    ...problem,
    question: (joined ?? problem).question,
    // Only a list of messages could have a history.
    history: problem.history?.length === 1 && column(read, "system") ? undefined : problem.history,
    turns,
    tools: hasTools ? problem.tools : undefined,
    ...(call && { answer: null, writtenAnswer: null, solution: null }),
    isReply: undefined,
    isVerbatim: true,
  };
}

/** A conversation with calls for an earlier question was trained from the first of those on. */
export function fromFirstCall(problem: Problem): Problem {
  const { history = [], question, turns, solution, writtenAnswer } = problem;
  const first = history.findIndex(isToolTurn);
  if (first < 0) return problem;
  const asked = history.findLastIndex(({ role }, i) => role === "user" && i < first);
  const content = solution ?? writtenAnswer;
  const ending: readonly Message[] = turns ?? (content === null ? [] : [{ role: "assistant", content }]);
  return {
    ...problem,
    history: history.slice(0, asked),
    question: history[asked]?.content ?? "",
    since: history.slice(asked + 1, first),
    turns: [...history.slice(first), { role: "user", content: question }, ...ending],
  };
}
