/** The rows of a data file as a reviewer sees them: as they are written, and not as a task would read them. */
import { applyEdits, findNodeAtLocation, modify, parseTree } from "jsonc-parser";
import { messageText } from "../../chat/transcript.js";
import { messageListIn } from "../../data/messages.js";
import type { Problem, Row } from "../../data/problem.js";
import { column, textOf } from "../../data/row.js";
import type { ColumnSettings } from "../../data/settings.js";
import { GENERATED_MARK, type VerdictKeys } from "../../data/verdicts.js";
import { InputError } from "../../support/errors.js";
import { readSource } from "../../tasks/load.js";
import { CALCULATOR_NOTE, markedIn, splitAtMarker } from "../../tasks/maths/worked-solution.js";
import { verdictKeys } from "../../tasks/review-keys.js";
import { failureInOwnTerms, inOwnTerms } from "../named-source.js";
import { judgement, type Rated } from "../quality.js";

type Column = [name: string, text: string];

export interface ReviewedProblem extends Rated {
  /** The row's `id` or `problem_id`, or else its number. */
  id: string;
  /** Stands for its content. */
  key: string;
  question: string;
  /** Without calculator notes. Empty if the problem has none. */
  solution: string;
  answer: string;
  /** The row's other columns, such as a system prompt or the options of a question. */
  columns: Column[];
  /** Why training cannot use the row, whatever its verdict. */
  flaw: string | null;
}

export interface ReviewRow {
  /** With no verdict. */
  problem: ReviewedProblem;
  keys: VerdictKeys;
  row: Row;
  /** The row as JSON: its own text, if the file is JSON. */
  text: string;
}

/** Whether a column has a place of its own on the page. The judge's stays hidden at first. */
const isPlaced = (name: string) => ["id", "problem_id", "topic", "judge"].includes(name.trim().toLowerCase());

const withoutNotes = (text: string) => text.replace(CALCULATOR_NOTE, (note) => (note.includes("=") ? "" : note)).trim();

/** Every word of the row's answer and working is in one or the other. */
function solutionAndAnswer({ writtenAnswer, working }: Problem): { solution: string; answer: string } {
  const apart = working?.text ?? "";
  if (writtenAnswer === null) return { solution: withoutNotes(apart), answer: markedIn(apart)?.written ?? "" };
  const split = splitAtMarker(writtenAnswer);
  const { before, after } = split && /^.+$/.test(split.after) ? split : { before: "", after: writtenAnswer };
  return { solution: withoutNotes(`${before.trim()}\n\n${apart}`), answer: after };
}

/** A cell's text. JSON's numbers are taken from the row's own text, since parsing makes 2.50 into 2.5, and rounds. */
function cellText(problem: Problem, text: string, name: string): string | null {
  const value = column(problem, name);
  const isExact = typeof value === "string" || (Number.isSafeInteger(value) && !/\d[.e][-+\d]/i.test(text));
  if (isExact || value === null || value === undefined) return textOf(value);
  const key = Object.keys(problem.row).find((each) => each.trim().toLowerCase() === name.trim().toLowerCase());
  const node = key === undefined ? undefined : findNodeAtLocation(parseTree(text)!, [key]);
  return node ? text.slice(node.offset, node.offset + node.length) : textOf(value);
}

function flawText({ unusable }: Problem): string | null {
  if (unusable?.kind === "unreadable") return inOwnTerms(unusable.message, "file");
  return unusable ? "The row marks its reply as unwanted." : null;
}

function reviewedOf(
  problem: Problem,
  { keys, text }: Omit<ReviewRow, "problem">,
  number: number,
  unread: readonly string[],
): ReviewedProblem {
  const { history = [], turns, row } = problem;
  if (turns || (history.length > 0 && Object.values(row).some((cell) => messageListIn(cell))))
    throw new InputError(`${problem.origin} is a conversation. Only a question with its answer can be reviewed.`);
  const cell = (name: string) => cellText(problem, text, name);
  const judged = column(problem, "judge");
  const judge = judged ? judgement.safeParse(judged).data : undefined;
  const others = (problem.unusable ? Object.keys(row) : unread).filter(
    (name) => !isPlaced(name) && row[name] !== GENERATED_MARK,
  );
  const { solution, answer } = solutionAndAnswer(problem);
  const isAnswer = (name: string) => typeof row[name] === "number" && String(row[name]) === answer;
  const answerName = Object.keys(row).find((name) => isAnswer(name) && !isPlaced(name) && !others.includes(name));
  return {
    id: cell("id") ?? cell("problem_id") ?? String(number),
    key: keys[0],
    question: problem.question,
    solution,
    answer: answerName === undefined ? answer : cell(answerName)!,
    topic: cell("topic"),
    columns: [
      ...history.map((message): Column => [message.role, messageText(message)]),
      ...others.map((name): Column => [name, cell(name) ?? ""]),
    ],
    flaw: flawText(problem),
    // What the judge said of a row lapses when the row is edited.
    judge: judge && keys.includes(judge.key) ? judge : null,
    verdict: null,
  };
}

export async function readReviewRows(file: string, columns: ColumnSettings): Promise<ReviewRow[]> {
  const texts = new Map<Row, string>();
  const unread = new Map<Row, Set<string>>();
  const { problems } = await readSource(file, "train", {
    columns,
    onText: (row, text) => texts.set(row, text),
    onUnread: (name, isColumn, { row }) => isColumn && unread.set(row, new Set(unread.get(row)).add(name)),
  }).catch((error) => Promise.reject(failureInOwnTerms(error, "file")));
  return problems.map((problem, i) => {
    const { row } = problem;
    const source = { keys: verdictKeys(problem, columns), row, text: texts.get(row) ?? JSON.stringify(row) };
    return { ...source, problem: reviewedOf(problem, source, i + 1, [...(unread.get(row) ?? [])]) };
  });
}

/** The row's text without the column that makes it need approval. */
export function unmarkedText({ row, text }: ReviewRow): string {
  return Object.keys(row)
    .filter((name) => row[name] === GENERATED_MARK)
    .reduce((rest, name) => applyEdits(rest, modify(rest, [name], undefined, {})), text);
}
