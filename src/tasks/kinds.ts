/** Tells from the answers what kind of task the data is for. */

import { parseJson } from "../data/json-value.js";
import type { Problem } from "../data/problem.js";
import { type AgentUse, column } from "../data/row.js";
import { InputError } from "../support/errors.js";
import { gaiaAnswer, markedAnswer } from "./gaia/answer.js";
import { isMathAnswer } from "./maths/worked-solution.js";

/** The tasks that answers can show. Any other has to be named. */
const ANSWER_KINDS = ["math", "text", "json"] as const;
type AnswerKind = (typeof ANSWER_KINDS)[number];

export const TASK_KINDS = [...ANSWER_KINDS, "gaia", "bfcl"] as const;
export type TaskKind = (typeof TASK_KINDS)[number];

export interface TaskChoice {
  kind: TaskKind;
  /** Why, as the rest of "The task is …, as". Absent where the user named the task. */
  reason?: string;
}

const ANSWERS_OF: Record<AnswerKind, string> = { math: "a number", text: "plain text", json: "a JSON object or list" };

function kindOf(answer: string): AnswerKind {
  if (/^[[{]/.test(answer) && parseJson(answer)) return "json";
  // Maths would lose the zeros of a code such as 02100.
  return isMathAnswer(answer) && !/^0\d+$/.test(answer) ? "math" : "text";
}

/** The start and the end of a long answer, in quotes. */
export function quoteAnswer(answer: string): string {
  return JSON.stringify(answer.length > 60 ? `${answer.slice(0, 20)}…${answer.slice(-40)}` : answer);
}

/** The task that every answer fits. A mix is an InputError at a row of the rarest kind, since it may be a mistake. */
export function taskOfAnswers(problems: readonly Problem[], use?: AgentUse): TaskChoice {
  if (problems.some(({ bfcl }) => bfcl)) return { kind: "bfcl", reason: "the data is in BFCL's format" };
  // Such a row's answer is the environment's to use, and is no reason to ask for a worked solution.
  if (use?.environment && problems.every(({ isUnasked, turns }) => isUnasked || turns))
    return { kind: "text", reason: "an environment asks the questions" };
  const groups: Record<AnswerKind, Problem[]> = { math: [], text: [], json: [] };
  for (const problem of problems) {
    if (problem.question !== "" && problem.answer !== null) groups[kindOf(problem.writtenAnswer!)].push(problem);
  }
  const kinds = ANSWER_KINDS.filter((kind) => groups[kind].length > 0).sort(
    (a, b) => groups[b].length - groups[a].length,
  );
  const [usual, rare] = [kinds[0], kinds.at(-1)];
  if (usual === undefined || rare === undefined) {
    if (use?.environment) return { kind: "text", reason: "the rows are an environment's, with no answers" };
    return problems.every((problem) => column(problem, "question") !== undefined)
      ? { kind: "math", reason: "the rows are questions with no answers" }
      : { kind: "text", reason: "the rows are prompts with no answers" };
  }
  const isLabel = (problem: Problem) =>
    column(problem, "answer") === undefined && String(column(problem, "label")).trim() === problem.writtenAnswer;
  if (usual === "math" && groups.math.every(isLabel)) return { kind: "text", reason: "the answers are labels" };
  if (usual === rare) return { kind: usual, reason: `every answer is ${ANSWERS_OF[usual]}` };
  const { origin, writtenAnswer } = groups[rare][0]!;
  throw new InputError(
    `${origin}: its answer ${quoteAnswer(writtenAnswer!)} is not ${ANSWERS_OF[usual]}, as in ` +
      `${groups[usual].length} of ${problems.length} rows. Fix the row, or set "task" to math, text or json.`,
  );
}

/** Outside maths, the answer stays as it is written, and is what SFT trains on. In gaia, a solution marks its answer. */
export function readAs(kind: TaskKind, problem: Problem): Problem {
  if (problem.bfcl && kind === "bfcl") return problem;
  if (problem.bfcl) throw new InputError(`${problem.origin} is in BFCL's format. Set the task to bfcl, not ${kind}.`);
  if (kind === "bfcl")
    throw new InputError(`${problem.origin} is not in BFCL's format, which the bfcl task needs. See docs/bfcl.md.`);
  const written = problem.writtenAnswer;
  if (kind === "gaia" && written !== null) {
    const marked = gaiaAnswer(written);
    return { ...problem, answer: marked ?? written, solution: marked === null ? markedAnswer(written) : written };
  }
  return kind === "math" ? problem : { ...problem, answer: written, solution: written };
}
