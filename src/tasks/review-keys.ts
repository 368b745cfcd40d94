/**
 * What a problem's verdict is stored under: a name made from its content. So a verdict follows its row through the file,
 * and lapses when the row is edited.
 */
import { hash } from "node:crypto";
import { BESIDE_QUESTION } from "../data/columns.js";
import { messageListIn } from "../data/messages.js";
import type { Problem } from "../data/problem.js";
import { column, rowText, textOf, tidy } from "../data/row.js";
import type { ColumnSettings } from "../data/settings.js";
import type { VerdictKeys } from "../data/verdicts.js";
import { optionsOf } from "./choice/options.js";
import { solutionAsSteps } from "./maths/worked-solution.js";

const BESIDE = [...BESIDE_QUESTION.before, ...BESIDE_QUESTION.after];

const keyOf = (...parts: unknown[]) => hash("sha256", JSON.stringify(parts)).slice(0, 24);

/**
 * Rows that differ only in their context or options are different problems. An unreadable row can be rejected too.
 * This is never a key of version 1, under which a verdict would reach every row that adds a context to its own.
 */
export function reviewKey(problem: Problem): string {
  if (problem.unusable) return keyOf(rowText(problem));
  const { history = [], writtenAnswer, working, since = [], turns = since } = problem;
  // The row's own cells, since the settings decide which of them are joined to the question.
  const { question } = problem.joined ?? problem;
  const context = BESIDE.flatMap((name) => textOf(column(problem, name)) ?? []).filter((text) => text !== question);
  return keyOf(history, context, question, optionsOf(problem)?.texts, writtenAnswer, working?.text, turns);
}

/** Version 1 knew these columns alone. It passed over others, such as `system`, `context` and `answerKey`. */
const VERSION_1 = {
  question: ["question", "prompt", "problem", "instruction", "input", "text"],
  answer: ["answer", "completion"],
  likelyAnswer: ["response", "output", "target", "label"],
};

/** What version 1 found in a row. */
function asVersion1(problem: Problem, columns: Partial<ColumnSettings>): Partial<Problem> {
  if (problem.format) return problem;
  if (Object.values(problem.row).some((cell) => messageListIn(cell)))
    return { ...problem, solution: solutionAsSteps(problem) };
  const has = (name: string) => column(problem, name) !== undefined;
  const taken = Object.values(columns).map((name) => String(name).toLowerCase());
  const text = (job: keyof ColumnSettings, usual: readonly string[]) => {
    const name = columns[job] ?? usual.find((each) => !taken.includes(each) && has(each));
    const value = (name && column(problem, String(name))) ?? "";
    return tidy(typeof value === "object" ? JSON.stringify(value) : String(value)) || null;
  };
  const question = text("question", VERSION_1.question) ?? rowText(problem);
  const writtenAnswer = text("answer", [...VERSION_1.answer, ...(has("question") ? [] : VERSION_1.likelyAnswer)]);
  const solution = text("solution", ["solution"]);
  const working = solution === null ? undefined : { text: solution, isNamed: Boolean(columns.solution) };
  return { question, writtenAnswer, solution: solutionAsSteps({ writtenAnswer, working }) };
}

export function verdictKeys(problem: Problem, columns: Partial<ColumnSettings> = {}): VerdictKeys {
  const { history = [], question, writtenAnswer, solution, turns = [] } = asVersion1(problem, columns);
  return [reviewKey(problem), keyOf(history, question, writtenAnswer, solution, turns)];
}
