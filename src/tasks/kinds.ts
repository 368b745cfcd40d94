/** Chooses the task of some data, and reads the data as that task's. */
import type { Problem } from "../data/problem.js";
import type { AgentUse } from "../data/row.js";
import { InputError } from "../support/errors.js";
import { TASK_KINDS, TASKS, type TaskKind } from "./table.js";
import { quoteAnswer } from "./task.js";

export interface TaskChoice {
  kind: TaskKind;
  /** Why, as the rest of "The task is …, as". Absent where the user named the task. */
  reason?: string;
}

/** The task that every answer fits. A mix is an InputError at a row of the rarest kind, since it may be a mistake. */
function taskThatFits(problems: readonly Problem[]): TaskChoice {
  const told = TASK_KINDS.filter((kind) => TASKS[kind].answers);
  const groups = told.map((kind) => ({ kind, ...TASKS[kind].answers!, problems: [] as Problem[] }));
  for (const problem of problems) {
    const { question, writtenAnswer } = problem;
    if (question !== "" && writtenAnswer !== null)
      groups.findLast(({ fit }) => fit(writtenAnswer))!.problems.push(problem);
  }
  const found = groups.filter((group) => group.problems.length > 0).toReversed();
  found.sort((a, b) => b.problems.length - a.problems.length);
  const [usual, rare] = [found[0], found.at(-1)];
  if (!usual || !rare) return { kind: TASK_KINDS[0], reason: "the rows are prompts with no answers" };
  if (usual === rare) return { kind: usual.kind, reason: `every answer is ${usual.are}` };
  const { origin, writtenAnswer } = rare.problems[0]!;
  throw new InputError(
    `${origin}: its answer ${quoteAnswer(writtenAnswer!)} is not ${usual.are}, as in ${usual.problems.length} of ` +
      `${problems.length} rows. Fix the row, or set "task" to one of: ${told.join(", ")}.`,
  );
}

/** The task whose format the data is in, or that claims it, or else that its answers fit. */
export function taskOfAnswers(problems: readonly Problem[], use?: AgentUse): TaskChoice {
  const owner = problems.find(({ format }) => format)?.format as TaskKind | undefined;
  if (owner) return { kind: owner, reason: `the data is in ${TASKS[owner].format!.name}` };
  for (const kind of TASK_KINDS.toReversed()) {
    const reason = TASKS[kind].claims?.(problems, use);
    if (reason) return { kind, reason };
  }
  return taskThatFits(problems);
}

/** A problem with its answer and solution as the task has them. */
export function readAs(kind: TaskKind, problem: Problem): Problem {
  const { format, read } = TASKS[kind];
  const { origin, writtenAnswer } = problem;
  const owner = problem.format as TaskKind | undefined;
  if (owner && owner !== kind)
    throw new InputError(`${origin} is in ${TASKS[owner].format!.name}. Set the task to ${owner}, not ${kind}.`);
  if (format && !owner)
    throw new InputError(`${origin} is not in ${format.name}, which the ${kind} task needs. See ${format.docs}.`);
  if (format) return problem;
  const written = { ...problem, answer: writtenAnswer, solution: writtenAnswer };
  return read?.(written) ?? written;
}
