/** Chooses the task of some data, and reads the data as that task's. */
import { type Problem, turnsOf } from "../data/problem.js";
import type { AgentUse } from "../data/row.js";
import { InputError } from "../support/errors.js";
import { TASK_KINDS, TASKS, type TaskKind } from "./table.js";
import { quoteAnswer } from "./task.js";

export interface TaskChoice {
  kind: TaskKind;
  /** Why, as the rest of "The task is …, as". Absent where the user named the task, or it decides nothing. */
  reason?: string;
}

/** Answers of another kind than the rest are slips while they are at most this share, or just one. */
const MOST_ODD = 0.1;

/** The task, and the problems whose answers it cannot use. */
export interface Choice {
  task: TaskChoice;
  odd: ReadonlySet<Problem>;
}

const chosen = (kind: TaskKind, reason: string | undefined, odd: Problem[] = []): Choice => ({
  task: { kind, reason },
  odd: new Set(odd),
});

/** The task that the answers fit. Any answer is text, but many odd ones among numbers or JSON may be a mistake. */
function taskThatFits(problems: readonly Problem[]): Choice {
  const told = TASK_KINDS.filter((kind) => TASKS[kind].answers);
  const groups = told.map((kind) => ({ kind, ...TASKS[kind].answers!, problems: [] as Problem[] }));
  const [plain] = groups;
  for (const problem of problems) {
    const { question, writtenAnswer } = problem;
    if (question !== "" && writtenAnswer !== null)
      groups.findLast(({ fit }) => fit(writtenAnswer))!.problems.push(problem);
  }
  const found = groups.filter((group) => group.problems.length > 0).toReversed();
  const [usual, ...rare] = found.sort((a, b) => b.problems.length - a.problems.length);
  if (!usual) return chosen(plain!.kind, "the rows are prompts with no answers");
  if (rare.length === 0) return chosen(usual.kind, `every answer is ${usual.are}`);
  if (usual === plain) return chosen(usual.kind, `most answers are ${usual.are}`);
  const odd = rare.flatMap((group) => group.problems);
  if (odd.every(({ isReply }) => isReply)) return chosen(plain!.kind, "the replies are of several kinds");
  const count = usual.problems.length;
  if (odd.length <= MOST_ODD * (count + odd.length) || (odd.length === 1 && count >= 4))
    return chosen(usual.kind, `nearly every answer is ${usual.are}`, odd);
  const { origin, writtenAnswer } = rare.at(-1)!.problems[0]!;
  throw new InputError(
    `${origin}: its answer ${quoteAnswer(writtenAnswer!)} is not ${usual.are}, though ${count} of the ` +
      `${count + odd.length} answers are. Fix the row, or set "task" to one of: ${told.join(", ")}.`,
  );
}

/** The task whose format the data is in, or that claims it, or else that its answers fit. */
export function chooseTask(rows: readonly Problem[], use?: AgentUse): Choice {
  const owner = rows.find(({ format }) => format)?.format as TaskKind | undefined;
  if (owner) return chosen(owner, `the data is in ${TASKS[owner].format!.name}`);
  const problems = rows.filter(({ unusable }) => !unusable).flatMap((row) => (row.earlier ? askedOf(row) : row));
  if (problems.some(({ call }) => call)) return chosen("text", "the rows are logs of tools that are not run");
  for (const kind of TASK_KINDS.toReversed()) {
    const claim = TASKS[kind].claims?.(problems, use);
    if (claim) return chosen(kind, claim.reason, claim.odd);
  }
  return taskThatFits(problems);
}

export function taskOfAnswers(problems: readonly Problem[], use?: AgentUse): TaskChoice {
  return chooseTask(problems, use).task;
}

/** The problems that a row puts to the model in GRPO and evaluation. One with a reference answer puts only that question. */
export function askedOf(row: Problem): Problem[] {
  return row.earlier && (row.isReply || row.answer === null)
    ? turnsOf(row).filter((turn) => turn === row || turn.answer !== null)
    : [row];
}

/** A problem with its answer and solution as the task has them. */
export function readAs(kind: TaskKind, problem: Problem): Problem {
  const { format, read, answers } = TASKS[kind];
  const { origin, writtenAnswer } = problem;
  const owner = problem.format as TaskKind | undefined;
  if (owner && owner !== kind)
    throw new InputError(`${origin} is in ${TASKS[owner].format!.name}. Set the task to ${owner}, not ${kind}.`);
  if (format && !owner && !problem.unusable)
    throw new InputError(`${origin} is not in ${format.name}, which the ${kind} task needs. See ${format.docs}.`);
  if (format || problem.unusable) return problem;
  const isAsWritten = problem.answer === writtenAnswer && problem.solution === writtenAnswer;
  const written = isAsWritten ? problem : { ...problem, answer: writtenAnswer, solution: writtenAnswer };
  if (!read) return written;
  // Later turns see an earlier reply as it is written. One that is no answer to this task is trained, and not asked for.
  const earlier = problem.earlier?.map((turn) => {
    if (turn.call || turn.writtenAnswer === null) return turn;
    const fits = answers?.fit(turn.writtenAnswer) ?? true;
    return fits ? { ...read(turn), solution: turn.writtenAnswer } : { ...turn, answer: null };
  });
  const last = problem.call ? written : read(written);
  return earlier ? { ...last, earlier } : last;
}
